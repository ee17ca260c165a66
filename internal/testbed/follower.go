package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
)

// Cluster is where tasks run: a fake agent, or a real Mesos.
type Cluster interface {
	Launch(mesos.TaskInfo) error
	Kill(task string, policy *mesos.KillPolicy) error
	Events(context.Context) iter.Seq[agent.Event]
	// Sandbox is the executor's.
	Sandbox() string
}

// Heard is all that a scheduler has heard.
type Heard struct {
	// Statuses are by task, in order and without repeats.
	Statuses map[string][]mesos.TaskStatus
	// Reports are as they came, and Capacity is their sum.
	Reports  []api.Report
	Capacity api.Report
	Failures []agent.Failure
}

// Last is a task's latest status.
func (h *Heard) Last(task string) mesos.TaskStatus {
	if all := h.Statuses[task]; len(all) > 0 {
		return all[len(all)-1]
	}
	return mesos.TaskStatus{}
}

// Device is a device of the capacity. Its state is "" if it is not there.
func (h *Heard) Device(id string) api.Device {
	if i := slices.IndexFunc(h.Capacity.Devices, func(d api.Device) bool { return d.ID == id }); i >= 0 {
		return h.Capacity.Devices[i]
	}
	return api.Device{}
}

// add returns an error for an event that no executor should cause.
func (h *Heard) add(event agent.Event) error {
	if event.Failure != nil {
		h.Failures = append(h.Failures, *event.Failure)
	}
	if event.Update == nil {
		return nil
	}
	status, task := *event.Update, event.Update.TaskID.Value
	if status.UUID != nil && slices.ContainsFunc(h.Statuses[task], func(s mesos.TaskStatus) bool { return bytes.Equal(s.UUID, status.UUID) }) {
		return nil
	}
	h.Statuses[task] = append(h.Statuses[task], status)
	if status.Data == nil {
		return nil
	}
	report, err := api.ParseReport(status.Data)
	if err == nil {
		h.Reports = append(h.Reports, report)
		h.Capacity, err = h.Capacity.Apply(report)
	}
	return err
}

// Follower listens to a cluster as a scheduler would.
type Follower struct {
	done chan struct{}

	mu    sync.Mutex
	heard Heard
	err   error
	news  chan struct{}
}

// Follow listens until the events end. show, which may be nil, is given each
// event before anyone who waits for it goes on.
func Follow(events iter.Seq[agent.Event], show func(agent.Event)) *Follower {
	f := &Follower{done: make(chan struct{}), heard: Heard{Statuses: map[string][]mesos.TaskStatus{}}, news: make(chan struct{})}
	go func() {
		defer close(f.done)
		for event := range events {
			if show != nil {
				show(event)
			}
			f.mu.Lock()
			f.err = errors.Join(f.err, f.heard.add(event))
			close(f.news)
			f.news = make(chan struct{})
			f.mu.Unlock()
		}
	}()
	return f
}

// Done is closed when the events have ended and all have been shown.
func (f *Follower) Done() <-chan struct{} { return f.done }

// Await waits until what has been heard satisfies ready, which must not keep it.
func (f *Follower) Await(ctx context.Context, ready func(*Heard) bool) error {
	for over := false; ; {
		f.mu.Lock()
		ok, err, news := ready(&f.heard), f.err, f.news
		f.mu.Unlock()
		if ok || err != nil {
			return err
		} else if over {
			return errors.New("the events have ended")
		}
		select {
		case <-news:
		case <-f.done:
			over = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Forget drops what was heard of a task that has ended, so that its id can be
// used again.
func (f *Follower) Forget(task string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.heard.Last(task).State.Terminal() {
		delete(f.heard.Statuses, task)
	}
}

// AwaitTask waits for a task's first status in that state. It is an error if
// the task ends in another.
func (f *Follower) AwaitTask(ctx context.Context, task string, state mesos.TaskState) (status mesos.TaskStatus, err error) {
	err = f.Await(ctx, func(h *Heard) bool {
		status = h.Last(task)
		if i := slices.IndexFunc(h.Statuses[task], func(s mesos.TaskStatus) bool { return s.State == state }); i >= 0 {
			status = h.Statuses[task][i]
		}
		return status.State == state || status.State.Terminal()
	})
	if err != nil {
		return status, fmt.Errorf("wait for %s of task %s: %w", state, task, err)
	} else if status.State != state {
		return status, fmt.Errorf("task %s did not reach %s, but %s: %s", task, state, status.State, status.Message)
	}
	return status, nil
}

// AwaitDevice waits until the capacity shows a device in that state, or with ""
// until it does not show it.
func (f *Follower) AwaitDevice(ctx context.Context, id string, state api.State) (device api.Device, err error) {
	err = f.Await(ctx, func(h *Heard) bool {
		device = h.Device(id)
		return h.Capacity.Full && device.State == state
	})
	if err != nil {
		return device, fmt.Errorf("wait for device %s to be %q, not %q (%s): %w", id, state, device.State, device.Reason, err)
	}
	return device, nil
}
