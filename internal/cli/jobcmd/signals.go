package jobcmd

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// echoTime is how soon a second signal is taken for the first again. Both
	// timeout and a terminal that closes send theirs twice.
	echoTime = 500 * time.Millisecond
	// stopTimeout is how long "hotbay run" waits for its job after a signal.
	stopTimeout = 15 * time.Second
)

// signals follows the signals that tell "hotbay run" to stop.
type signals struct {
	// asked is closed at the first, repeated at the second, and aborted at that or after a while.
	asked, repeated, aborted chan struct{}
	first                    syscall.Signal
}

func watchSignals() *signals { return watchSignalsWith(0) }

// watchSignalsWith waits longer for a job that has that grace.
func watchSignalsWith(grace time.Duration) *signals {
	s := &signals{asked: make(chan struct{}), repeated: make(chan struct{}), aborted: make(chan struct{})}
	received := make(chan os.Signal, 1)
	signal.Notify(received, cmdutil.StopSignals()...)
	go func() {
		s.first, _ = (<-received).(syscall.Signal)
		close(s.asked)
		abort := sync.OnceFunc(func() { close(s.aborted) })
		time.AfterFunc(stopTimeout+grace, abort)
		for since := time.Now(); time.Since(since) <= echoTime; {
			<-received
		}
		close(s.repeated)
		abort()
	}()
	return s
}

// untilNext returns a context that the next signal ends.
func (s *signals) untilNext(ctx context.Context) (context.Context, context.CancelFunc) {
	next := s.asked
	if s.signal() != 0 {
		next = s.repeated
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-next:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// signal is the first, or 0.
func (s *signals) signal() syscall.Signal {
	select {
	case <-s.asked:
		return s.first
	default:
		return 0
	}
}

// runUntilAborted stops waiting for the work at an abort. Its error then names the risk.
func runUntilAborted(s *signals, risk string, work func() (jobs.Job, error)) (jobs.Job, error) {
	var job jobs.Job
	done := make(chan error, 1)
	go func() {
		var err error
		job, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return job, err
	case <-s.aborted:
		return jobs.Job{}, fmt.Errorf("%s: see hotbay jobs", risk)
	}
}
