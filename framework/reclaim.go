package framework

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// offerPatience is how long after a REVIVE the want of an offer means that
	// nothing is free.
	offerPatience = 300 * time.Millisecond
	// nudgeEvery is the pause between revivals once the borrowers are gone. Each has
	// the master allocate at once, and another framework may be first in line.
	nudgeEvery = 200 * time.Millisecond
	// readyPatience is how long that goes on, before more is asked for.
	readyPatience = 3 * time.Second
)

// reclaim is a waiting task's claim on what its owner has lent.
type reclaim struct {
	agent *agent
	role  string
	// begun is when it asked for offers, to learn what is missing. revived is the
	// first REVIVE since.
	begun, revived time.Time
	// demand is nil until then.
	demand *api.Demand
	// seen is when its task was last placed, and ready since when nobody is in its way.
	seen, ready, nudged, sent time.Time
}

// shown returns the host's answer, if a report has it.
func (r *reclaim) shown() (api.Reclaim, bool) {
	all := r.agent.report.Reclaims
	if i := slices.IndexFunc(all, func(c api.Reclaim) bool { return r.demand != nil && c.ID == r.demand.ID }); i >= 0 {
		return all[i], true
	}
	return api.Reclaim{}, false
}

// reclaim has borrowers make way for a task that has to wait. It returns nil if
// that cannot help.
func (f *Fleet) reclaim(w want, obstacles []obstacle) *Wait {
	now, r := time.Now(), f.reclaims[w.ID]
	if r != nil && f.isSpent(r) {
		r = nil
	}
	if r == nil {
		if r = f.beginReclaim(w, obstacles); r == nil {
			return nil
		}
	}
	a := r.agent
	w, r.seen, f.reclaims[w.ID] = w.as(r.role), now, r
	if r.revived.IsZero() && !f.demand.revived.Before(r.begun) {
		r.revived = f.demand.revived
	}
	_, offered := a.spare[r.role]
	if r.demand == nil && !r.revived.IsZero() && (offered || now.Sub(r.revived) >= offerPatience) {
		if r.demand = new(a.demandFor(w)); r.demand.Empty() {
			r.ready = now
		}
	}
	f.view(a)
	picks, _ := a.matchWithout(a.isBorrower, w) // the host says if there are none
	f.setAside(a, slices.Concat(picks...), w)

	wait := &Wait{Reason: "on " + a.name() + ", borrowers are being asked to make way", Reclaiming: true}
	switch answer, _ := r.shown(); answer.State {
	case api.Evicting:
		wait.Reason = fmt.Sprintf("on %s, borrowers are making way, by %s", a.name(), answer.By.Local().Format(time.TimeOnly))
	case api.Refused:
		r.ready, wait.Reason = cmp.Or(r.ready, now), "on "+a.name()+", it cannot reclaim: "+answer.Reason
	case api.Ready:
		if r.ready = cmp.Or(r.ready, now); now.Sub(r.nudged) >= nudgeEvery {
			f.demand.revive, r.nudged = true, now
		}
		wait.Reason = "on " + a.name() + ", the borrowers have gone, and Mesos is about to offer it"
	}
	return wait
}

// isSpent reports whether a reclaim has done all that it will.
func (f *Fleet) isSpent(r *reclaim) bool {
	return f.agents[r.agent.id] != r.agent || r.agent.executor == nil || !r.ready.IsZero() && time.Since(r.ready) >= readyPatience
}

// beginReclaim chooses the agent where fewest have to go.
func (f *Fleet) beginReclaim(w want, obstacles []obstacle) (best *reclaim) {
	if w.Spec.BestEffort || w.Spec.Slurm != nil || slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.distance == declined }) {
		return nil
	}
	var fewest int
	for _, o := range obstacles {
		a := o.agent
		if len(a.report.Borrowers) == 0 || o.distance > noDevice || f.suit(a, w.as(o.role)).barred {
			continue
		}
		report := a.report
		report.Devices, report.Reclaims = f.view(a), nil // the view has what earlier tasks wait for
		if victims, _ := report.Victims(a.demandFor(w.as(o.role))); len(victims) > 0 && (best == nil || len(victims) < fewest) {
			best, fewest = &reclaim{agent: a, role: o.role, begun: time.Now()}, len(victims)
		}
	}
	f.demand.revive = f.demand.revive || best != nil
	return best
}

// demandFor asks for what Mesos has not got to spare, beyond what earlier tasks wait for.
func (a *agent) demandFor(w want) api.Demand {
	spare := a.spare[w.who.Role]
	need := a.padded(w, spare)
	lack := func(name string) float64 { return max(need.Amounts[name]-mesos.Total(spare, name), 0) }
	return api.Demand{ID: newID("r-").Value, Owner: w.who, Task: w.ID, Devices: w.Spec.Devices, CPUs: lack("cpus"), Mem: lack("mem")}
}

func (a *agent) isBorrower(h api.Holder) bool {
	return slices.ContainsFunc(a.report.Borrowers, func(b api.Borrower) bool { return b.Holder.Task == h.Task && b.Holder.Framework == h.Framework })
}

// pressReclaims returns the MESSAGEs that are due. It calls off the reclaims of tasks
// that no longer wait, once: should that be lost, the hold runs out.
func (f *Fleet) pressReclaims() (calls []scheduler.Call) {
	now := time.Now()
	for task, r := range f.reclaims {
		demand, launched := r.demand, f.tasks[task]
		if _, shown := r.shown(); launched != nil || now.Sub(r.seen) > askEvery {
			if delete(f.reclaims, task); demand == nil || launched != nil && launched.agent == r.agent.id {
				continue
			}
			demand = &api.Demand{ID: newID("r-").Value, Task: task}
		} else if demand == nil || shown || now.Sub(r.sent) < askEvery || !r.ready.IsZero() {
			continue
		}
		if r.sent = now; r.agent.executor != nil {
			calls = append(calls, message(r.agent.id, r.agent.executor.id, api.Message{Type: api.MessageReclaim, Demand: demand}))
		}
	}
	return calls
}
