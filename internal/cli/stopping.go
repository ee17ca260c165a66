package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// echoTime is how soon a second signal is taken for the first again. Both
	// timeout and a terminal that closes send theirs twice.
	echoTime = 500 * time.Millisecond
	// stopPatience is how long "hotbay run" waits for its job after a signal.
	stopPatience = 15 * time.Second
)

// stopping follows the signals that tell "hotbay run" to stop.
type stopping struct {
	// asked is closed at the first, and impatient at the second or after a while.
	asked, impatient chan struct{}
	first            syscall.Signal
}

func watchSignals() *stopping {
	s := &stopping{asked: make(chan struct{}), impatient: make(chan struct{})}
	received := make(chan os.Signal, 1)
	signal.Notify(received, stopSignals()...)
	go func() {
		s.first, _ = (<-received).(syscall.Signal)
		close(s.asked)
		defer close(s.impatient)
		for since, timeUp := time.Now(), time.After(stopPatience); ; {
			select {
			case <-timeUp:
				return
			case <-received:
				if time.Since(since) > echoTime {
					return
				}
			}
		}
	}()
	return s
}

// signal is the first, or 0.
func (s *stopping) signal() syscall.Signal {
	select {
	case <-s.asked:
		return s.first
	default:
		return 0
	}
}

// unlessImpatient leaves the work behind, and says what that leaves in doubt.
func unlessImpatient(s *stopping, doubt string, work func() (jobs.Job, error)) (jobs.Job, error) {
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
	case <-s.impatient:
		return jobs.Job{}, fmt.Errorf("%s: see hotbay jobs", doubt)
	}
}
