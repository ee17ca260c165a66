package framework

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

const (
	backfillReason = "earmarked for task "
	// maxBackfills is for one round. Those further back get theirs as they move up.
	maxBackfills = 16
)

// reserveBackfill sets aside what a waiting task needs, on the node where deadlines let it
// start first, or else where least is missing. Later tasks use only the rest, or end before it
// could start. So that node can only come nearer, and the task gets its turn.
//
// It counts only on what the framework's own tasks will give back. To wait for
// another framework's, or for an endless task, could keep an agent idle for ever. Nor does
// it count on what is reserved for others, where it would be in the owner's way.
func (p *placer) reserveBackfill(r request, obstacles []obstacle) {
	if len(p.earmarks) >= maxBackfills {
		return
	}
	var best earmark
	now := time.Now()
	for i := range obstacles {
		o := &obstacles[i]
		if o.distance > noDevice {
			continue
		}
		for _, role := range o.node.config.Roles {
			if !r.allowsRole(role) || !p.mayBeat(best, o.node, r.as(role)) {
				continue
			}
			o.refine(r)
			if o.distance <= noDevice {
				best = p.betterEarmark(best, o.node, r.as(role), now)
			}
		}
	}
	if best.node == nil {
		return
	}
	if p.earmarks == nil {
		p.earmarks = map[string]time.Time{}
	}
	p.earmarks[r.ID] = best.start
	p.setAsideFrom(best.start, best.node, best.devices, r)
}

// earmark is a place for a backfill reservation.
type earmark struct {
	node    *node
	devices []string
	// start is zero if it is not known. The highest score then wins.
	start time.Time
	score []float64
}

// betterEarmark returns one on that node, if that beats the best so far.
func (p *placer) betterEarmark(best earmark, n *node, r request, now time.Time) earmark {
	if !n.mayHaveRoomWhenIdle(r) {
		return best
	}
	idle := p.matchIdle(n, r)
	if !idle.fits {
		return best
	}
	if start := p.startOn(n, r, now, best.start); !start.IsZero() {
		if !n.maintenance.allows(*r.Task, start) {
			return best
		}
		return earmark{node: n, devices: p.devicesAt(n, r, start), start: start}
	}
	if !best.start.IsZero() {
		return best
	}
	score := []float64{-idle.busy, -n.shortfall(r.who.Role, r)}
	if slices.Compare(score, best.score) > 0 && p.hasRoomWhenIdle(n, r) {
		return earmark{node: n, devices: idle.devices, score: score}
	}
	return best
}

// mayBeat rules out, with no match, most nodes of a busy cluster. It cannot where deadlines decide.
func (p *placer) mayBeat(best earmark, n *node, r request) bool {
	if best.node == nil || len(p.deadlines) > 0 {
		return true
	}
	if score := -float64(n.devicesShort(r)); score != best.score[0] {
		return score > best.score[0]
	}
	return best.score[1] < 0 && -n.shortfall(r.who.Role, r) > best.score[1]
}

// fitsWhenIdle reports whether the end of the framework's own tasks would be enough on some node.
func (p *placer) fitsWhenIdle(r request) bool {
	p.refresh()
	return slices.ContainsFunc(p.nodes, func(n *node) bool {
		o := n.obstacle(r)
		r := r.as(o.role)
		return o.distance <= notOffered || o.distance <= noDevice && p.matchIdle(n, r).fits && p.hasRoomWhenIdle(n, r)
	})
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

func (p *placer) matchIdle(n *node, r request) *idleMatch {
	m := n.match(r)
	if m.idle == nil {
		r.who.BestEffort = false
		ids, err := n.matchWithout(func(h api.Holder) bool { return n.isOurs(h) && !p.endless[h.Task] }, r)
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

// mayHaveRoomWhenIdle goes by the cpus alone. After a REVIVE, that rules out most nodes.
func (n *node) mayHaveRoomWhenIdle(r request) bool {
	cpus := mesos.Total(n.offers.spare[r.who.Role], "cpus")
	for t := range n.tasks() {
		cpus += mesos.Total(t.resources, "cpus")
	}
	return r.Need.Amounts["cpus"] < cpus+rounding
}

func (p *placer) hasRoomWhenIdle(n *node, r request) bool {
	all := slices.Clone(n.offers.spare[r.who.Role])
	for t := range n.tasks() {
		if !isCapacity(t.id) && !p.endless[t.id] {
			all = append(all, t.resources...)
		}
	}
	return n.hasRoom(all, r)
}
