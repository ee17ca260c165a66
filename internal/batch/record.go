package batch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// record is a job as it is stored.
type record struct {
	jobs.Job
	// Launches numbers its tasks, those that never reached an executor included.
	Launches int `json:"launches"`
	// Outputs has one entry for each attempt.
	Outputs []output `json:"outputs"`
	// Kill is set once someone has asked for that.
	Kill *killing `json:"kill,omitzero"`
	// Unreachable is since when its agent has been so, or zero.
	Unreachable time.Time `json:"unreachable,omitzero"`
	// Lost is the update with which Mesos has ended its task, while the agent is
	// being asked for the task's own result.
	Lost *mesos.TaskStatus `json:"lost,omitzero"`
	// Unstarted counts the attempts that a host failed before their command ran.
	Unstarted int `json:"unstarted,omitzero"`
	// Size is roughly the bytes that it takes.
	Size int `json:"size"`

	// taskKey caches [framework.Task.Key].
	taskKey string
	// passes is how many of its user's have tried it while it was unmet.
	passes  int
	backoff backoff
}

// output is where an attempt's stdout and stderr are.
type output struct {
	Agent  mesos.URL `json:"agent"`
	Folder string    `json:"folder,omitzero"`
}

type killing struct {
	By        string `json:"by"`
	Interrupt bool   `json:"interrupt,omitzero"`
}

func (r *record) nextTask() string { return fmt.Sprintf("job-%d.%d", r.ID, r.Launches+1) }

// tries counts the attempts that use up retries.
func (r *record) tries() (n int) {
	for _, attempt := range r.Attempts {
		if !attempt.Preempted {
			n++
		}
	}
	return n - r.Unstarted
}

// endAttempt notes how the latest attempt has ended, and returns it.
func (r *record) endAttempt(status mesos.TaskStatus) *jobs.Attempt {
	attempt := &r.Attempts[len(r.Attempts)-1]
	attempt.Ended, attempt.Message = timeOf(status), fmt.Sprintf("%.2000s", cmp.Or(status.Message, string(status.State)))
	return attempt
}

// forgetAttempt drops the latest, which never ran.
func (r *record) forgetAttempt() {
	last := len(r.Attempts) - 1
	r.Attempts, r.Outputs = r.Attempts[:last], r.Outputs[:last]
}

// jobOf is 0, which no job has, for another's task.
func jobOf(task string) (id jobs.ID) {
	_, _ = fmt.Sscanf(task, "job-%d.", &id)
	return id
}

// placementKey is the same for jobs that fit in the same places, and avoid the same agents.
func (r *record) placementKey(avoided []string) string {
	if r.taskKey == "" {
		r.taskKey = r.Task("").Key()
	}
	return r.taskKey + strings.Join(avoided, " ")
}

// view shares nothing that will change. Other users learn what a job holds, but
// not what it runs.
func (r *record) view(viewer string) jobs.Job {
	job := r.Job
	job.Attempts = append([]jobs.Attempt{}, job.Attempts...)
	if viewer == job.User {
		return job
	}
	job.Command, job.Env, job.Key = nil, nil, ""
	for i := range job.Attempts {
		job.Attempts[i].Message = ""
	}
	if job.State.Ended() {
		job.Reason = string(job.Cause)
	}
	return job
}

// check finds what would trip the scheduler up.
func (r *record) check() error {
	switch {
	case !r.State.Ended() && !slices.Contains([]jobs.State{jobs.Waiting, jobs.Starting, jobs.Running}, r.State):
		return fmt.Errorf("its state is %.40q", r.State)
	case len(r.Outputs) != len(r.Attempts), len(r.Attempts) == 0 && (r.State == jobs.Starting || r.State == jobs.Running || r.Lost != nil):
		return errors.New("its attempts do not add up")
	default:
		return nil
	}
}

func byID(a, b *record) int { return cmp.Compare(a.ID, b.ID) }

func byEnd(a, b *record) int { return cmp.Or(a.Ended.Compare(b.Ended), byID(a, b)) }

func sorted(records map[jobs.ID]*record, order func(a, b *record) int) []*record {
	return slices.SortedFunc(maps.Values(records), order)
}
