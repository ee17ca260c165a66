package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// stopper collects the requests to stop one task. The first result counts, and so
// does the earliest deadline.
type stopper struct {
	// Stopping ends at the first request, with its result as the cause.
	Stopping context.Context
	request  context.CancelCauseFunc
	// overdue ends when the grace period is over.
	overdue context.Context
	expire  context.CancelFunc
	// interrupted is true if SIGINT is to take the place of SIGTERM.
	interrupted atomic.Bool

	mu       sync.Mutex
	deadline time.Time
}

func newStopper() *stopper {
	s := new(stopper)
	s.Stopping, s.request = context.WithCancelCause(context.Background())
	s.overdue, s.expire = context.WithCancel(context.Background())
	return s
}

// Stop asks the task to end, and has it killed if it is still there after grace.
func (s *stopper) Stop(why Result, grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if deadline := time.Now().Add(grace); s.deadline.IsZero() || deadline.Before(s.deadline) {
		s.deadline = deadline
		timer := time.AfterFunc(grace, s.expire)
		context.AfterFunc(s.overdue, func() { timer.Stop() })
	}
	s.request(why)
}

// Abort is Stop with no grace, for any error. It returns the result that counts.
func (s *stopper) Abort(why error) Result {
	s.Stop(ResultOf(why), 0)
	return s.Result()
}

// Result is that of the first request. The task must be stopping.
func (s *stopper) Result() Result { return ResultOf(context.Cause(s.Stopping)) }

// Interrupt has a later Stop send SIGINT in place of SIGTERM.
func (s *stopper) Interrupt() { s.interrupted.Store(true) }

func (s *stopper) signal() syscall.Signal {
	if s.interrupted.Load() {
		return syscall.SIGINT
	}
	return syscall.SIGTERM
}
