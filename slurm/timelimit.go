package slurm

import (
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/load"
)

const (
	// expiryMargin is how long before its placeholder's time limit a task is killed.
	expiryMargin = 10 * time.Second
	// startAllowance is for what comes between the grant and the start of the command.
	startAllowance = 45 * time.Second

	// These two stand among the time limits that a placeholder may ask for.
	unlimited     time.Duration = 1<<63 - 1
	slurmsDefault time.Duration = 0
)

// fullTime is what a placeholder needs for a task with a time limit.
func (n Need) fullTime() time.Duration {
	const longest = 100 * 365 * 24 * time.Hour // so that the sum cannot overflow
	return min(n.Time, longest) + min(n.Grace, longest) + startAllowance + expiryMargin
}

// timesFor lists the time limits to ask for, the best first.
func timesFor(need Need, s load.Snapshot, configured time.Duration) ([]time.Duration, error) {
	most := unlimited
	if s.Fence.MaxTime > 0 {
		most = s.Fence.MaxTime
	}
	if need.Time > most {
		return []time.Duration{need.fullTime()}, nil // only a QOS can allow that
	} else if need.Time > 0 {
		return []time.Duration{min(need.fullTime(), most)}, nil
	}
	if configured > 0 {
		most = min(most, configured)
	}
	// A reservation of some cores may leave room beside it. One of the whole node does not.
	safe := most
	for _, r := range s.Planned {
		left := (time.Until(time.Unix(r.Starts, 0)) - deferredWait).Truncate(time.Minute)
		if r.CPUs >= s.Node.CPUs {
			if left < time.Minute {
				return nil, busy("its reservation %s is about to start", r.Name)
			}
			most = min(most, left)
		}
		safe = min(safe, max(left, time.Minute))
	}
	return slices.Compact([]time.Duration{most, safe}), nil
}

// timeOption is the value of --time, or "".
func timeOption(limit time.Duration) string {
	switch limit {
	case unlimited:
		return "UNLIMITED"
	case slurmsDefault:
		return ""
	default:
		return minutes(limit)
	}
}

// expiry ends the holds on a placeholder before Slurm ends that. The holdTable's lock guards it.
type expiry struct {
	// ends is the time limit in Unix seconds, or 0. kill is when the tasks must be gone.
	ends      int64
	kill      time.Time
	preempted bool
	timers    []*time.Timer
}

// follow takes note of the placeholder's time limit, which preemption or an operator may move.
func (p *placeholder) follow(ends int64, preempted bool) {
	if ends == p.ends && preempted == p.preempted {
		return
	}
	p.cutShort = p.cutShort && (p.ends == 0 || ends >= p.ends)
	p.ends, p.preempted, p.kill = ends, preempted, time.Time{}
	if ends != 0 {
		// A short GraceTime must leave the tasks some of it.
		end := time.Unix(ends, 0)
		p.kill = end.Add(-min(expiryMargin, max(time.Until(end), 0)/3))
	}
	p.setTimers()
}

// setTimers must follow each change to the time limit or to the holds.
func (p *placeholder) setTimers() {
	for _, timer := range p.timers {
		timer.Stop()
	}
	p.timers = nil
	why := fmt.Errorf("the task's placeholder, job %d, is about to reach its time limit in Slurm", p.ID)
	if p.preempted {
		why = fmt.Errorf("the task's placeholder, job %d, has been preempted in Slurm", p.ID)
		for _, h := range p.holds {
			h.notice.give(why)
		}
	} else if p.cutShort {
		why = fmt.Errorf("%w, but for the seconds that Slurm's MaxTime takes off it", ErrTimeUp)
	}
	if p.kill.IsZero() || len(p.holds) == 0 {
		return
	}
	for _, h := range p.holds {
		wait := time.Until(p.kill) - min(h.grace, p.kill.Sub(p.granted)/2)
		p.timers = append(p.timers, time.AfterFunc(wait, func() { h.notice.give(why) }))
	}
	p.timers = append(p.timers, time.AfterFunc(time.Until(p.kill), func() { p.lose(why) }))
}

// hasTimeFor reports whether a task may join the placeholder. One with no time limit
// may if the placeholder got all that Slurm allows, and most of that lies ahead.
func (p *placeholder) hasTimeFor(h *Hold) bool {
	left := time.Until(p.kill)
	switch {
	case p.preempted || p.cutShort:
		return false
	case p.kill.IsZero():
		return true
	case h.time > 0:
		return left-h.grace-expiryMargin > h.time
	default:
		return p.openEnded && left > time.Since(p.granted)
	}
}
