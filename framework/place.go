package framework

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// Wait is the error of [Fleet.Place] for a task that cannot be launched yet.
type Wait struct {
	// Reason is a sentence for a person, about the agent that comes nearest.
	Reason string
	// Unmet is true if no agent could run the task even when idle. Hardware that
	// is plugged in later may change that.
	Unmet bool
}

func (w *Wait) Error() string { return w.Reason }

// distance orders the reasons why an agent does not take a task, nearest first.
type distance int

const (
	noOffer distance = iota
	noRoom
	noDevice
	starting
	broken
	unfit
)

// obstacle is why one agent does not take a task.
type obstacle struct {
	distance distance
	agent    *agent
	why      error
}

// choice is a way to launch a task now. The highest merit wins.
type choice struct {
	agent       *agent
	offer       *offer
	taken, rest []mesos.Resource
	devices     []string
	merit       []float64
}

// Place launches the task with the next Flush, and says where. The error is a
// [*Wait], unless the task could never run anywhere. Place a waiting task again
// in every round, since that is what keeps offers coming.
//
// Of the agents on offer it takes the one that best meets the preferences, then
// the one with the fewest free devices, then the one with the fewest free cpus.
// So large requests find whole agents. The executor makes the final choice of
// devices, by the same rules.
func (f *Fleet) Place(task Task) (Agent, error) {
	if err := task.Check(); err != nil {
		return Agent{}, err
	}
	switch {
	case f.tasks[task.ID] != nil:
		return Agent{}, fmt.Errorf("task %s has been placed already", task.ID)
	case task.Role != "" && !slices.Contains(f.config.Roles, task.Role):
		return Agent{}, fmt.Errorf("%.80q is not one of the framework's roles", task.Role)
	case f.down != nil:
		return Agent{}, &Wait{Reason: fmt.Sprintf("there is no connection to Mesos: %v", f.down)}
	}
	var best choice
	var obstacles []obstacle
	for _, a := range f.wanted() {
		if c, o := f.try(a, task); o.why != nil {
			obstacles = append(obstacles, o)
		} else if slices.Compare(c.merit, best.merit) > 0 {
			best = c
		}
	}
	if a := best.agent; a != nil {
		f.launch(a, best.offer, best.rest, task.info(best.taken)).devices = best.devices
		hold(a.devices, best.devices, f.holder(task.ID), "task "+task.ID+" is starting on it")
		return f.snapshot(a), nil
	}

	f.demand.waiting = true
	f.demand.revive = f.demand.revive || slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.why == errDeclined }) //nolint:errorlint // never wrapped
	if task.Earmark {
		f.earmark(task, obstacles)
	}
	return Agent{}, explain(obstacles)
}

var (
	errNotOffered = errors.New("Mesos has not offered it yet") //nolint:staticcheck // a name
	errDeclined   = errors.New("Mesos is about to offer it")   //nolint:staticcheck // a name
)

func (f *Fleet) try(a *agent, task Task) (choice, obstacle) {
	refuse := func(d distance, why error) (choice, obstacle) {
		if never := a.couldEver(task); never != nil {
			d, why = unfit, never
		}
		return choice{}, obstacle{d, a, why}
	}
	if problem := f.problem(a); problem != "" && a.fault != "" {
		return refuse(broken, errors.New(problem))
	} else if problem != "" {
		return refuse(starting, errors.New(problem))
	} else if err := a.meets(task.Where, a.allAttributes()); err != nil {
		return refuse(unfit, err)
	}
	picks, err := api.Match(f.view(a), task.Spec.Devices)
	if err != nil {
		return refuse(noDevice, cmp.Or(a.earmarkInTheWay(task), plain(err)))
	}
	share, withEarmarks := a.executor.info.Resources, a.beyondEarmarks(task.Need)
	for _, o := range a.offers {
		if _, _, err := Take(o.Resources, withEarmarks, share); err != nil || !task.takes(o.role()) {
			continue
		}
		if taken, rest, err := Take(o.Resources, task.Need, share); err == nil {
			merit := append(merit(a.devices, task.Spec.Devices, picks), -mesos.Total(rest, "cpus"))
			return choice{a, o, taken, rest, slices.Concat(picks...), merit}, obstacle{}
		}
	}
	distance, why := noOffer, errNotOffered
	for _, role := range slices.Sorted(maps.Keys(a.spare)) {
		if !task.takes(role) {
			continue
		}
		if _, _, err := Take(a.spare[role], withEarmarks, share); err == nil {
			return choice{}, obstacle{noOffer, a, errDeclined}
		} else if _, _, why = Take(a.spare[role], task.Need, share); why == nil {
			why = errors.New("what is free is earmarked for a task that comes first")
		}
		distance = noRoom
	}
	return refuse(distance, why)
}

// plain leaves out the words that every error of Match starts with.
func plain(err error) error {
	return errors.New(strings.TrimPrefix(err.Error(), api.ErrUnavailable.Error()+": "))
}

func (t Task) takes(role string) bool { return t.Role == "" || t.Role == role }

// merit is how many of the picks meet each preference, and then how few
// devices are free.
func merit(devices []api.Device, requests []api.Request, picks [][]string) (merit []float64) {
	count := func(counts func(api.Device) bool) (n float64) {
		for _, d := range devices {
			if counts(d) {
				n++
			}
		}
		return n
	}
	for i, request := range requests {
		for _, preference := range request.Prefer {
			merit = append(merit, count(func(d api.Device) bool { return slices.Contains(picks[i], d.ID) && preference.Check(d) == nil }))
		}
	}
	return append(merit, -count(func(d api.Device) bool { return d.State == api.Free }))
}

// couldEver gives an agent that has yet to report the benefit of the doubt.
func (a *agent) couldEver(task Task) error {
	if !a.report.Full {
		return nil
	}
	if err := a.meets(task.Where, a.allAttributes()); err != nil {
		return err
	}
	idle := slices.Clone(a.report.Devices)
	for i := range idle {
		idle[i].State, idle[i].Holders = api.Free, nil
	}
	if _, err := api.Match(idle, task.Spec.Devices); err != nil {
		return plain(err)
	}
	for _, name := range slices.Sorted(maps.Keys(task.Need.Amounts)) {
		if amount := task.Need.Amounts[name]; a.resources != nil && !task.Need.Revocable && amount > a.resources[name] {
			return fmt.Errorf("%g %s wanted, and it has %g for tasks", amount, name, a.resources[name])
		}
	}
	return nil
}

func explain(obstacles []obstacle) *Wait {
	if len(obstacles) == 0 {
		return &Wait{Reason: "Mesos has offered no agent yet"}
	}
	nearest := slices.MinFunc(obstacles, func(a, b obstacle) int { return int(a.distance - b.distance) })
	if i := slices.IndexFunc(obstacles, func(o obstacle) bool { return o.distance == unfit }); i >= 0 && nearest.distance == broken && !nearest.agent.report.Full {
		nearest = obstacles[i] // one agent that never works must not hide it
	}
	wait := &Wait{Reason: fmt.Sprintf("on %s, %v", nearest.agent.name(), nearest.why), Unmet: nearest.distance == unfit}
	if wait.Unmet {
		wait.Reason = "no agent could run it even when idle: " + wait.Reason
	}
	return wait
}
