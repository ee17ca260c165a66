package agent

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/mesos"
)

// Event is what a scheduler would hear. One field is set.
type Event struct {
	// Update may repeat after a restart, with the same UUID.
	Update  *mesos.TaskStatus `json:"update,omitzero"`
	Message *mesos.Message    `json:"message,omitzero"`
	// Failure comes whenever the executor exits, even with status 0.
	Failure *Failure `json:"failure,omitzero"`
	// Operation repeats until [Agent.AcknowledgeOperation].
	Operation *OperationUpdate `json:"operation,omitzero"`
}

// Failure is the exit of an executor.
type Failure struct {
	Status syscall.WaitStatus `json:"status"`
}

// ownUpdate is a status that the agent or the master has made.
func ownUpdate(opts *Options, task mesos.ID, source mesos.Source, state mesos.TaskState, reason mesos.Reason, message string) Event {
	status := mesos.TaskStatus{
		TaskID: task, AgentID: opts.Info.ID, State: state, Source: source, Reason: reason, Message: message,
		Timestamp: float64(time.Now().UnixMicro()) / 1e6,
	}
	if source == mesos.SourceAgent {
		status.ExecutorID.Value = opts.ExecutorID
		status.UUID = mesos.NewUUID()
	}
	return Event{Update: &status}
}

// eventLog has every event since the agent started, or since they were last taken.
type eventLog struct {
	mu      sync.Mutex
	events  []Event
	closed  bool
	changed signal
}

func (l *eventLog) add(event Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, event)
	l.changed.notify()
}

func (l *eventLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.changed.notify()
}

func (l *eventLog) follow(ctx context.Context, take bool, yield func(Event) bool) {
	for seen := 0; ; {
		l.mu.Lock()
		events, changed, closed := l.events[seen:], l.changed.next(), l.closed
		if take {
			l.events = nil
		}
		seen = len(l.events)
		l.mu.Unlock()
		for _, event := range events {
			if !yield(event) {
				return
			}
		}
		if closed {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// signal wakes all who wait for a change. Its owner's lock guards it.
type signal struct{ waiting chan struct{} }

// next returns a channel that the next notify closes.
func (s *signal) next() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) notify() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
