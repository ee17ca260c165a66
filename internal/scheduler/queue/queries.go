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

// Await returns a job, as the viewer may see it, as soon as it is ready or ctx ends.
func (q *Queue) Await(ctx context.Context, id jobs.ID, viewer string, ready func(jobs.Job) bool) (jobs.Job, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		j, err := q.table.find(id, viewer, true)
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
	switch j, err := q.table.find(id, user, false); {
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

// Host is an agent that has been given jobs.
type Host struct{ AgentID, Hostname string }

// JobsByHost counts the jobs that are starting or running. Unlike the fleet, it knows them
// straight after a restart, and while their agent is unreachable.
func (q *Queue) JobsByHost() map[Host]int {
	q.mu.Lock()
	defer q.mu.Unlock()
	counts := map[Host]int{}
	for _, j := range q.table.active {
		if last := j.Last(); j.State == jobs.Starting || j.State == jobs.Running {
			counts[Host{last.AgentID, last.Hostname}]++
		}
	}
	return counts
}

// FilesOf returns whose files a task is to get, if the task is on that agent.
func (q *Queue) FilesOf(agent, task string) (user string, files jobs.Sum, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j := q.table.live[jobs.OfTask(task)]
	if j == nil || j.Files == "" || j.State == jobs.Waiting || j.Last().Task != task || j.Last().AgentID != agent {
		return "", "", NotFoundError{fmt.Errorf("the scheduler has no files for task %.80q on this agent", task)}
	}
	return j.User, j.Files, nil
}

// FilesInUse returns the uploads of a user's jobs that have not ended.
func (q *Queue) FilesInUse(user string) map[jobs.Sum]bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	used := map[jobs.Sum]bool{}
	for _, j := range q.table.users[user].list {
		if j.Files != "" {
			used[j.Files] = true
		}
	}
	return used
}

// Usage returns what jobs have held, as it is on disk. It does not wait for a round.
func (q *Queue) Usage(query jobs.UsageQuery) jobs.Usage { return q.table.store.Usage(query) }

// Backup returns a checked copy of queue.db.
func (q *Queue) Backup() ([]byte, error) { return q.table.store.Backup() }

// view shares nothing that will change. Other users learn what a job holds, but
// not what it runs.
func (q *Queue) view(j *job, viewer string) jobs.Job {
	view := q.table.status(j)
	view.Attempts = append([]jobs.Attempt{}, view.Attempts...)
	view.Expires = j.leaseEnd()
	view.Progress = j.progress()
	view.Position = q.placer.position(j)
	if k := j.kind; k != nil && k.earmarked == j && k.start.After(time.Now()) {
		view.EstimatedStart = k.start
	}
	if viewer == view.User {
		return view
	}
	view.Command, view.Env, view.Key = nil, nil, ""
	view.Dir, view.Files = "", ""
	for i := range view.Attempts {
		view.Attempts[i].Message = ""
	}
	if view.State.Ended() {
		view.Reason = string(view.Cause)
	}
	return view
}
