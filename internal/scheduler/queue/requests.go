package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/api"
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
		if _, err := q.table.find(dependency.Job, "", true); err != nil {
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

// Kill returns once the request is on disk. The next round carries it out.
func (q *Queue) Kill(id jobs.ID, request store.Kill, admin bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, err := q.table.find(id, request.By, admin)
	if err != nil || j.State.Ended() || j.Kill != nil && !j.Kill.Unstarted {
		return err
	}
	return q.storeKills(request, j)
}

// KillAll is Kill for the jobs that match, in one write, and returns their number. The filter's
// user defaults to that of its array, or else to the caller. Each point of an array is matched by itself.
func (q *Queue) KillAll(filter jobs.Filter, caller string, admin bool) (count int, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if filter.Array != 0 {
		array, err := q.table.find(filter.Array, caller, admin)
		if err != nil {
			return 0, err
		}
		if array.Array == nil {
			return 0, InvalidError{fmt.Errorf("job %d is not an array", array.ID)}
		}
		filter.User = cmp.Or(filter.User, array.User)
	}
	filter.User = cmp.Or(filter.User, caller)
	if filter.User != caller && !admin {
		return 0, NotOwnerError{fmt.Errorf("only an admin may kill the jobs of %.80q", filter.User)}
	}
	var doomed []*job
	for _, j := range q.table.users[filter.User].list {
		if n := countMatching(j, filter); n > 0 && j.Kill == nil {
			doomed = append(doomed, j)
			count += n
		}
	}
	if len(doomed) == 0 {
		return 0, nil
	}
	return count, q.storeKills(store.Kill{By: caller, Unstarted: true}, doomed...)
}

// countMatching is how many jobs a record stands for that match.
func countMatching(j *job, filter jobs.Filter) int {
	if j.Array != nil && filter.Matches(&jobs.Job{Request: j.Request, State: jobs.Waiting, Point: jobs.Point{Array: j.ID}}) {
		return j.Progress.Waiting
	}
	if j.Array == nil && filter.Matches(&j.Job) {
		return 1
	}
	return 0
}

func (q *Queue) storeKills(request store.Kill, doomed ...*job) error {
	before := make([]*store.Kill, len(doomed))
	for i, j := range doomed {
		own := request
		own.Unstarted = own.Unstarted && j.Array != nil
		before[i], j.Kill = j.Kill, &own
	}
	if err := q.table.write(nil, doomed...); err != nil {
		for i, j := range doomed {
			j.Kill = before[i]
		}
		return err
	}
	for _, j := range doomed {
		q.table.file(j)
		if j.Grace != 0 { // its reason says so
			q.table.notify(j)
		}
	}
	q.lifecycle.fleet.Wake()
	return nil
}

// Extend returns once it is on disk that a lease lasts longer.
func (q *Queue) Extend(id jobs.ID, by time.Duration, user string, admin bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, err := q.table.find(id, user, admin)
	if err != nil {
		return err
	}
	lease, limit := time.Duration(j.Lease), min(time.Duration(j.Time), q.opts.Policy().MaxLease)
	switch {
	case lease == 0:
		return StateError{fmt.Errorf("job %d is not a lease", id)}
	case j.State.Ended() || j.Kill != nil:
		return StateError{fmt.Errorf("lease %d is over: %s", id, cmp.Or(q.view(j, user).Reason, "it is being ended"))}
	case by > limit-lease:
		return StateError{fmt.Errorf("lease %d can be extended by at most %s: the limit is %s in all", id, max(limit-lease, 0), limit)}
	}
	j.Lease += api.Duration(by)
	if err := q.table.write(nil, j); err != nil {
		j.Lease = api.Duration(lease)
		return err
	}
	q.table.notify(j)
	return nil
}

// Feed returns once it is on disk that the task may read input, so that its job is not run again.
func (q *Queue) Feed(task string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch j := q.table.live[jobs.OfTask(task)]; {
	case j == nil || j.State != jobs.Running || j.Last().Task != task:
		return NotFoundError{fmt.Errorf("task %s has ended", task)}
	case j.Fed || !j.Stdin:
		return nil
	default:
		j.Fed = true
		err := q.table.write(nil, j)
		j.Fed = err == nil
		return err
	}
}

// Heartbeat notes that a job of that user still has a client.
func (q *Queue) Heartbeat(id jobs.ID, user string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, err := q.table.find(id, user, false)
	if err == nil {
		j.heard = time.Now()
	}
	return err
}

// Connect has the next round ask an agent's executors to connect.
func (q *Queue) Connect(agent string, endpoint api.Endpoint) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.invitations[agent] = endpoint
	q.lifecycle.fleet.Wake()
}
