package framework

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	// Reclaiming is true if borrowers are making way for it. Each task needs a reclaim
	// of its own, so go on to place those that are like it.
	Reclaiming bool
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
	// role is the one under which it comes nearest.
	role string
	// borrows is true if it would be a guest there.
	borrows bool
}

// choice is a way to launch a task now. The highest merit wins.
type choice struct {
	agent       *agent
	offer       *offer
	taken, rest []mesos.Resource
	devices     []string
	merit       []float64
	borrows     bool
}

// Place launches the task with the next Flush, and says where. The error is a
// [*Wait], unless the task could never run anywhere. Place a waiting task again
// in every round, since that is what keeps offers coming.
//
// Of the agents on offer it takes the one that best meets the preferences, then
// the one with the fewest free devices, then the one with the fewest free cpus.
// So large requests find whole agents. The fleet picks the devices too, and adds them
// to the spec as a preference. The executor picks others only if those are taken.
//
// A best-effort task borrows only if nothing else fits. For a task of an owner that
// has to wait, the fleet has the borrowers in its way preempted.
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
	w := f.want(task)
	ranking := f.ranking(w)
	c := f.choose(ranking, w)
	var obstacles []obstacle
	if c.agent == nil || c.borrows {
		obstacles = f.obstacles(ranking, w)
	}
	if c.agent != nil && !slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.distance == declined && !o.borrows }) {
		t := f.launch(c.agent, c.offer, c.rest, task.steered(c.devices).info(c.taken))
		f.overtake(c.agent, task.ID)
		t.devices, t.submitting = c.devices, task.partition()
		f.hold(c.agent, withAliases(c.agent.report.Devices, c.devices), f.holder(task.ID), startingReason(task.ID))
		f.change(c.agent)
		return f.snapshot(c.agent), nil
	}

	if f.demand.waiting = true; len(obstacles) == 0 {
		return Agent{}, &Wait{Reason: "Mesos has offered no agent yet"}
	}
	nearest := slices.MinFunc(obstacles, nearer)
	f.demand.revive = f.demand.revive || nearest.distance == declined
	if wait := f.reclaim(w, obstacles); wait != nil {
		return Agent{}, wait
	} else if task.Earmark {
		f.earmark(w, obstacles)
	}
	wait := &Wait{Reason: "on " + nearest.agent.name() + ", " + nearest.why, Unmet: nearest.distance == lacking || nearest.distance == excluded}
	if wait.Unmet {
		wait.Reason = "no agent could run it even when idle: " + wait.Reason
	}
	return Agent{}, wait
}

func nearer(a, b obstacle) int { return cmp.Compare(a.distance, b.distance) }

// obstacle is that of the role which comes nearest. An offer that falls short says
// more than none, and an owner's role more than a stranger's.
func (f *Fleet) obstacle(a *agent, w want) (nearest obstacle) {
	rank := func(o obstacle) []distance {
		owner := slices.ContainsFunc(a.report.Reservations, func(r api.Reservation) bool { return r.Owns(w.as(o.role).who) })
		if o.distance != declined && !owner {
			return []distance{1, map[bool]distance{true: noDevice, false: o.distance}[o.distance == notOffered]}
		}
		return []distance{0, o.distance}
	}
	for _, role := range f.config.Roles {
		if w.takes(role) {
			o := obstacle{agent: a, role: role, borrows: a.report.Full && f.suit(a, w.as(role)).borrows}
			if o.distance, o.why = f.obstacleAs(a, w.as(role)); nearest.agent == nil || slices.Compare(rank(o), rank(nearest)) < 0 {
				nearest = o
			}
		}
	}
	return nearest
}

func (f *Fleet) obstacleAs(a *agent, w want) (distance, string) {
	problem := f.problem(a)
	if !a.report.Full && a.fault != "" {
		return neverUp, problem
	} else if !a.report.Full {
		return starting, problem
	}
	s := f.suit(a, w)
	spare, known := a.spare[w.who.Role]
	switch tooLarge := a.tooLarge(w.Need); {
	case s.distance >= lacking:
		return s.distance, s.why
	case tooLarge != "":
		return lacking, tooLarge
	case problem != "" && (a.fault != "" || problem == silenceReason):
		return broken, problem
	case problem != "":
		return starting, problem
	case s.why != "":
		return s.distance, s.why
	case !known:
		return notOffered, "Mesos has not offered it yet"
	case a.lack(spare, a.padded(w, spare)) != "":
		return noRoom, cmp.Or(a.lack(spare, w.Need), a.whyPadded(w))
	}
	if _, err := f.fit(a, spare, w); err != nil && (!errors.Is(err, errNoGuard) || !f.needsShelter(a, spare)) {
		return noRoom, err.Error()
	}
	return declined, "Mesos is about to offer it"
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
