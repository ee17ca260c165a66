package master

import (
	"sync"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// stream is what one subscription has yet to be sent. It is safe for concurrent use.
type stream struct {
	id   string
	news chan struct{}

	mu     sync.Mutex
	queue  []scheduler.Event
	closed bool
}

// send does nothing on a nil stream, which is that of a framework with no scheduler.
func (s *stream) send(event scheduler.Event) {
	if s != nil {
		s.change(func() { s.queue = append(s.queue, event) })
	}
}

func (s *stream) close() { s.change(func() { s.closed = true }) }

func (s *stream) fail(message string) {
	s.send(scheduler.Event{Type: scheduler.EventError, Error: scheduler.MasterError{Message: message}})
	s.close()
}

// change applies a change under the lock, and wakes the reader.
func (s *stream) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	wake.Signal(s.news)
}

func (s *stream) drain() (events []scheduler.Event, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	events, s.queue = s.queue, nil
	return events, s.closed
}
