package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// Connect has the next round ask an agent's executors to connect.
func (q *Queue) Connect(agent string, endpoint api.Endpoint) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.invitations[agent] = endpoint
	q.lifecycle.fleet.Wake()
}

// sendInvitations returns the agents on which a job waits for its files.
func (q *Queue) sendInvitations() (staging map[string]mesos.URL) {
	for agent, endpoint := range q.invitations {
		q.lifecycle.fleet.Connect(mesos.ID{Value: agent}, endpoint)
	}
	clear(q.invitations)
	staging = map[string]mesos.URL{}
	for _, j := range q.table.active {
		if j.Files != "" && j.State == jobs.Starting {
			staging[j.attempt().AgentID] = j.output().Agent
		}
	}
	return staging
}

func (q *Queue) invite(agents map[string]mesos.URL) {
	if q.opts.Invite == nil {
		return
	}
	for agent, url := range agents {
		q.opts.Invite(agent, url)
	}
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
	j, err := q.find(id, user, false)
	if err == nil {
		j.heard = time.Now()
	}
	return err
}

// checkClient kills a job whose client is gone. A restart of the scheduler starts the time anew.
func (l *lifecycle) checkClient(j *job) {
	if j.ClientTimeout == 0 || j.Kill != nil {
		return
	}
	j.heard = cmp.Or(j.heard, time.Now())
	if time.Since(j.heard) >= time.Duration(j.ClientTimeout) {
		j.Kill = &store.Kill{By: j.User, ClientGone: true}
		l.table.markChanged(j)
	}
}
