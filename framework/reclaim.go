package framework

import (
	"cmp"
	"fmt"
	"math"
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
	// nudgeEvery is the first pause between revivals once the borrowers are gone. Each
	// has the master allocate at once, and another framework may be first in line.
	nudgeEvery = 200 * time.Millisecond
	// readyPatience is how long it waits for what may have gone to another task.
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
	// overtaken is true once another task has been launched on the agent.
	overtaken bool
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
	if r != nil && (f.isSpent(r) || r.demand == nil && r.agent.lacksMore(w.as(r.role))) {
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
		r.demand, r.overtaken = new(a.demandFor(w, a.reclaimed)), false
	}
	f.view(a)
	picks, _ := a.matchWithout(a.isBorrower, w) // the host says if there are none
	f.setAside(a, slices.Concat(picks...), w)
	a.reclaimed = room{a.reclaimed.cpus + w.Need.Amounts["cpus"], a.reclaimed.mem + w.Need.Amounts["mem"]}

	wait := &Wait{Reason: "on " + a.name() + ", borrowers are being asked to make way", Reclaiming: true}
	switch answer, _ := r.shown(); answer.State {
	case api.Evicting:
		wait.Reason = fmt.Sprintf("on %s, borrowers are making way, by %s", a.name(), answer.By.Local().Format(time.TimeOnly))
	case api.Refused:
		r.ready, wait.Reason = cmp.Or(r.ready, now), "on "+a.name()+", it cannot reclaim: "+answer.Reason
	case api.Ready:
		if r.ready = cmp.Or(r.ready, now); now.Sub(r.nudged) >= max(nudgeEvery, now.Sub(r.ready)/4) {
			f.demand.revive, r.nudged = true, now
		}
		wait.Reason = "on " + a.name() + ", the borrowers have gone, and Mesos is about to offer it"
	}
	return wait
}

// isSpent reports whether a reclaim has done all that it will. While the host holds
// what was freed, Mesos may have offered that to a framework which is slow to decline.
// To ask for more would preempt for nothing.
func (f *Fleet) isSpent(r *reclaim) bool {
	answer, _ := r.shown()
	held := answer.State == api.Ready && !r.overtaken
	return f.agents[r.agent.id] != r.agent || r.agent.executor == nil || !r.ready.IsZero() && !held && time.Since(r.ready) >= readyPatience
}

// overtake notes a launch that may take what reclaims have freed for other tasks.
func (f *Fleet) overtake(a *agent, task string) {
	if own := f.reclaims[task]; own == nil || own.agent != a || own.demand == nil {
		for _, r := range f.reclaims {
			r.overtaken = r.overtaken || r.agent == a
		}
	}
}

// beginReclaim chooses the agent where fewest have to go.
func (f *Fleet) beginReclaim(w want, obstacles []obstacle) (best *reclaim) {
	if w.Spec.BestEffort || w.Spec.Slurm != nil || slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.distance == declined }) {
		return nil
	}
	var fewest int
	for _, o := range obstacles {
		a := o.agent
		if len(a.report.Borrowers) == 0 || o.distance > noDevice || f.suit(a, w.as(o.role)).barred || a.lacksMore(w.as(o.role)) {
			continue
		}
		report := a.report
		report.Devices, report.Reclaims = f.view(a), nil // the view has what earlier tasks wait for
		if victims, _ := report.Victims(a.demandFor(w.as(o.role), room{})); len(victims) > 0 && (best == nil || len(victims) < fewest) {
			best, fewest = &reclaim{agent: a, role: o.role, begun: time.Now()}, len(victims)
		}
	}
	f.demand.revive = f.demand.revive || best != nil
	return best
}

// room is what borrowers can give up, besides devices.
type room struct{ cpus, mem float64 }

// lacksMore reports whether the task would still wait with no borrower, as for ports.
func (a *agent) lacksMore(w want) bool {
	spare, known := a.spare[w.who.Role]
	name, _ := w.Need.beyond(func(name string) float64 {
		if name == "cpus" || name == "mem" {
			return math.Inf(1)
		}
		return mesos.Total(spare, name)
	})
	return known && name != ""
}

// demandFor counts as spare what Mesos offers, less Slurm's and what earlier tasks wait
// for. The host knows of those that are reclaiming, and takes theirs off itself.
func (a *agent) demandFor(w want, reclaimed room) api.Demand {
	offered := a.spare[w.who.Role]
	padded := a.padded(w, offered)
	split := func(name string, reclaimed float64) (need, spare float64) {
		if need = w.Need.Amounts[name]; need > 0 {
			spare = mesos.Total(offered, name) - (padded.Amounts[name] - need - reclaimed)
		}
		return need + max(-spare, 0), max(spare, 0)
	}
	demand := api.Demand{ID: newID("r-").Value, Owner: w.who, Task: w.ID, Devices: w.Spec.Devices}
	demand.CPUs, demand.SpareCPUs = split("cpus", reclaimed.cpus)
	demand.Mem, demand.SpareMem = split("mem", reclaimed.mem)
	return demand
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
