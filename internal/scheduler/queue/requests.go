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
	// LimitError means that the user has too many jobs.
	LimitError struct{ error }
)

// Submit returns once the job is on disk, and has the fleet start a round. size is that
// of the request, in bytes. If the user has a job with the request's key, that is the job.
func (q *Queue) Submit(request jobs.Request, size int) (jobs.ID, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j := q.table.history.withKey(request.User, request.Key); j != nil {
		return j.ID, nil
	}
	count, total := 0, size
	for _, j := range q.table.live {
		switch {
		case j.User != request.User:
		case request.Key != "" && j.Key == request.Key:
			return j.ID, nil
		default:
			count++
			total += j.Size
		}
	}
	if count >= maxQueued || total > maxQueuedSize {
		return 0, LimitError{fmt.Errorf(
			"%s has %d jobs that have not ended; the limit is %d, or %d MiB of requests", request.User, count, maxQueued, maxQueuedSize>>20)}
	}
	if err := q.table.history.checkRoom(request.User); err != nil {
		return 0, LimitError{err}
	}

	j := &job{Record: store.Record{Job: jobs.Job{Request: request, State: jobs.Waiting, Submitted: time.Now()}, Size: size}}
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
		return nil, NotFoundError{fmt.Errorf("there is no job %d", id)}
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
		} else if ready(j.Job) || ctx.Err() != nil {
			return j.view(viewer), nil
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

// Kill returns once the request is on disk. The next round carries it out.
func (q *Queue) Kill(id jobs.ID, request store.Kill, admin bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, err := q.find(id, request.By, admin)
	if err != nil || j.State.Ended() || j.Kill != nil {
		return err
	}
	j.Kill = &request
	if err := q.table.write(nil, j); err != nil {
		j.Kill = nil
		return err
	}
	q.lifecycle.fleet.Wake()
	return nil
}

// List returns the jobs that have not ended and that many of the latest that have,
// of one user or with "" of all. They are in no order.
func (q *Queue) List(user string, ended int, viewer string) []jobs.Job {
	q.mu.Lock()
	defer q.mu.Unlock()
	list := []jobs.Job{}
	for _, j := range q.table.live {
		if user == "" || j.User == user {
			list = append(list, j.view(viewer))
		}
	}
	for _, j := range q.table.history.latest(user, ended) {
		list = append(list, j.view(viewer))
	}
	return list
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
	case attempt > int64(len(j.Outputs)):
		return Placement{}, NotFoundError{fmt.Errorf("job %d has had no attempt %d", id, attempt)}
	case len(j.Outputs) == 0:
		return Placement{}, nil
	default:
		i := cmp.Or(int(attempt), len(j.Outputs)) - 1
		return Placement{j.Attempts[i], j.Outputs[i]}, nil
	}
}

// TaskHolding returns the task of that user's which runs on that device, or "".
func (q *Queue) TaskHolding(agent, device, user string) string {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range q.table.live {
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
// longestWait is the age of the oldest job that waits.
func (q *Queue) Stats() (byState map[jobs.State]int, unmet int, longestWait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	byState = map[jobs.State]int{jobs.Waiting: 0, jobs.Starting: 0, jobs.Running: 0}
	for _, j := range q.table.live {
		byState[j.State]++
		if j.State == jobs.Waiting {
			longestWait = max(longestWait, time.Since(j.Submitted))
		}
		if j.Unmet {
			unmet++
		}
	}
	return byState, unmet, longestWait
}
