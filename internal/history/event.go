// Package history keeps a bounded record of what has happened on a host: which
// devices came and went, and which tasks had them.
//
// It is two files of JSON lines under the state folder, to which several processes
// append. Each executor writes of its own tasks. Of all the processes that watch the
// devices, the one that holds a lock writes of those. Nothing depends on the record:
// an event that cannot be written is dropped, and no caller waits for the disk.
package history

import (
	"path/filepath"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// version is that of each line. Readers pass over any other.
const version = 1

// Kind says what has happened. Readers must expect more.
type Kind string

// The kinds of event. The first three have a Device, and the others a Holder.
const (
	Arrived Kind = "arrived"
	Left    Kind = "left"
	// Changed means that a device has gone out of service or come back, or is out for another reason.
	Changed Kind = "changed"
	Started Kind = "started"
	Ended   Kind = "ended"
)

// Event is one line of the history.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`

	Device string `json:"device,omitzero"`
	Class  string `json:"class,omitzero"`
	// State is "" for a device that is in service, whether or not a task has it.
	State  api.State `json:"state,omitzero"`
	Reason string    `json:"reason,omitzero"`
	// Late means that it happened at some time before, while nobody was watching.
	Late bool `json:"late,omitzero"`

	Holder  api.Holder      `json:"holder,omitzero"`
	Devices []string        `json:"devices,omitempty"`
	Outcome mesos.TaskState `json:"outcome,omitzero"`
	Cause   api.Cause       `json:"cause,omitzero"`

	// Latency is from the kernel's event to the report, or from LAUNCH to
	// TASK_RUNNING. It is zero if it was not measured.
	Latency api.Duration `json:"latency,omitzero"`
}

// folder has the files of one history.
type folder string

func folderIn(stateDir string) folder { return folder(filepath.Join(stateDir, "history")) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }
func (f folder) newer() string           { return f.path("events.jsonl") }
func (f folder) older() string           { return f.path("events.1.jsonl") }
