package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/devicemgr"
)

// Allocator gets the devices for the tasks of one launch: for all of them, or for none.
// It makes one try. After an error whose [Result] is [Dropped], the runner tries again
// for as long as the launch may wait.
type Allocator interface {
	Allocate(context.Context, Request) ([]Allocation, error)
}

// Request is one try for a launch.
type Request struct {
	Tasks []*Task
	// Wants has one for each task. They are copies, which an allocator may change
	// before it passes them on.
	Wants []devicemgr.Want
	// Retry is false at the first try.
	Retry bool
}

// Allocation is what one task has got.
type Allocation struct {
	*devicemgr.Claim
	// Check, if set, vets each device before it is granted. An error ends the task.
	Check func(devicemgr.Grant) error
	// Deadline, if set, is when the allocator will end the task. The task is told, unless
	// its own time limit comes first.
	Deadline time.Time
	// Released, if set, is called after the claim's release.
	Released func()
}

func (a Allocation) release() error {
	if a.Released != nil {
		defer a.Released()
	}
	return a.Release()
}

// Pending is an error with which an allocator says how the runner should wait.
type Pending struct {
	Err error
	// Wait, at the first try, has the launch wait this long even if its spec would not.
	Wait time.Duration
	// GiveUp, at the first try, is called if the launch never gets its devices.
	GiveUp func()
	// Poll, if set, is the pause before the next try. Otherwise that follows the next
	// change to the host's devices.
	Poll time.Duration
}

func (p Pending) Error() string { return p.Err.Error() }
func (p Pending) Unwrap() error { return p.Err }

// Registry is the plain allocator.
type Registry struct{ *devicemgr.Registry }

// Allocate implements [Allocator].
func (r Registry) Allocate(ctx context.Context, request Request) ([]Allocation, error) {
	claims, err := r.Claim(ctx, request.Wants...)
	allocations := make([]Allocation, len(claims))
	for i, claim := range claims {
		allocations[i].Claim = claim
	}
	return allocations, err
}

func newRequest(tasks []*Task, retry bool) Request {
	request := Request{Tasks: tasks, Retry: retry}
	for _, t := range tasks {
		request.Wants = append(request.Wants, t.Want)
	}
	return request
}

func mayPass(err error) bool { return err != nil && ResultOf(err).State == Dropped }

// awaitDiscovery waits for a slow plug-in's first answer. Later launches go ahead meanwhile.
func (r *Runner) awaitDiscovery(tasks []*Task, turn *turn) {
	r.Registry.AwaitAnswers(tasks[0].Stopping, newRequest(tasks, false).Wants, func(plugin string) {
		turn.end()
		tasks[0].Notify(Update{State: Starting, Message: "waiting for the first answer of " + plugin})
	})
}

// awaitDevices tries again until the launch has its devices, is stopped, or has waited
// for as long as it may. err is why the first try failed.
func (r *Runner) awaitDevices(ctx context.Context, tasks []*Task, err error) (allocations []Allocation, _ error) {
	first, _ := errors.AsType[Pending](err)
	wait := max(first.Wait, tasks[0].Wait)
	if wait <= 0 {
		return nil, err
	}
	defer func() {
		if allocations == nil && first.GiveUp != nil {
			first.GiveUp()
		}
	}()
	tasks[0].Notify(Update{State: Starting, Message: "waiting: " + err.Error()})
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	for {
		_, changed := r.Registry.Snapshot()
		allocations, err := r.Allocator.Allocate(ctx, newRequest(tasks, true))
		if err == nil {
			return allocations, nil
		} else if !mayPass(err) {
			return nil, err
		}
		var poll <-chan time.Time
		if pending, _ := errors.AsType[Pending](err); pending.Poll > 0 {
			changed = nil
			poll = time.After(pending.Poll)
		}
		select {
		case <-changed:
		case <-poll:
		case <-tasks[0].Stopping.Done():
			return nil, tasks[0].Result()
		case <-timeout.C:
			result := ResultOf(err)
			result.Message = fmt.Sprintf("waited for %s: %s", wait.Round(time.Millisecond), result.Message)
			return nil, result
		}
	}
}
