package link

import (
	"context"
	"slices"
	"sync"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/mesos"
)

// Outbox holds what the agent has not acknowledged.
type Outbox struct {
	wake chan struct{}

	mu      sync.Mutex
	updates []*update
	// tasks have had no update acknowledged yet.
	tasks []mesos.TaskInfo
}

type update struct {
	status mesos.TaskStatus
	// sent is true once the current subscription has been given it.
	sent bool
	done chan struct{}
}

func newOutbox() *Outbox { return &Outbox{wake: make(chan struct{}, 1)} }

// Send queues a status and returns at once. The channel is closed when the
// agent has acknowledged it, or has refused it for good.
func (o *Outbox) Send(status mesos.TaskStatus) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	u := &update{status: status, done: make(chan struct{})}
	o.updates = append(o.updates, u)
	wake.Signal(o.wake)
	return u.done
}

// Oldest returns the channel of the oldest update still here, or nil.
func (o *Outbox) Oldest() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.updates) == 0 {
		return nil
	}
	return o.updates[0].done
}

// launched keeps only the required fields. The agent reads just the id, and a
// task's data may be huge.
func (o *Outbox) launched(tasks []mesos.TaskInfo) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, t := range tasks {
		o.tasks = append(o.tasks, mesos.TaskInfo{Name: t.Name, TaskID: t.TaskID, AgentID: t.AgentID})
	}
}

// resubscription hands everything over to a new subscription.
func (o *Outbox) resubscription() mesos.Subscribe {
	o.mu.Lock()
	defer o.mu.Unlock()
	missed := mesos.Subscribe{UnacknowledgedTasks: slices.Clone(o.tasks)}
	for _, u := range o.updates {
		u.sent = true
		missed.UnacknowledgedUpdates = append(missed.UnacknowledgedUpdates, mesos.Update{Status: forOldAgents(u.status)})
	}
	return missed
}

// next waits for the oldest update that has not been sent, until ctx ends.
func (o *Outbox) next(ctx context.Context) (mesos.TaskStatus, bool) {
	for ctx.Err() == nil {
		o.mu.Lock()
		if i := slices.IndexFunc(o.updates, func(u *update) bool { return !u.sent }); i >= 0 {
			defer o.mu.Unlock()
			o.updates[i].sent = true
			return o.updates[i].status, true
		}
		o.mu.Unlock()
		select {
		case <-o.wake:
		case <-ctx.Done():
		}
	}
	return mesos.TaskStatus{}, false
}

// remove forgets an update, and with it its task.
func (o *Outbox) remove(uuid []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.IndexFunc(o.updates, func(u *update) bool { return slices.Equal(u.status.UUID, uuid) })
	if i < 0 {
		return
	}
	u := o.updates[i]
	o.updates = slices.Delete(o.updates, i, i+1)
	o.tasks = slices.DeleteFunc(o.tasks, func(t mesos.TaskInfo) bool { return t.TaskID == u.status.TaskID })
	close(u.done)
}
