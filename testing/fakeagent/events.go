package fakeagent

import (
	"context"
	"iter"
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

// Events yields every event since the agent started, and then waits for more
// until ctx ends or the agent is closed. Each call starts from the beginning.
func (a *Agent) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for seen := 0; ; {
			a.mu.Lock()
			events, news, over := a.events[seen:], a.news, a.phase == closed
			a.mu.Unlock()
			for _, event := range events {
				if seen++; !yield(event) {
					return
				}
			}
			if over {
				return
			}
			select {
			case <-news:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (a *Agent) emit(event Event) {
	a.events = append(a.events, event)
	a.announce()
}

// decide sends a status of Mesos' own.
func (a *Agent) decide(task mesos.ID, source mesos.Source, state mesos.TaskState, reason mesos.Reason, message string) {
	status := mesos.TaskStatus{
		TaskID: task, AgentID: a.id, State: state, Source: source, Reason: reason, Message: message,
		Timestamp: float64(time.Now().UnixMicro()) / 1e6,
	}
	if source == mesos.SourceAgent {
		status.ExecutorID, status.UUID = mesos.ID{Value: a.opts.ExecutorID}, mesos.NewUUID()
		a.executor.tasks[task] = state
	}
	a.emit(Event{Update: &status})
}
