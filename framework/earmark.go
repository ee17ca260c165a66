package framework

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

const (
	earmarkReason = "earmarked for task "
	// maxEarmarks is for one round. Those further back get theirs as they move up.
	maxEarmarks = 16
)

// earmark sets aside what a waiting task needs, on the agent where least is
// missing. That agent can only come nearer, so the task gets its turn.
//
// It counts only on what the framework's own tasks will give back. To wait for
// another framework's could keep an agent idle for ever. Nor does it count on what
// is reserved for others, where it would be in the owner's way.
func (f *Fleet) earmark(w want, obstacles []obstacle) {
	var best choice
	for _, o := range obstacles {
		if o.distance > noDevice || f.earmarks >= maxEarmarks {
			continue
		}
		for _, role := range f.config.Roles {
			if once := f.devicesOnceIdle(o.agent, w.as(role)); once.fits && w.takes(role) {
				merit := []float64{-once.busy, -o.agent.shortfall(role, w)}
				if slices.Compare(merit, best.merit) > 0 && f.hasRoomOnceIdle(o.agent, role, w) {
					best = choice{agent: o.agent, devices: once.devices, merit: merit}
				}
			}
		}
	}
	if a := best.agent; a != nil {
		f.earmarks++
		f.setAside(a, best.devices, w)
	}
}

// earmarkInTheWay explains why a task waits beside a device that looks free.
func (a *agent) earmarkInTheWay(task Task) string {
	for i, d := range a.devices {
		suits := func(r api.Request) bool { return r.Check(a.report.Devices[i]) == nil }
		if strings.HasPrefix(d.Reason, earmarkReason) && slices.ContainsFunc(task.Spec.Devices, suits) {
			return fmt.Sprintf("%s is %s, which comes first", d.ID, d.Reason)
		}
	}
	return ""
}

// padded is what must be on offer for a task to leave the earmarks whole, and
// what Slurm has. A Slurm job takes nothing of that here, and a provider that
// offers cpus or mem has taken it off already.
func (a *agent) padded(w want, offered []mesos.Resource) Need {
	need := w.Need
	if len(a.earmarked) == 0 && a.report.Slurm == nil {
		return need
	}
	need.Amounts = maps.Clone(need.Amounts)
	for name, amount := range need.Amounts {
		provided := slices.ContainsFunc(offered, func(r mesos.Resource) bool { return r.Name == name && isProvided(r) })
		if amount > 0 && w.Spec.Slurm == nil && !provided {
			need.Amounts[name] += a.slurmShare(name)
		}
		if amount > 0 {
			need.Amounts[name] += a.earmarked[name]
		}
	}
	return need
}

func (a *agent) whyPadded(w want) string {
	if cpus, mem := a.slurmShare("cpus"), a.slurmShare("mem"); len(a.earmarked) == 0 && w.Spec.Slurm == nil {
		return fmt.Sprintf("Slurm has %g cpus and %g MiB of what Mesos offers", cpus, mem)
	}
	return "what is free is earmarked for a task that comes first"
}

// onceIdle is the devices that a task would get after the framework's others.
type onceIdle struct {
	fits    bool
	devices []string
	// busy is how many of them are not free yet.
	busy float64
}

func (f *Fleet) devicesOnceIdle(a *agent, w want) *onceIdle {
	s := f.suit(a, w)
	if s.once != nil {
		return s.once
	}
	w.who.BestEffort = false
	picks, err := a.matchWithout(f.isOurs, w)
	err = cmp.Or(err, api.Admit(a.report.Reservations, w.who))
	ids := slices.Concat(picks...)
	s.once = &onceIdle{err == nil, ids, count(a.devices, func(d api.Device) bool { return d.State != api.Free && slices.Contains(ids, d.ID) })}
	return s.once
}

// matchWithout picks from the view as it will be when some holders are gone.
func (a *agent) matchWithout(gone func(api.Holder) bool, w want) ([][]string, error) {
	idle := slices.Clone(a.devices)
	for i := range idle {
		// They stay among the holders, so that Match prefers what is free.
		d := &idle[i]
		others := slices.DeleteFunc(slices.Clone(d.Holders), gone)
		if leaving := len(d.Holders) - len(others); d.State == api.Claimed && leaving > 0 && len(others) < d.Shares {
			d.State, d.Shares = api.Free, d.Shares+leaving
		}
	}
	return api.Match(api.DevicesFor(idle, a.report.Reservations, w.who), w.Spec.Devices)
}

// setAside keeps devices, and the task's resources, from those placed later in the round.
func (f *Fleet) setAside(a *agent, devices []string, w want) {
	f.hold(a, devices, api.Holder{Task: w.ID}, earmarkReason+w.ID)
	for name, amount := range w.Need.Amounts {
		a.earmarked[name] += amount
	}
	f.change(a)
}

// shortfall is the part of the scarcest resource that is not free yet.
func (a *agent) shortfall(role string, w want) (scarcest float64) {
	for name, amount := range a.padded(w, a.spare[role]).Amounts {
		if amount > 0 {
			scarcest = max(scarcest, 1-mesos.Total(a.spare[role], name)/amount)
		}
	}
	return scarcest
}

func (f *Fleet) hasRoomOnceIdle(a *agent, role string, w want) bool {
	all := slices.Clone(a.spare[role])
	for t := range f.tasksOn[a.id] {
		if !isCapacity(t.id) {
			all = append(all, t.resources...)
		}
	}
	return a.lack(all, a.padded(w, all)) == ""
}
