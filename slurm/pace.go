package slurm

import (
	"math/rand/v2"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/load"
)

// This file says when the poller asks, and for how much. A compute node that no task
// wants asks for little, and seldom: it is the fence that keeps devices safe.

const (
	// minPollGap bounds the load on the controller, however often a poll is requested.
	minPollGap = 50 * time.Millisecond
	maxPollGap = 30 * time.Second
	// An Epilog requests a poll while its job is still completing. So for fastPollFor
	// after a request, a node with such a job is polled every fastPollGap.
	fastPollGap, fastPollFor = 200 * time.Millisecond, 5 * time.Second
	// maxQuietGap is the longest time between polls while nothing is wanted.
	maxQuietGap = 15 * time.Second
	// queueWantedFor is how long the whole queue is read after a launch has needed it.
	queueWantedFor = 30 * time.Second
	// closedWatchedFor is how long that goes on, at the quiet pace, while the queue keeps
	// tasks off. Until then, the framework need not launch again to find out.
	closedWatchedFor = time.Hour
)

// due is when the poll after last should begin.
func (p *poller) due(last pollResult) time.Time {
	requested := p.lastRequest()
	switch {
	case last.Ended.Round(0).After(time.Now()): // the clock was set back, so other processes ignore it
		return time.Time{}
	case requested.After(last.Began), last.Failure == "" && !last.Snapshot.HasQueue() && p.wantsQueue():
		return last.Ended.Add(minPollGap)
	case last.Failure == "" && last.Snapshot.Node.Completing() && time.Since(requested) < fastPollFor && p.opts.Interval > fastPollGap:
		return last.Ended.Add(fastPollGap)
	default:
		return last.Next
	}
}

// lastRequest is when this process or a hook last wanted a poll at once.
func (p *poller) lastRequest() time.Time {
	p.mu.Lock()
	requested := p.requested
	p.mu.Unlock()
	now := time.Now()
	if other := p.cache.refreshRequested(); other.Before(now) && now.Sub(other) < now.Sub(requested) {
		return monotonic(other, now)
	}
	return requested
}

// wantsQueue reports whether this process needs the whole queue.
func (p *poller) wantsQueue() bool { return !p.opts.relaxed || isRecent(p.queueWanted(pollResult{})) }

// queueWanted is when this process, or any before last, had such a need.
func (p *poller) queueWanted(last pollResult) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last.QueueWanted.After(p.queueRequested) && last.QueueWanted.Before(last.Ended) {
		return last.QueueWanted
	}
	return p.queueRequested
}

func isRecent(wanted time.Time) bool { return time.Since(wanted).Abs() < queueWantedFor }

// depth is that of the poll after last.
func (p *poller) depth(last pollResult) load.Depth {
	switch {
	case last.Snapshot.Node.Name == "" || p.wantsQueue() || isRecent(last.QueueWanted):
		return load.WholeQueue
	case len(last.Snapshot.Waiting) > 0 && (p.opts.Policy == Yield || p.opts.Policy == HoldBack) && time.Since(last.QueueWanted).Abs() < closedWatchedFor:
		return load.WholeQueue
	case p.hasBorrowers() || p.lastRequest().After(last.Began):
		return load.NodeJobs
	default:
		return load.NodeRecord
	}
}

// quiet reports whether no task on the host runs, or has lately tried to.
func (p *poller) quiet(result pollResult) bool {
	return p.opts.relaxed && !isRecent(result.QueueWanted) && !result.Snapshot.HasPlaceholders() && !p.hasBorrowers()
}

func (p *poller) hasBorrowers() bool {
	return p.opts.Lend && (p.opts.HasBorrowers == nil || p.opts.HasBorrowers())
}

// pause is the time from a poll to the next. It doubles with each failure in a row, and with each quiet poll.
func (p *poller) pause(result pollResult) time.Duration {
	gap := p.opts.Interval
	if result.Failures > 0 {
		gap = max(gap, min(gap<<min(result.Failures-1, 4), maxPollGap))
	} else if result.Quiet > 0 {
		gap = min(gap<<min(result.Quiet, 4), maxQuietGap)
	}
	// The jitter only shortens, so that a change is seen within one interval.
	return gap - rand.N(gap/5+1)
}
