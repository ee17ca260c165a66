package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// Record is a job as it is stored.
//
// An array is one record with no attempts. A point gets its own when it is launched. In the
// array's Progress, Waiting counts those that have none yet, and Running is not kept.
type Record struct {
	jobs.Job
	// Launches numbers its tasks, those that never reached an executor included.
	Launches int `json:"launches"`
	// Outputs has one entry for each attempt.
	Outputs []Output `json:"outputs"`
	// Kill is set once someone has asked for that.
	Kill *Kill `json:"kill,omitzero"`
	// Unreachable is since when its agent has been so, or zero.
	Unreachable time.Time `json:"unreachable,omitzero"`
	// Lost is the update with which Mesos has ended its task, while the agent is
	// being asked for the task's own result.
	Lost *mesos.TaskStatus `json:"lost,omitzero"`
	// Unstarted counts the attempts that a host failed before their command ran.
	Unstarted int `json:"unstarted,omitzero"`
	// Unplugged is the agent and the device that its latest attempt has lost, or "".
	Unplugged string `json:"unplugged,omitzero"`
	// Fed is true once it may have read input, which another attempt would not get.
	Fed bool `json:"fed,omitzero"`
	// SlurmKey is the key of its Slurm job, if the executor can leave that for adoption.
	SlurmKey string `json:"slurm_key,omitzero"`
	// Adoption is set from the loss of that executor until another has the job.
	Adoption *Adoption `json:"adoption,omitzero"`
	// Awaits are those of its dependencies that do not hold yet.
	Awaits []jobs.Dependency `json:"awaits,omitempty"`
	// Ready, if set, is the end of its pause, or when it was last let into the queue.
	Ready time.Time `json:"ready,omitzero"`
	// Restarts counts the attempts in a row of a service that were short.
	Restarts int `json:"restarts,omitzero"`
	// HighestExit is that of an array's points so far.
	HighestExit *int `json:"highest_exit,omitzero"`
	// Size is roughly the bytes that it takes.
	Size int `json:"size"`
}

// Adoption says where a job's next task has to go.
type Adoption struct {
	Host string `json:"host"`
	// Submitted is true if the job is known to have reached Slurm.
	Submitted bool `json:"submitted,omitzero"`
	// Held is true if the job is known not to have run: if Slurm has it, it is on hold.
	// With neither set, updates may have been lost, and the job may even have ended.
	Held bool `json:"held,omitzero"`
}

// Output is where an attempt's stdout and stderr are.
type Output struct {
	Agent  mesos.URL `json:"agent"`
	Folder string    `json:"folder,omitzero"`
	// Streams is true if its executor has them.
	Streams bool `json:"streams,omitzero"`
}

// Kill is a user's request to end a job.
type Kill struct {
	By        string `json:"by"`
	Interrupt bool   `json:"interrupt,omitzero"`
	// ClientGone is true if the scheduler has asked, for want of heartbeats.
	ClientGone bool `json:"client_gone,omitzero"`
	// Expired is true for a lease whose time is up.
	Expired bool `json:"expired,omitzero"`
	// Unstarted is true if, of an array, only the points that have no record yet are meant.
	Unstarted bool `json:"unstarted,omitzero"`
}

// LastID is the highest id that the record has spent: its own, or that of its last point.
func (r *Record) LastID() jobs.ID { return r.ID + jobs.ID(r.Progress.Total) }

// check finds what would trip the queue up.
func (r *Record) check() error {
	placed := r.State == jobs.Starting || r.State == jobs.Running
	if !placed && r.State != jobs.Waiting && !r.State.Ended() {
		return fmt.Errorf("its state is %.40q", r.State)
	} else if len(r.Outputs) != len(r.Attempts) || len(r.Attempts) == 0 && (placed && r.Array == nil || r.Lost != nil) {
		return errors.New("its attempts do not add up")
	}
	if p := r.Progress; r.Array != nil && (p.Total != r.Array.Size() || p.Waiting < 0 || p.Waiting > p.Total) {
		return errors.New("its points do not add up")
	}
	return nil
}
