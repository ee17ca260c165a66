package framework

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// backoffTime is how long an agent gets no task after Slurm or a reservation has turned one
// away. That costs no retry, and there may be rules that no report shows.
const backoffTime = time.Second

// agent is the cluster's record of one Mesos agent.
type agent struct {
	id         mesos.ID
	hostname   string
	url        mesos.URL
	attributes map[string]string
	// resources is what tasks could have, without a provider's, or nil.
	resources map[string]float64
	// seen is when it was last offered.
	seen time.Time
	// backoffReason is why it gets no task until backoffUntil.
	backoffUntil  time.Time
	backoffReason string
	// revision counts the changes of its attributes, and the updates of its tasks.
	revision int

	// inactivity is why the master does not offer it, if the master has been asked.
	inactivity string
	// lastService is as of the last round.
	lastService service

	deployment
	maintenance maintenance
	offers      offerPool
	liveness    liveness
	provider    provider
	// tracker is the cluster's, since a task is remembered while its agent is lost.
	tracker *tracker
}

func byName(a, b *agent) int {
	return cmp.Or(cmp.Compare(a.hostname, b.hostname), cmp.Compare(a.id.Value, b.id.Value))
}

func (a *agent) name() string            { return cmp.Or(a.hostname, a.id.Value) }
func (a *agent) tasks() map[*launch]bool { return a.tracker.byAgent[a.id] }

// tellsTasksApart reports whether a task's user, project or time limit matters here.
func (a *agent) tellsTasksApart() bool {
	return len(a.report.Reservations) > 0 || a.maintenance.planned() != nil
}

func (a *agent) attributesWith(reported map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, a.attributes)
	maps.Copy(all, reported)
	return all
}

// check says which constraint the agent does not meet, if any.
func (a *agent) check(where []api.Constraint, reported map[string]string) error {
	attributes := a.attributesWith(reported)
	attributes["hostname"] = a.hostname
	for _, constraint := range where {
		if err := constraint.Check(api.Device{ID: a.id.Value, Attributes: attributes}); err != nil {
			return err
		}
	}
	return nil
}

// service is what may take an agent out of service, or put it back, with no event.
type service struct {
	problem   string
	hasWindow bool
}

func (a *agent) service() service {
	return service{cmp.Or(a.inactivity, a.drainReason(), a.maintenance.problem()), a.maintenance.planned() != nil}
}

func (a *agent) drainReason() string {
	if a.config.Drained == nil {
		return ""
	}
	return a.config.Drained(a.hostname)
}

// problem is "" for an agent that can take tasks.
func (a *agent) problem() string {
	switch outOfService := a.service().problem; {
	case outOfService != "":
		return outOfService
	case a.executor != nil && a.liveness.isSilent(a.executor.id):
		return silenceReason
	case a.backoffReason != "" && time.Now().Before(a.backoffUntil):
		return a.backoffReason
	case a.executor != nil && a.executor.info != nil && a.capacity != nil && a.synced:
		return ""
	default:
		return cmp.Or(a.fault, "its executor has yet to report")
	}
}

// snapshot takes the session's problem, which hides the agent's own.
func (a *agent) snapshot(outage string) Agent {
	return Agent{
		ID: a.id, Hostname: a.name(), URL: a.url, Attributes: a.attributesWith(a.report.Attributes),
		Resources: a.provider.addTo(a.resources, a.report.Resources), Report: a.report, Problem: cmp.Or(outage, a.problem()),
		Drained: a.drainReason() != "", Maintenance: a.maintenance.planned(),
	}
}

func (a *agent) setIdentity(hostname string, attributes map[string]string) {
	a.revision++
	a.hostname, a.attributes = hostname, attributes
	a.unwanted = a.check(a.config.Where, nil) != nil
	if a.unwanted {
		a.retireExecutor()
	}
}

// observeOffer gives the executor and the capacity task the first pick of each offer.
func (a *agent) observeOffer(part mesos.Offer) {
	a.url = part.URL
	a.seen = time.Now()
	a.inactivity, a.maintenance.window = "", part.Unavailability
	o := a.offers.add(part)
	a.provider.observeOffer(o.resources)
	if a.needsReplacementExecutor(o.resources) {
		a.config.Log.Warn("the provider is away, so new tasks get a new executor", "agent", a.name())
		a.retireExecutor()
	}
	a.adopt(part.ExecutorIDs...)
	if !a.needsCapacityTask() {
		return
	}
	if info, rest, ok := a.prepareCapacityTask(o.resources, part.ExecutorIDs, a.needsGuard()); ok {
		a.capacity = a.launch(o, rest, info)
	}
}

// launch puts a task on an offer, of which rest is then left.
func (a *agent) launch(o *offer, rest []mesos.Resource, info mesos.TaskInfo) *launch {
	info.AgentID, info.Executor = a.id, a.executor.info
	a.offers.use(o, info, rest)
	return a.tracker.add(info)
}

func (a *agent) observeStatus(t *launch, status mesos.TaskStatus) {
	a.revision++
	if isCapacity(t.id) {
		a.observeCapacity(t, status, a.name())
	}
	if !status.State.Terminal() {
		return
	}
	a.offers.addSpare(a.config.Roles, t.resources)
	// The report may be behind the task, and would send its retry the same way.
	switch api.Cause(status.Labels.Get(api.CauseLabel)) {
	case api.CauseDeviceUnavailable, api.CauseDeviceRemoved, api.CauseUnknownClass, api.CauseSlurmRevoked, api.CausePreempted:
		a.synced = false
	case api.CauseReserved:
		a.synced = false
		fallthrough
	case api.CauseSlurmBusy:
		a.backoffUntil, a.backoffReason = time.Now().Add(backoffTime), status.Message
	}
}

// observeDescription takes what the executor has said: whether the host has a
// provider, its own resources, and the agent's.
func (a *agent) observeDescription(hasProvider bool, share, total []mesos.Resource) {
	a.markDescribed(hasProvider, share)
	a.provider.expected = a.provider.expected || hasProvider
	a.resources = usable(total, a.config.Roles, a.config.Executor.need(), a.capacityNeed())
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

// recheck follows a new subscription.
func (a *agent) recheck() {
	a.seen = time.Now()
	a.liveness.resetProbes()
	a.resync()
}

// flush answers the agent's offers, and sends the messages that are due for its executors.
func (a *agent) flush(s *session) {
	a.offers.flush(s)
	a.maintenance.flush(s, a.tasks())
	if e := a.deployment.flush(s, a.id); e != nil {
		a.config.Log.Warn("an executor does not answer, and is replaced", "agent", a.name(), "executor", e.id.Value)
		a.liveness.markSilent(e.id)
	}
	for id, probes := range a.liveness.beginProbes() {
		tasks := slices.DeleteFunc(slices.Collect(maps.Keys(a.tasks())), func(t *launch) bool { return t.executor != id })
		if len(tasks) == 0 && !a.usesExecutor(id) {
			a.liveness.stopProbing(id)
			continue
		}
		if probes == maxProbes+1 {
			a.config.Log.Warn("an executor does not answer, and gets no task until it does", "agent", a.name(), "executor", id.Value)
			for _, t := range tasks {
				t.reconcileAt = time.Time{}
			}
		}
		s.sendMessage(a.id, id, api.Message{Type: api.MessageDescribe})
	}
}
