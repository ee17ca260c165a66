package executor

import (
	"context"
	"sync"
	"time"
)

// stopper collects the requests to stop one task. The first ending counts, and
// so does the earliest deadline.
type stopper struct {
	// stopping ends at the first request, with the ending as its cause.
	stopping context.Context
	ask      context.CancelCauseFunc
	// overdue ends when the time for a graceful exit is up.
	overdue context.Context
	expire  context.CancelFunc

	mu       sync.Mutex
	deadline time.Time
}

func newStopper() *stopper {
	s := new(stopper)
	s.stopping, s.ask = context.WithCancelCause(context.Background())
	s.overdue, s.expire = context.WithCancel(context.Background())
	return s
}

func (s *stopper) stop(why ending, grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if deadline := time.Now().Add(grace); s.deadline.IsZero() || deadline.Before(s.deadline) {
		s.deadline = deadline
		timer := time.AfterFunc(grace, s.expire)
		context.AfterFunc(s.overdue, func() { timer.Stop() })
	}
	s.ask(why)
}

// settle is stop with no grace. It returns the ending that counts.
func (s *stopper) settle(why ending) ending {
	s.stop(why, 0)
	return s.verdict()
}

// verdict is the ending that counts, once the task is stopping.
func (s *stopper) verdict() ending { return endingOf(context.Cause(s.stopping)) }
