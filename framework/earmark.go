package framework

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

const earmarkReason = "earmarked for task "

// earmark sets aside what a waiting task needs, on the agent where least is
// missing. That agent can only come nearer, so the task gets its turn.
//
// It counts only on what the framework's own tasks will give back. To wait for
// another framework's could keep an agent idle for ever.
func (f *Fleet) earmark(task Task, obstacles []obstacle) {
	var best choice
	for _, o := range obstacles {
		if o.distance > noDevice {
			continue
		}
		ids, busy, devicesFit := f.devicesOnceIdle(o.agent, task)
		short, roomFits := f.roomOnceIdle(o.agent, task)
		if merit := []float64{-busy, -short}; devicesFit && roomFits && slices.Compare(merit, best.merit) > 0 {
			best = choice{agent: o.agent, devices: ids, merit: merit}
		}
	}
	if a := best.agent; a != nil {
		hold(a.devices, best.devices, api.Holder{Task: task.ID}, earmarkReason+task.ID)
		maps.Copy(a.earmarked, a.beyondEarmarks(task.Need).Amounts)
	}
}

// earmarkInTheWay explains why a task waits beside a device that looks free.
func (a *agent) earmarkInTheWay(task Task) error {
	for i, d := range a.devices {
		suits := func(r api.Request) bool { return r.Check(a.report.Devices[i]) == nil }
		if strings.HasPrefix(d.Reason, earmarkReason) && slices.ContainsFunc(task.Spec.Devices, suits) {
			return fmt.Errorf("%s is %s, which comes first", d.ID, d.Reason)
		}
	}
	return nil
}

// beyondEarmarks is what must be free for the need to leave the earmarks whole.
func (a *agent) beyondEarmarks(need Need) Need {
	need.Amounts = maps.Clone(need.Amounts)
	for name, amount := range need.Amounts {
		if amount > 0 {
			need.Amounts[name] += a.earmarked[name]
		}
	}
	return need
}

// devicesOnceIdle also says how many of the ids are not free yet.
func (f *Fleet) devicesOnceIdle(a *agent, task Task) (ids []string, busy float64, ok bool) {
	now := f.view(a)
	idle := slices.Clone(now)
	for i := range idle {
		// Our tasks stay among the holders, so that Match prefers what is free.
		d := &idle[i]
		others := slices.DeleteFunc(slices.Clone(d.Holders), f.isOurs)
		if ours := len(d.Holders) - len(others); d.State == api.Claimed && ours > 0 && len(others) < d.Shares {
			d.State, d.Shares = api.Free, d.Shares+ours
		}
	}
	picks, err := api.Match(idle, task.Spec.Devices)
	ids = slices.Concat(picks...)
	for _, d := range now {
		if d.State != api.Free && slices.Contains(ids, d.ID) {
			busy++
		}
	}
	return ids, busy, err == nil
}

// roomOnceIdle also says what part of the scarcest resource is not free yet.
func (f *Fleet) roomOnceIdle(a *agent, task Task) (short float64, ok bool) {
	var ours []mesos.Resource
	for _, t := range f.tasks {
		if t.agent == a.id && !isCapacity(t.id) {
			ours = append(ours, t.resources...)
		}
	}
	need, short := a.beyondEarmarks(task.Need), 1.0
	for _, role := range f.config.Roles {
		if _, _, err := Take(slices.Concat(a.spare[role], ours), need, a.executor.info.Resources); err != nil || !task.takes(role) {
			continue
		}
		var scarcest float64
		for name, amount := range need.Amounts {
			if amount > 0 {
				scarcest = max(scarcest, 1-mesos.Total(a.spare[role], name)/amount)
			}
		}
		short, ok = min(short, scarcest), true
	}
	return short, ok
}
