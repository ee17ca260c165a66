package framework

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/hotbay/hotbay/api"
)

// node is an agent as the placer sees it.
type node struct {
	*agent
	// version counts the placer's changes, for [rankings].
	version int
	// backfill is what is set aside in this round, by name, and reclaimed the part
	// of that which is for tasks with a reclaim.
	backfill, reclaimed map[string]float64
	cached              *view
}

// view is a node's devices as they will be once its report has caught up with the
// launches in flight, and what they mean for each shape of task.
type view struct {
	devices []api.Device
	matches map[unique.Handle[matchKey]]*match
	// free counts the devices in that state.
	free int
	// It was derived from that revision of the agent and, if usesOffers, after that many offers.
	revision, offers int
	usesOffers       bool
}

// view derives a new one if the last is out of date.
func (n *node) view() *view {
	if v := n.cached; v != nil && v.revision == n.revision && (!v.usesOffers || v.offers == n.offers.received) {
		return v
	}
	v := &view{devices: slices.Clone(n.report.Devices), matches: map[unique.Handle[matchKey]]*match{}, revision: n.revision, offers: n.offers.received}
	reported := map[string]bool{}
	for i, d := range v.devices {
		// Mesos may be keeping the device for this very framework.
		v.usesOffers = v.usesOffers || d.State == api.Mesos
		if d.State == api.Mesos && isOffered(d, n.offers.spare) {
			v.devices[i].State, v.devices[i].Reason = api.Free, ""
		}
		for _, h := range d.Holders {
			reported[h.Task] = reported[h.Task] || n.isOurs(h)
		}
	}
	v.countFree()
	for t := range n.tasks() {
		if !reported[t.id] && len(t.devices) > 0 {
			n.holdForLaunch(v, t)
		}
	}
	n.cached = v
	return v
}

func (n *node) isOurs(h api.Holder) bool { return h.Framework == n.config.ID.Value }

func (n *node) holdForLaunch(v *view, t *launch) {
	holder := api.Holder{Framework: n.config.ID.Value, Task: t.id}
	v.hold(withAliases(n.report.Devices, t.devices), holder, "task "+t.id+" is starting on it")
}

// hold takes one share of each of the devices with those ids.
func (v *view) hold(ids []string, holder api.Holder, reason string) {
	clear(v.matches)
	for i := range v.devices {
		if d := &v.devices[i]; slices.Contains(ids, d.ID) {
			d.Holders = append(slices.Clip(d.Holders), holder)
			if slices.Contains([]api.State{api.Free, api.Mesos, api.Reserved}, d.State) && len(d.Holders) >= d.Shares {
				d.State, d.Reason = api.Claimed, reason
			}
		}
	}
	v.countFree()
}

func (v *view) countFree() {
	v.free = int(count(v.devices, func(d api.Device) bool { return d.State == api.Free }))
}

// withAliases adds to ids the other names of the same cards, which are known by
// their device nodes. The executor gives a card to one task only, under whichever name.
func withAliases(devices []api.Device, ids []string) []string {
	classOf := map[string]string{}
	for _, d := range devices {
		if slices.Contains(ids, d.ID) {
			for _, path := range d.Nodes {
				classOf[path] = d.Class
			}
		}
	}
	all := slices.Clip(ids)
	for _, d := range devices {
		if slices.ContainsFunc(d.Nodes, func(path string) bool { return classOf[path] != "" && classOf[path] != d.Class }) {
			all = append(all, d.ID)
		}
	}
	return all
}

// match is what a node's attributes and devices mean for one shape. It is costly,
// and so is kept with the view.
type match struct {
	// why, if set, is what is in the way.
	why      string
	distance distance
	// nearness ranks it among the nodes that are lacking.
	nearness int
	// barred is true if the node takes no such task now, whatever is free.
	barred bool

	// open is the view as it is for the task, and devices what it would get.
	open    []api.Device
	devices []string
	// borrows is true if it would run on what an owner, or Slurm, lends.
	borrows bool
	score   []float64
	// idle is nil until a backfill reservation has needed it.
	idle *idleMatch
}

// matchKey has no claimant where nothing is reserved.
type matchKey struct {
	shape string
	who   api.Claimant
}

// match adds to the kept one what depends on the time.
func (n *node) match(r request) *match {
	m := n.keptMatch(r)
	why := n.maintenance.obstacle(r.Task)
	if why == "" || m.distance >= lacking {
		return m
	}
	// No earmark and no reclaim would help, and the agent is not lacking either.
	barred := *m
	barred.why, barred.distance, barred.barred = why, starting, true
	return &barred
}

func (n *node) keptMatch(r request) *match {
	const mostKept = 1000
	v, key := n.view(), r.anyone
	if len(n.report.Reservations) > 0 {
		key = unique.Make(matchKey{r.shape, r.who})
	}
	if m := v.matches[key]; m != nil {
		return m
	} else if len(v.matches) >= mostKept {
		clear(v.matches)
	}
	m := n.matchDevices(v.devices, r)
	m.nearness = math.MaxInt
	if m.distance == lacking {
		m.nearness = nearness(n.report, r.Spec.Devices)
	}
	why, d := slurmObstacle(n.report.Slurm, *r.Task, n.tasks())
	if err := api.Admit(n.report.Reservations, r.who); err != nil && r.Spec.Slurm == nil {
		why, d = err.Error(), noDevice
	}
	m.barred = why != ""
	if m.barred && m.distance < lacking {
		m.why, m.distance = why, d
	}
	v.matches[key] = m
	return m
}

// matchDevices borrows only if it must, like the executor.
func (n *node) matchDevices(devices []api.Device, r request) *match {
	if err := n.check(r.Where, n.report.Attributes); err != nil {
		return &match{why: err.Error(), distance: excluded}
	} else if why := missingFeature(n.report.Features, r.Spec); why != "" {
		return &match{why: why, distance: lacking}
	}
	reservations, ordinary := n.report.Reservations, r.who
	ordinary.BestEffort = false
	m := &match{open: api.DevicesFor(devices, reservations, ordinary), borrows: api.Admit(reservations, ordinary) != nil}
	picks, err := api.Match(m.open, r.Spec.Devices)
	if err != nil && r.who.BestEffort && len(reservations) > 0 {
		m.open, m.borrows = api.DevicesFor(devices, reservations, r.who), true
		picks, err = api.Match(m.open, r.Spec.Devices)
	}
	if err == nil {
		m.devices = slices.Concat(picks...)
		m.borrows = m.borrows || slurmLends(n.report.Slurm, *r.Task)
		m.score = score(m.borrows, devices, r.Spec.Devices, picks)
	} else if why := missingDevices(n.report, r.Spec.Devices); why != "" {
		m.why, m.distance = why, lacking
	} else {
		m.why, m.distance = cmp.Or(n.backfillInTheWay(*r.Task), matchFailure(err)), noDevice
	}
	return m
}

// matchFailure leaves out the words that every error of [api.Match] starts with.
func matchFailure(err error) string {
	return strings.TrimPrefix(err.Error(), api.ErrUnavailable.Error()+": ")
}

// score prefers not to borrow, then more picks that meet each preference, and then fewer free devices.
func score(borrows bool, devices []api.Device, requests []api.Request, picks [][]string) []float64 {
	score := []float64{0}
	if borrows {
		score[0] = -1
	}
	for i, request := range requests {
		for _, preference := range request.Prefer {
			score = append(score, count(devices, func(d api.Device) bool { return slices.Contains(picks[i], d.ID) && preference.Check(d) == nil }))
		}
	}
	return append(score, -count(devices, func(d api.Device) bool { return d.State == api.Free }))
}

func count(devices []api.Device, counts func(api.Device) bool) (n float64) {
	for _, d := range devices {
		if counts(d) {
			n++
		}
	}
	return n
}
