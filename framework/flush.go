package framework

import (
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// refusal is how long Mesos keeps what was declined to itself. The fleet
	// revives as soon as it has a use for it.
	refusal = 30 * time.Second
	// linger is how long an idle fleet takes offers: a few of the master's
	// allocation intervals, so that it meets every agent.
	linger = 5 * time.Second
	// surveyEvery is how often an idle fleet looks for new agents.
	surveyEvery = time.Minute
	// reviveCost spaces revivals out, for each agent that they make offer again.
	reviveCost = 5 * time.Millisecond
	// forgetAfter is for an agent that has no capacity task and is not offered.
	forgetAfter = 10 * time.Minute
)

// demand decides when to revive and to suppress offers.
type demand struct {
	// revive is true if something that was declined is wanted after all.
	revive bool
	// waiting is true if a task could not be placed in this round.
	waiting bool

	suppressed      bool
	revived, wanted time.Time
}

func (d *demand) next(agents int) scheduler.CallType {
	now := time.Now()
	if d.waiting {
		d.wanted = now
	}
	d.revive = d.revive || d.suppressed && (d.waiting || now.Sub(d.wanted) >= surveyEvery)
	switch d.waiting = false; {
	case d.revive && now.Sub(d.revived) >= time.Duration(agents)*reviveCost:
		*d = demand{revived: now, wanted: now}
		return scheduler.CallRevive
	case !d.revive && !d.suppressed && now.Sub(d.wanted) >= linger:
		d.suppressed = true
		return scheduler.CallSuppress
	default:
		return ""
	}
}

// Flush ends a round, and returns the calls to make, in order. If one fails,
// drop the rest and call [Fleet.Disconnected]. Have a round after each batch of
// events, and at least once a second.
func (f *Fleet) Flush() []scheduler.Call {
	if f.down != nil {
		return nil
	}
	f.forgetRankings()
	calls := f.answers
	f.answers, f.earmarks = nil, 0
	for _, a := range f.agents {
		for _, o := range a.offers {
			calls = append(calls, o.answer())
		}
		calls = append(calls, f.tend(a)...)
		calls = append(calls, f.probe(a)...)
		if a.offers = nil; len(a.earmarked) > 0 {
			a.devices = nil
			clear(a.earmarked)
			a.reclaimed = room{}
		}
		if a.capacity == nil && time.Since(a.seen) > forgetAfter {
			f.lose(a.id)
		}
	}
	calls = slices.Concat(calls, f.pressReclaims(), f.chase())

	if kind := f.demand.next(len(f.agents)); kind != "" {
		calls = append(calls, scheduler.Call{Type: kind})
		for _, a := range f.agents {
			if kind == scheduler.CallRevive {
				clear(a.spare)
			}
		}
	}
	for i := range calls {
		calls[i].FrameworkID = f.config.ID
	}
	return calls
}
