package batch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// The history is cut to whichever comes first.
const (
	maxHistory     = 10_000
	maxHistorySize = 64 << 20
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
	// Size is roughly the bytes that it takes.
	Size int `json:"size"`

	// shape is the same for jobs that fit in the same places.
	shape string
	// passes is how many of its user's have tried it while it was unmet.
	passes int
	// shunned is the agent that has just failed it, until shunUntil.
	shunned   string
	shunUntil time.Time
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
	return n
}

// jobOf is 0, which no job has, for another's task.
func jobOf(task string) (id jobs.ID) {
	_, _ = fmt.Sscanf(task, "job-%d.", &id)
	return id
}

func (r *record) shapeKey() string {
	if r.shape == "" {
		data, _ := json.Marshal(jobs.Request{ // plain data always encodes
			User: r.User, Project: r.Project, BestEffort: r.BestEffort, Time: r.Time,
			Devices: r.Devices, CPUs: r.CPUs, Mem: r.Mem, Ports: r.Ports, Where: r.Where, Slurm: r.Slurm,
		})
		r.shape = string(data)
	}
	return r.shape + r.shunned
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

// trimHistory forgets the oldest jobs that have ended, and returns them.
func (s *Scheduler) trimHistory() (forgotten []*record) {
	size := 0
	for _, r := range s.history {
		size += r.Size
	}
	for len(s.history) > maxHistory || size > maxHistorySize {
		r := s.history[0]
		delete(s.jobs, r.ID)
		s.history, size, forgotten = s.history[1:], size-r.Size, append(forgotten, r)
	}
	return forgotten
}

// check finds what would trip the scheduler up.
func (r *record) check() error {
	switch {
	case !r.State.Ended() && !slices.Contains([]jobs.State{jobs.Waiting, jobs.Starting, jobs.Running}, r.State):
		return fmt.Errorf("its state is %.40q", r.State)
	case len(r.Outputs) != len(r.Attempts), len(r.Attempts) == 0 && (r.State == jobs.Starting || r.State == jobs.Running):
		return errors.New("its attempts do not add up")
	default:
		return nil
	}
}

func byID(a, b *record) int { return cmp.Compare(a.ID, b.ID) }

func sorted(records map[jobs.ID]*record, order func(a, b *record) int) []*record {
	return slices.SortedFunc(maps.Values(records), order)
}
