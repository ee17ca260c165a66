package framework

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// fit takes a task's resources and devices from those offered. The choice has only taken, rest and devices.
func (n *node) fit(offered []mesos.Resource, r request) (choice, error) {
	m := n.match(r)
	if isGuarded(offered) {
		return n.fitProvided(m.open, offered, r)
	} else if n.awaitsProvider(r.Spec.Devices, m.devices) {
		return choice{}, errNoGuard
	}
	taken, rest, err := Take(offered, r.Need, n.executor.info.Resources)
	return choice{taken: taken, rest: rest, devices: m.devices}, err
}

// hasRoom reports whether the task's resources are there, beyond what is set aside.
func (n *node) hasRoom(resources []mesos.Resource, r request) bool {
	return n.shortage(resources, n.paddedNeed(r, resources)) == ""
}

// shortage says what resources are short of, or "". Most that are can be told by
// their totals, which is much cheaper than Take.
func (n *node) shortage(resources []mesos.Resource, need Need) string {
	need.provided = isGuarded(resources)
	if name, free := need.beyond(func(name string) float64 { return mesos.Total(resources, name) }); name != "" {
		return fmt.Sprintf("%g %s wanted, %g free", need.Amounts[name], name, free)
	} else if _, _, err := Take(resources, need, n.executor.info.Resources); err != nil {
		return err.Error()
	}
	return ""
}

// paddedNeed is what must be on offer for a task to leave whole what is set aside, and
// what Slurm has. A Slurm job takes nothing of that here, and a provider that
// offers cpus or mem has taken it off already.
func (n *node) paddedNeed(r request, offered []mesos.Resource) Need {
	need := r.Need
	if n.backfill == nil && n.report.Slurm == nil {
		return need
	}
	need.Amounts = maps.Clone(need.Amounts)
	for name, amount := range need.Amounts {
		provided := slices.ContainsFunc(offered, func(o mesos.Resource) bool { return o.Name == name && isProvided(o) })
		if amount > 0 && r.Spec.Slurm == nil && !provided {
			need.Amounts[name] += slurmShare(n.report.Slurm, name)
		}
		if amount > 0 {
			need.Amounts[name] += n.backfill[name]
		}
	}
	return need
}

func (n *node) whyPadded(r request) string {
	if load := n.report.Slurm; n.backfill == nil && r.Spec.Slurm == nil {
		return fmt.Sprintf("Slurm has %g cpus and %g MiB of what Mesos offers", slurmShare(load, "cpus"), slurmShare(load, "mem"))
	}
	return "what is free is earmarked for a task that comes first"
}

// tooLarge cannot judge revocable resources, which an agent does not list.
func (n *node) tooLarge(need Need) string {
	resources := n.provider.addTo(n.resources, n.report.Resources)
	if name, most := need.beyond(func(name string) float64 { return resources[name] }); name != "" && resources != nil && !need.Revocable {
		return fmt.Sprintf("%g %s wanted, and it has %g for tasks", need.Amounts[name], name, most)
	}
	return ""
}

// distance orders the reasons why a node does not take a task, nearest first.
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

// obstacle is why one node does not take a task.
type obstacle struct {
	node     *node
	distance distance
	// nearness is that of its match.
	nearness int
	why      string
	// role is the one under which it comes nearest, and borrows is true if the task would borrow there.
	role    string
	borrows bool
	// rough is true if the distance may be greater, and the rest is not known. See [obstacle.refine].
	rough bool
}

func nearer(a, b obstacle) int {
	return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(b.nearness, a.nearness))
}

func (o obstacle) wait() *Wait {
	wait := &Wait{Reason: "on " + o.node.name() + ", " + o.why, Unmet: o.distance == lacking || o.distance == excluded}
	if wait.Unmet {
		wait.Reason = "no agent could run it even when idle: " + wait.Reason
	}
	return wait
}

// obstacle is that of the role which comes nearest. An offer that falls short says
// more than none, and an owner's role more than a stranger's.
func (n *node) obstacle(r request) (nearest obstacle) {
	rank := func(o obstacle) distance {
		const stranger = neverUp + 1
		owner := slices.ContainsFunc(n.report.Reservations, func(res api.Reservation) bool { return res.Owns(r.as(o.role).who) })
		switch {
		case o.distance == declined || owner:
			return o.distance
		case o.distance == notOffered:
			return stranger + noDevice
		default:
			return stranger + o.distance
		}
	}
	for _, role := range n.config.Roles {
		if r.allowsRole(role) {
			o := obstacle{node: n, role: role}
			if n.report.Full {
				m := n.match(r.as(role))
				o.borrows, o.nearness = m.borrows, m.nearness
			}
			o.distance, o.why = n.obstacleAs(r.as(role))
			if nearest.node == nil || rank(o) < rank(nearest) {
				nearest = o
			}
		}
	}
	return nearest
}

func (n *node) obstacleAs(r request) (distance, string) {
	problem := n.problem()
	if !n.report.Full && n.fault != "" {
		return neverUp, problem
	} else if !n.report.Full {
		return starting, problem
	}
	m := n.match(r)
	switch tooLarge := n.tooLarge(r.Need); {
	case m.distance >= lacking:
		return m.distance, m.why
	case tooLarge != "":
		return lacking, tooLarge
	case problem != "" && (n.fault != "" || problem == silenceReason):
		return broken, problem
	case problem != "":
		return starting, problem
	case m.why != "":
		return m.distance, m.why
	}
	spare, known := n.offers.spare[r.who.Role]
	switch {
	case !known:
		return notOffered, "Mesos has not offered it yet"
	case !n.hasRoom(spare, r):
		return noRoom, cmp.Or(n.shortage(spare, r.Need), n.whyPadded(r))
	}
	if _, err := n.fit(spare, r); err != nil && (!errors.Is(err, errNoGuard) || !n.needsReplacementExecutor(spare)) {
		return noRoom, err.Error()
	}
	return declined, "Mesos is about to offer it"
}
