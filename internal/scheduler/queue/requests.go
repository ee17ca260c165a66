package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// One user's jobs that have not ended are limited by whichever comes first.
const (
	maxQueued     = 50_000
	maxQueuedSize = 32 << 20
)

// The errors of a request that the queue refuses. Each is a message for the user.
type (
	// NotFoundError means that there is no such job or attempt.
	NotFoundError struct{ error }
	// NotOwnerError means that the job is another user's.
	NotOwnerError struct{ error }
	// StateError means that the job, as it is now, does not allow that.
	StateError struct{ error }
	// InvalidError means that the request names a job that is of no use for it.
	InvalidError struct{ error }
	// LimitError means that the user has too many jobs.
	LimitError struct{ error }
)

// Submit returns once the job is on disk, and has the fleet start a round. size is that
// of the request, in bytes. If the user has a job with the request's key, that is the job.
func (q *Queue) Submit(request jobs.Request, size int) (jobs.ID, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j := q.table.keys[userKey{request.User, request.Key}]; j != nil {
		return j.ID, nil
	}
	if own := q.table.users[request.User]; len(own.list) >= maxQueued || own.size+size > maxQueuedSize {
		return 0, LimitError{fmt.Errorf(
			"%s has %d jobs that have not ended; the limit is %d, or %d MiB of requests", request.User, len(own.list), maxQueued, maxQueuedSize>>20)}
	}
	if err := q.table.history.checkRoom(request.User); err != nil {
		return 0, LimitError{err}
	}
	if err := q.table.store.CheckRoom(); err != nil {
		return 0, fmt.Errorf("the job was not accepted: %w", err)
	}
	for _, dependency := range request.After {
		if _, err := q.find(dependency.Job, "", true); err != nil {
			return 0, InvalidError{fmt.Errorf("after: %s", err.Error())}
		}
	}

	j := &job{Record: store.Record{Job: jobs.Job{Request: request, State: jobs.Waiting, Submitted: time.Now()}, Size: size, Awaits: request.After}}
	if request.Array != nil {
		j.Progress = jobs.Progress{Total: request.Array.Size(), Waiting: request.Array.Size()}
	}
	if err := q.table.add(j); err != nil {
		return 0, fmt.Errorf("the job was not accepted: %w", err)
	}
	q.lifecycle.fleet.Wake()
	q.opts.Log.Info("a job is queued", "job", j.ID, "user", j.User, "project", j.Project)
	return j.ID, nil
}

// find returns a job of that user, or with anyUser of anyone. It needs the lock.
func (q *Queue) find(id jobs.ID, user string, anyUser bool) (*job, error) {
	j := q.table.all[id]
	if j == nil {
		return nil, NotFoundError{cmp.Or(q.table.unstartedPoint(id), fmt.Errorf("there is no job %d", id))}
	} else if j.User != user && !anyUser {
		return nil, NotOwnerError{fmt.Errorf("job %d belongs to %s", id, j.User)}
	}
	return j, nil
}

// Await returns a job, as the viewer may see it, as soon as it is ready or ctx ends.
func (q *Queue) Await(ctx context.Context, id jobs.ID, viewer string, ready func(jobs.Job) bool) (jobs.Job, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		j, err := q.find(id, viewer, true)
		if err != nil {
			return jobs.Job{}, err
		} else if ready(q.table.status(j)) || ctx.Err() != nil {
			return q.view(j, viewer), nil
		}
		changed := q.table.changed
		q.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		q.mu.Lock()
	}
}

// Placement is one attempt, and where its output is. That has no folder until the command has started.
type Placement struct {
	jobs.Attempt
	store.Output
}

// Placement returns an attempt at a job of that user. Attempt 0 is the latest, or a zero one.
func (q *Queue) Placement(id jobs.ID, attempt int64, user string) (Placement, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch j, err := q.find(id, user, false); {
	case err != nil:
		return Placement{}, err
	case j.Array != nil:
		return Placement{}, InvalidError{fmt.Errorf("job %d is an array, and its points are jobs %d to %d", id, id+1, j.LastID())}
	case attempt > int64(j.LastNumber()):
		return Placement{}, NotFoundError{fmt.Errorf("job %d has had no attempt %d", id, attempt)}
	case attempt > 0 && attempt <= int64(j.EarlierAttempts):
		return Placement{}, NotFoundError{fmt.Errorf("job %d keeps only its attempts from %d on", id, j.EarlierAttempts+1)}
	case len(j.Outputs) == 0:
		return Placement{}, nil
	default:
		i := cmp.Or(int(attempt), j.LastNumber()) - 1 - j.EarlierAttempts
		return Placement{j.Attempts[i], j.Outputs[i]}, nil
	}
}

// TaskHolding returns the task of that user's which runs on that device, or "".
func (q *Queue) TaskHolding(agent, device, user string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range q.table.active {
		if last := j.Last(); j.User == user && j.State == jobs.Running && last.AgentID == agent && slices.Contains(last.Devices, device) {
			return last.Task
		}
	}
	return ""
}

// Revision differs after any job has changed.
func (q *Queue) Revision() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.table.revision
}

// Agents are as of the last round, and must not be modified.
func (q *Queue) Agents() []framework.Agent {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.agents
}

// Stats counts the jobs that have not ended, and those that wait for what no agent has.
// An array counts as its points. longestWait is the age of the oldest job that waits.
func (q *Queue) Stats() (byState map[jobs.State]int, unmet int, longestWait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	byState = map[jobs.State]int{jobs.Waiting: 0, jobs.Starting: 0, jobs.Running: 0}
	now := time.Now()
	for _, j := range q.table.liveList {
		state, count := j.State, 1
		if j.Array != nil {
			state, count = jobs.Waiting, j.Progress.Waiting
		}
		byState[state] += count
		if state == jobs.Waiting && count > 0 {
			longestWait = max(longestWait, now.Sub(j.Submitted))
		}
		if j.kind != nil && j.kind.unmet {
			unmet += count
		}
	}
	return byState, unmet, longestWait
}
