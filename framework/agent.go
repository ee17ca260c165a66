package framework

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// Agent is what a fleet knows of one agent.
type Agent struct {
	ID       mesos.ID
	Hostname string
	// URL is for [scheduler.Client.ReadFile]. Only an offer tells it.
	URL mesos.URL
	// Attributes are Mesos' own, and over them those of the report.
	Attributes map[string]string
	// Resources is the most that tasks could have there, by name. It is nil
	// until the executor has told.
	Resources map[string]float64
	// Report is the latest, in full. It does not show launches in flight.
	Report api.Report
	// Problem, if set, is why the agent takes no task now, and Report may be stale.
	Problem string
}

type agent struct {
	id         mesos.ID
	hostname   string
	url        mesos.URL
	attributes map[string]string
	resources  map[string]float64
	unwanted   bool
	// seen is when it was last offered.
	seen time.Time

	deployment
	liveness liveness
	provider provision
	report   api.Report
	// fresh is false from any doubt until the next full report.
	fresh bool
	// restReason is why it gets no task until restUntil.
	restUntil  time.Time
	restReason string

	// spare is what Mesos is thought to have unused here, for each role: what was
	// declined, and what has been freed since. It is emptied by a REVIVE.
	spare map[string][]mesos.Resource

	// devices is the view, and suits what follows from it, by shape.
	devices []api.Device
	suits   map[suitKey]*suitability
	// These last for one round.
	offers    []*offer
	earmarked map[string]float64
	// reclaimed is the part of that which is for tasks with a reclaim.
	reclaimed room
	// changedAt is for [rankings].
	changedAt int
}

func byName(a, b *agent) int {
	return cmp.Or(cmp.Compare(a.hostname, b.hostname), cmp.Compare(a.id.Value, b.id.Value))
}

func (a *agent) name() string { return cmp.Or(a.hostname, a.id.Value) }

func (f *Fleet) learn(a *agent, hostname string, attributes []mesos.Attribute) {
	learnt := map[string]string{}
	for _, attribute := range attributes {
		learnt[attribute.Name] = attribute.Value()
	}
	if a.attributes != nil && hostname == a.hostname && maps.Equal(learnt, a.attributes) {
		return
	}
	a.hostname, a.attributes, a.devices, f.sorted = hostname, learnt, nil, nil
	if a.unwanted = a.meets(f.config.Where, maps.Clone(learnt)) != nil; a.unwanted {
		a.dismiss()
	}
}

func (a *agent) allAttributes() map[string]string {
	all := map[string]string{}
	maps.Copy(all, a.attributes)
	maps.Copy(all, a.report.Attributes)
	return all
}

// meets may change attributes.
func (a *agent) meets(where []api.Constraint, attributes map[string]string) error {
	attributes["hostname"] = a.hostname
	for _, constraint := range where {
		if err := constraint.Check(api.Device{ID: a.id.Value, Attributes: attributes}); err != nil {
			return err
		}
	}
	return nil
}

// usable is the most of each resource that any one role could be offered, less
// what Hotbay itself takes.
func usable(total []mesos.Resource, roles []string, overhead ...Need) map[string]float64 {
	most := map[string]float64{}
	for _, role := range roles {
		open := slices.DeleteFunc(slices.Clone(total), func(r mesos.Resource) bool {
			return r.ReservedFor() != mesos.Unreserved && !strings.HasPrefix(role+"/", r.ReservedFor()+"/")
		})
		for _, need := range overhead {
			_, open, _ = Take(open, need, nil) // another role may be paying for it
		}
		for _, r := range open {
			most[r.Name] = max(most[r.Name], mesos.Total(open, r.Name))
		}
	}
	return most
}

// problem is "" for an agent that can take tasks.
func (f *Fleet) problem(a *agent) string {
	switch {
	case f.down != nil:
		return fmt.Sprintf("there is no connection to Mesos: %v", f.down)
	case a.executor != nil && a.liveness.isSilent(a.executor.id):
		return silenceReason
	case a.restReason != "" && time.Now().Before(a.restUntil):
		return a.restReason
	case a.executor != nil && a.executor.info != nil && a.capacity != nil && a.fresh:
		return ""
	default:
		return cmp.Or(a.fault, "its executor has yet to report")
	}
}

func (f *Fleet) snapshot(a *agent) Agent {
	return Agent{
		ID: a.id, Hostname: a.name(), URL: a.url, Attributes: a.allAttributes(), Resources: a.most(),
		Report: a.report, Problem: f.problem(a),
	}
}
