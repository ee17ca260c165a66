package framework

import (
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
)

// backfillMargin is allowed for a task to start and to be cleared away, beyond its time limit.
const backfillMargin = 10 * time.Second

// keptRoom is all that is set aside on one node in a round.
type keptRoom struct {
	node *node
	// neededAt is the earliest start of the tasks that it is for, or zero if one is not known.
	neededAt time.Time
	// bare is the node with nothing set aside. It is nil until a short task needs it.
	bare *node
}

func (p *placer) setDeadline(task string, end time.Time) {
	if p.deadlines == nil {
		p.deadlines = map[string]time.Time{}
	}
	p.deadlines[task] = end
}

func (p *placer) setEndless(task string) {
	if p.endless == nil {
		p.endless = map[string]bool{}
	}
	p.endless[task] = true
}

// startOn returns the time at which enough of the framework's tasks on a node have reached
// their deadlines for r to fit. It is zero if that is not known, or not before the limit, if set.
func (p *placer) startOn(n *node, r request, now, limit time.Time) time.Time {
	if len(p.deadlines) == 0 || !limit.IsZero() && !now.Before(limit) {
		return time.Time{}
	}
	if p.matchIdle(n, r).busy == 0 && n.hasRoom(n.offers.spare[r.who.Role], r) {
		return now
	}
	var ends []time.Time
	for t := range n.tasks() {
		if end, known := p.deadlines[t.id]; known && (limit.IsZero() || end.Before(limit)) {
			ends = append(ends, end)
		}
	}
	slices.SortFunc(ends, time.Time.Compare)
	first, _ := slices.BinarySearchFunc(ends, r, func(end time.Time, r request) int {
		if p.fitsAt(n, r, end) {
			return 1
		}
		return -1
	})
	switch {
	case first == len(ends):
		return time.Time{}
	case ends[first].Before(now):
		return now
	default:
		return ends[first]
	}
}

// fitsAt reports whether r would fit once the tasks whose deadlines have come by then are gone.
func (p *placer) fitsAt(n *node, r request, then time.Time) bool {
	isGone := p.goneBy(n, then)
	// A count rules most nodes out, and is much cheaper than a match.
	usable := count(n.view().devices, func(d api.Device) bool { return d.State == api.Free || slices.ContainsFunc(d.Holders, isGone) })
	if int(usable) < len(p.matchIdle(n, r).devices) {
		return false
	}
	free := slices.Clone(n.offers.spare[r.who.Role])
	for t := range n.tasks() {
		if p.endsBy(t.id, then) {
			free = append(free, t.resources...)
		}
	}
	if !n.hasRoom(free, r) {
		return false
	}
	r.who.BestEffort = false
	_, err := n.matchWithout(isGone, r)
	return err == nil
}

// devicesAt are those that r would get then. Another task's earmark must not count on them.
func (p *placer) devicesAt(n *node, r request, then time.Time) []string {
	r.who.BestEffort = false
	devices, _ := n.matchWithout(p.goneBy(n, then), r) // startOn has found that it fits
	return devices
}

func (p *placer) goneBy(n *node, then time.Time) func(api.Holder) bool {
	return func(h api.Holder) bool { return n.isOurs(h) && p.endsBy(h.Task, then) }
}

func (p *placer) endsBy(task string, then time.Time) bool {
	end, known := p.deadlines[task]
	return known && !end.After(then)
}

// backfill looks for room that is kept for tasks which cannot start before r has ended.
// Where that room is free but not on offer, the obstacles that it returns say so.
func (p *placer) backfill(r request, obstacles []obstacle) (choice, []obstacle) {
	if r.Spec.TimeLimit == 0 || r.Spec.Slurm != nil {
		return choice{}, obstacles
	}
	end := time.Now().Add(time.Duration(r.Spec.TimeLimit) + backfillMargin)
	for _, kept := range p.kept {
		if kept.neededAt.Before(end) {
			continue
		}
		if kept.bare == nil {
			kept.bare = &node{agent: kept.node.agent}
		}
		alone := newRankings([]*node{kept.bare})
		if c := alone.best(alone.findOrAdd(r), r); c.node != nil {
			c.node = kept.node
			return c, nil
		}
		if o := kept.bare.obstacle(r); o.distance == declined {
			o.node = kept.node
			obstacles = append(slices.Clip(obstacles), o)
		}
	}
	return choice{}, obstacles
}
