package provider

import (
	"slices"
	"time"
)

const (
	// settleTime merges the changes that come together, as a hub's cards do.
	settleTime = 50 * time.Millisecond
	// longestPause is in intervals.
	longestPause = 4
)

// throttle spaces changes out. Each one rescinds the offers that are out, so a
// framework needs time between two to be offered the agent again, and to answer.
// The first after a quiet spell goes at once, and the pause doubles for as long
// as they keep coming.
type throttle struct {
	// noticed is since when a change has been waiting, or zero.
	noticed time.Time
	// sent and operated are the latest change and operation.
	sent, operated time.Time
	pause          time.Duration
}

// due is when a change may be sent. One that crosses an operation can crash Mesos,
// so it also waits for a pause in those, though not for ever.
func (t *throttle) due(now time.Time, interval time.Duration) time.Time {
	if t.noticed.IsZero() {
		t.noticed = now
	}
	lull := slices.MinFunc([]time.Time{t.operated.Add(interval), t.noticed.Add(longestPause * interval)}, time.Time.Compare)
	return slices.MaxFunc([]time.Time{t.noticed.Add(settleTime), t.sent.Add(t.pause), lull}, time.Time.Compare)
}

// cancel notes that there is no change to send.
func (t *throttle) cancel() { t.noticed = time.Time{} }

func (t *throttle) send(now time.Time, interval time.Duration) {
	if now.Sub(t.sent) >= 2*t.pause {
		t.pause = 0
	}
	t.pause = min(max(2*t.pause, interval), longestPause*interval)
	t.noticed, t.sent = time.Time{}, now
}

// backOff says when to try something again, with pauses that double.
type backOff struct {
	first, last, pause time.Duration
	// at is zero until it has been started.
	at time.Time
}

// due starts the pauses if they have not been, and moves on to the next if one is over.
func (b *backOff) due(now time.Time) bool {
	over := !b.at.IsZero() && !now.Before(b.at)
	if over || b.at.IsZero() {
		b.pause = min(max(2*b.pause, b.first), b.last)
		b.at = now.Add(b.pause)
	}
	return over
}

func (b *backOff) reset() { b.pause, b.at = 0, time.Time{} }
