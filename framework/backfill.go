package framework

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

const (
	backfillReason = "earmarked for task "
	// maxBackfills is for one round. Those further back get theirs as they move up.
	maxBackfills = 16
)

// reserveBackfill sets aside what a waiting task needs, on the node where least is missing.
// Later tasks use only the rest, so that node can only come nearer, and the task gets its turn.
//
// It counts only on what the framework's own tasks will give back. To wait for
// another framework's could keep an agent idle for ever. Nor does it count on what
// is reserved for others, where it would be in the owner's way.
func (p *placer) reserveBackfill(r request, obstacles []obstacle) {
	var best *node
	var bestScore []float64
	var devices []string
	for _, o := range obstacles {
		if o.distance > noDevice || p.backfills >= maxBackfills {
			continue
		}
		for _, role := range o.node.config.Roles {
			if idle := o.node.matchIdle(r.as(role)); idle.fits && r.allowsRole(role) {
				score := []float64{-idle.busy, -o.node.shortfall(role, r)}
				if slices.Compare(score, bestScore) > 0 && o.node.hasRoomWhenIdle(role, r) {
					best, bestScore, devices = o.node, score, idle.devices
				}
			}
		}
	}
	if best != nil {
		p.backfills++
		p.setAside(best, devices, r)
	}
}

// backfillInTheWay explains why a task waits beside a device that looks free.
func (n *node) backfillInTheWay(task Task) string {
	for i, d := range n.view().devices {
		suits := func(r api.Request) bool { return r.Check(n.report.Devices[i]) == nil }
		if strings.HasPrefix(d.Reason, backfillReason) && slices.ContainsFunc(task.Spec.Devices, suits) {
			return fmt.Sprintf("%s is %s, which comes first", d.NameOrID(), d.Reason)
		}
	}
	return ""
}

// idleMatch is the devices that a task would get once the framework's others have ended.
type idleMatch struct {
	fits    bool
	devices []string
	// busy is how many of them are not free yet.
	busy float64
}

func (n *node) matchIdle(r request) *idleMatch {
	m := n.match(r)
	if m.idle == nil {
		r.who.BestEffort = false
		ids, err := n.matchWithout(n.isOurs, r)
		busy := count(n.view().devices, func(d api.Device) bool { return d.State != api.Free && slices.Contains(ids, d.ID) })
		m.idle = &idleMatch{err == nil && api.Admit(n.report.Reservations, r.who) == nil, ids, busy}
	}
	return m.idle
}

// matchWithout picks from the view as it will be when some holders are gone.
func (n *node) matchWithout(gone func(api.Holder) bool, r request) (ids []string, err error) {
	idle := slices.Clone(n.view().devices)
	for i := range idle {
		// They stay among the holders, so that Match prefers what is free.
		d := &idle[i]
		others := slices.DeleteFunc(slices.Clone(d.Holders), gone)
		if leaving := len(d.Holders) - len(others); d.State == api.Claimed && leaving > 0 && len(others) < d.Shares {
			d.State, d.Shares = api.Free, d.Shares+leaving
		}
	}
	picks, err := api.Match(api.DevicesFor(idle, n.report.Reservations, r.who), r.Spec.Devices)
	return slices.Concat(picks...), err
}

// shortfall is the part of the scarcest resource that is not free yet.
func (n *node) shortfall(role string, r request) (scarcest float64) {
	spare := n.offers.spare[role]
	for name, amount := range n.paddedNeed(r, spare).Amounts {
		if amount > 0 {
			scarcest = max(scarcest, 1-mesos.Total(spare, name)/amount)
		}
	}
	return scarcest
}

func (n *node) hasRoomWhenIdle(role string, r request) bool {
	all := slices.Clone(n.offers.spare[role])
	for t := range n.tasks() {
		if !isCapacity(t.id) {
			all = append(all, t.resources...)
		}
	}
	return n.hasRoom(all, r)
}
