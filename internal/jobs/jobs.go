// Package jobs has the documents of the scheduler's HTTP API, and a client for it.
package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
)

// ID numbers a scheduler's jobs, from 1.
type ID uint64

// ParseID reads a job's id.
func ParseID(text string) (ID, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a job's id, which is a number", text)
	}
	return ID(n), nil
}

// State is a stage in the life of a job.
type State string

// The states. A job that is placed again goes back to Waiting.
const (
	Waiting  State = "waiting"
	Starting State = "starting"
	Running  State = "running"
	Finished State = "finished"
	Failed   State = "failed"
	Killed   State = "killed"
)

// Ended reports whether the state is a job's last.
func (s State) Ended() bool { return s == Finished || s == Failed || s == Killed }

// The causes that only a scheduler gives.
const (
	// CauseLost ends a job whose agent has been unreachable for too long, or whose Slurm job has not been adopted.
	CauseLost api.Cause = "agent-lost"
	// CauseClientGone ends a job that has had no heartbeat within its client timeout.
	CauseClientGone api.Cause = "client-gone"
	// CauseWaitTimeout ends a job that has waited for as long as it may.
	CauseWaitTimeout api.Cause = "wait-timeout"
	// CauseLeaseExpired is how a lease finishes.
	CauseLeaseExpired api.Cause = "lease-expired"
	// CauseDependency ends a job whose [Dependency] can never hold.
	CauseDependency api.Cause = "dependency"
)

// Job is a request and what has become of it.
type Job struct {
	ID ID `json:"id"`
	Request
	State State `json:"state"`
	// Reason says why it waits, or how it has ended.
	Reason string `json:"reason,omitzero"`
	// Unmet is true while it waits for what no agent has.
	Unmet bool      `json:"unmet,omitzero"`
	Cause api.Cause `json:"cause,omitzero"`
	// ExitCode is set if it has ended, and its last attempt ran. An array has the highest of its points'.
	ExitCode  *int      `json:"exit_code,omitzero"`
	Submitted time.Time `json:"submitted"`
	Ended     time.Time `json:"ended,omitzero"`
	// Expires is set while a lease runs.
	Expires  time.Time `json:"expires,omitzero"`
	Attempts []Attempt `json:"attempts"`
	// EarlierAttempts counts those of a service that are no longer listed.
	EarlierAttempts int `json:"earlier_attempts,omitzero"`
	// Progress is set for an array, which has no attempts, and Point for each of its jobs.
	Progress Progress `json:"progress,omitzero"`
	Point    Point    `json:"point,omitzero"`
	// Position is its place in the queue, from 1, while it only waits for its turn.
	Position int `json:"position,omitzero"`
	// EstimatedStart is set while room is kept for it, if time limits say when that will be free.
	EstimatedStart time.Time `json:"estimated_start,omitzero"`
	// Revision differs after each change, but for those of Position and EstimatedStart.
	Revision int64 `json:"revision"`
}

// Attempt is one task of a job.
type Attempt struct {
	Task     string   `json:"task"`
	AgentID  string   `json:"agent_id"`
	Hostname string   `json:"hostname"`
	Devices  []string `json:"devices,omitempty"`
	// DeviceNames is like Devices, with a name in place of an id. It is set only if there is a name.
	DeviceNames []string `json:"device_names,omitempty"`
	// SlurmJob is the id of its job in Slurm, or of its placeholder.
	SlurmJob string `json:"slurm_job,omitzero"`
	// Borrowed are the reservations that it started on.
	Borrowed []string `json:"borrowed,omitempty"`
	// Preempted is true if an owner has ended it. It then uses no retry.
	Preempted bool `json:"preempted,omitzero"`
	// Orphaned is true if its executor went away and left its Slurm job for the next
	// attempt to adopt. It then uses no retry, and the next has its output too.
	Orphaned bool `json:"orphaned,omitzero"`
	// Started is zero until its command runs.
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Message string    `json:"message,omitzero"`
	// Usage is set at its end, if its host has measured that.
	Usage api.Usage `json:"usage,omitzero"`
}

// NamedDevices lists its devices as people call them.
func (a Attempt) NamedDevices() string {
	return cmp.Or(strings.Join(a.DeviceNames, ","), strings.Join(a.Devices, ","))
}

// OfTask is the job of that task. It is 0, which no job has, for another framework's task.
func OfTask(task string) (id ID) {
	_, _ = fmt.Sscanf(task, "job-%d.", &id)
	return id
}

// Last returns the latest attempt, or a zero one.
func (j Job) Last() Attempt {
	if len(j.Attempts) == 0 {
		return Attempt{}
	}
	return j.Attempts[len(j.Attempts)-1]
}

// LastNumber is the number of the latest attempt, from 1, or 0.
func (j Job) LastNumber() int { return j.EarlierAttempts + len(j.Attempts) }

// Attempt returns the one with that number, if it is listed.
func (j Job) Attempt(number int) (_ Attempt, listed bool) {
	if number <= j.EarlierAttempts || number > j.LastNumber() {
		return Attempt{}, false
	}
	return j.Attempts[number-1-j.EarlierAttempts], true
}

// Stream is "stdout" or "stderr".
type Stream string

// A job's streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Refusal is the body of every answer from 400 up.
type Refusal struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (r *Refusal) Error() string { return r.Message }

// StatusOf is the HTTP status of a refusal, and 0 for any other error.
func StatusOf(err error) int {
	if refusal, is := errors.AsType[*Refusal](err); is {
		return refusal.Status
	}
	return 0
}
