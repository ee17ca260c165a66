package framework

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	declined distance = iota
	notOffered
	noRoom
	noDevice
	starting
	broken
	// From here on it would not take it even when idle.
	lacking
	excluded
	// neverUp comes last, so that one agent which never works hides nothing.
	neverUp
)

// obstacle is why one agent does not take a task.
type obstacle struct {
	distance distance
	agent    *agent
	why      string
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
	switch err := task.Check(); {
	case err != nil:
		return Agent{}, err
	case f.tasks[task.ID] != nil:
		return Agent{}, fmt.Errorf("task %s has been placed already", task.ID)
	case task.Role != "" && !slices.Contains(f.config.Roles, task.Role):
		return Agent{}, fmt.Errorf("%.80q is not one of the framework's roles", task.Role)
	case f.down != nil:
		return Agent{}, &Wait{Reason: fmt.Sprintf("there is no connection to Mesos: %v", f.down)}
	}
	w := want{task, task.shape()}
	if c := f.choose(w); c.agent != nil {
		t := f.launch(c.agent, c.offer, c.rest, task.info(c.taken))
		t.devices, t.submitting = c.devices, task.partition()
		f.hold(c.agent, c.devices, f.holder(task.ID), startingReason(task.ID))
		return f.snapshot(c.agent), nil
	}

	var obstacles []obstacle
	for _, a := range f.wanted() {
		obstacles = append(obstacles, f.obstacle(a, w))
	}
	f.demand.waiting = true
	if len(obstacles) == 0 {
		return Agent{}, &Wait{Reason: "Mesos has offered no agent yet"}
	} else if task.Earmark {
		f.earmark(w, obstacles)
	}
	nearest := slices.MinFunc(obstacles, func(a, b obstacle) int { return cmp.Compare(a.distance, b.distance) })
	f.demand.revive = f.demand.revive || nearest.distance == declined
	wait := &Wait{Reason: "on " + nearest.agent.name() + ", " + nearest.why, Unmet: nearest.distance == lacking || nearest.distance == excluded}
	if wait.Unmet {
		wait.Reason = "no agent could run it even when idle: " + wait.Reason
	}
	return Agent{}, wait
}

// choose has no agent if no offer in hand will do.
func (f *Fleet) choose(w want) (best choice) {
	for _, a := range f.wanted() {
		if len(a.offers) == 0 || f.problem(a) != "" || f.suit(a, w).why != "" {
			continue
		}
		s := f.suit(a, w)
		for _, o := range a.offers {
			if !w.takes(o.role) {
				continue
			}
			merit := append(slices.Clip(s.merit), -mesos.Total(o.resources, "cpus"))
			if slices.Compare(merit, best.merit) <= 0 || a.lack(o.resources, a.padded(w, o.resources)) != "" {
				continue
			}
			if c, err := f.fit(a, o.resources, w); err == nil {
				best = choice{a, o, c.taken, c.rest, c.devices, merit}
			}
		}
	}
	return best
}

func (f *Fleet) obstacle(a *agent, w want) obstacle {
	problem := f.problem(a)
	if !a.report.Full && a.fault != "" {
		return obstacle{neverUp, a, problem}
	} else if !a.report.Full {
		return obstacle{starting, a, problem}
	}
	s := f.suit(a, w)
	switch tooLarge := a.tooLarge(w.Need); {
	case s.distance >= lacking:
		return obstacle{s.distance, a, s.why}
	case tooLarge != "":
		return obstacle{lacking, a, tooLarge}
	case problem != "" && a.fault != "":
		return obstacle{broken, a, problem}
	case problem != "":
		return obstacle{starting, a, problem}
	case s.why != "":
		return obstacle{s.distance, a, s.why}
	}
	o := obstacle{notOffered, a, "Mesos has not offered it yet"}
	for _, role := range f.config.Roles {
		if spare, known := a.spare[role]; !known || !w.takes(role) {
			continue
		} else if a.lack(spare, a.padded(w, spare)) != "" {
			o = obstacle{noRoom, a, cmp.Or(a.lack(spare, w.Need), a.whyPadded(w))}
		} else if _, err := f.fit(a, spare, w); err == nil || errors.Is(err, errNoGuard) && f.needsShelter(a, spare) {
			return obstacle{declined, a, "Mesos is about to offer it"}
		} else {
			o = obstacle{noRoom, a, err.Error()}
		}
	}
	return o
}

// lack says what resources are short of, or "". Most that are can be told by
// their totals, which is much cheaper.
func (a *agent) lack(resources []mesos.Resource, need Need) string {
	need.provided = isGuarded(resources)
	if name, free := need.beyond(func(name string) float64 { return mesos.Total(resources, name) }); name != "" {
		return fmt.Sprintf("%g %s wanted, %g free", need.Amounts[name], name, free)
	} else if _, _, err := Take(resources, need, a.executor.info.Resources); err != nil {
		return err.Error()
	}
	return ""
}

// tooLarge cannot judge revocable resources, which an agent does not list.
func (a *agent) tooLarge(need Need) string {
	resources := a.most()
	if name, most := need.beyond(func(name string) float64 { return resources[name] }); name != "" && resources != nil && !need.Revocable {
		return fmt.Sprintf("%g %s wanted, and it has %g for tasks", need.Amounts[name], name, most)
	}
	return ""
}

// beyond returns the first name of which more is needed than there is, or "".
func (n Need) beyond(amountOf func(name string) float64) (name string, amount float64) {
	const rounding = 0.0005
	for other, needed := range n.Amounts {
		if there := amountOf(other); needed >= there+rounding && (name == "" || other < name) {
			name, amount = other, there
		}
	}
	return name, amount
}
