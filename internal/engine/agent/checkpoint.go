package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/mesos"
)

const (
	checkpointVersion = 1
	runFile           = "run.json"
	taskSuffix        = ".task"
	// maxTaskFileSize is the size from which a task's file is replaced by its last line.
	maxTaskFileSize = 256 << 10
)

// run is what is stored of an executor.
type run struct {
	Version   int                 `json:"version"`
	Framework mesos.FrameworkInfo `json:"framework"`
	Executor  mesos.ExecutorInfo  `json:"executor"`
	Token     string              `json:"token"`
	Container container           `json:"container"`
}

// Task is what is stored of a task, from its launch until its last update has been acknowledged.
type Task struct {
	ID        mesos.ID         `json:"id"`
	Resources []mesos.Resource `json:"resources"`
	// State is the latest that the framework has acknowledged, and Updates have come since.
	State   mesos.TaskState    `json:"state"`
	Updates []mesos.TaskStatus `json:"updates,omitempty"`
}

func (t *Task) latest() mesos.TaskState {
	if len(t.Updates) > 0 {
		return t.Updates[len(t.Updates)-1].State
	}
	return t.State
}

// checkpoint keeps, in one folder, what the next agent needs to take an executor over:
//
//	run.json   the executor, before it starts
//	ID.task    each task, before the executor has it, and each update before it is acknowledged.
//	           Each change adds a line with the whole task, and the last complete line counts.
//
// It does not wait for the disk. What a power cut loses is of executors that have died
// with it, and the framework finds out about their tasks as it does about any unknown one.
//
// A nil checkpoint keeps nothing.
type checkpoint struct {
	opts *Options

	mu     sync.Mutex
	tasks  map[mesos.ID]*Task
	exited bool
}

func newCheckpoint(opts *Options) *checkpoint {
	if opts.Checkpoint == "" {
		return nil
	}
	return &checkpoint{opts: opts, tasks: map[mesos.ID]*Task{}}
}

// change calls apply under the lock, and removes the folder once there is nothing left to tell.
func (c *checkpoint) change(apply func() error) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	err := apply()
	if c.exited && len(c.tasks) == 0 {
		err = errors.Join(err, os.RemoveAll(c.opts.Checkpoint))
	}
	return err
}

// note is change for what the next agent can do without: it would only say something again.
func (c *checkpoint) note(apply func() error) {
	if err := c.change(apply); err != nil {
		c.opts.Log.Error("could not record a change", "executor", c.opts.ExecutorID, "error", err)
	}
}

func (c *checkpoint) pathOf(task mesos.ID) string {
	return filepath.Join(c.opts.Checkpoint, task.Value+taskSuffix)
}

// save appends, since ext4 makes a rename over a file wait for the disk. The line break
// comes first, in case a full disk has cut the line before short.
func (c *checkpoint) save(t *Task) error {
	line := append([]byte("\n"), encode(t)...)
	if info, err := os.Stat(c.pathOf(t.ID)); err == nil && info.Size() >= maxTaskFileSize {
		return plainfile.Publish(c.pathOf(t.ID), line, 0o600)
	}
	file, err := os.OpenFile(c.pathOf(t.ID), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}

func (c *checkpoint) start(info mesos.ExecutorInfo, started container) error {
	return c.change(func() error {
		r := run{checkpointVersion, *c.opts.Framework, info, c.opts.Token, started}
		return plainfile.Publish(filepath.Join(c.opts.Checkpoint, runFile), encode(r), 0o600)
	})
}

func (c *checkpoint) launch(tasks []mesos.TaskInfo) error {
	return c.change(func() (err error) {
		for _, info := range tasks {
			c.tasks[info.TaskID] = &Task{ID: info.TaskID, Resources: info.Resources, State: mesos.TaskStaging}
			err = errors.Join(err, c.save(c.tasks[info.TaskID]))
		}
		return err
	})
}

// update leaves the data out. That is a capacity report, which a framework asks for again.
// So a report that changes no state is not stored at all.
func (c *checkpoint) update(status mesos.TaskStatus) error {
	return c.change(func() error {
		t := c.tasks[status.TaskID]
		if t == nil || t.latest().Terminal() || slices.ContainsFunc(t.Updates, hasUUID(status.UUID)) {
			return nil
		}
		if status.Data != nil && status.State == t.latest() {
			return nil
		}
		status.Data = nil
		next := *t
		next.Updates = append(slices.Clip(t.Updates), status)
		err := c.save(&next)
		if err == nil {
			*t = next
		}
		return err
	})
}

func hasUUID(uuid []byte) func(mesos.TaskStatus) bool {
	return func(status mesos.TaskStatus) bool { return bytes.Equal(status.UUID, uuid) }
}

func (c *checkpoint) acknowledge(status mesos.TaskStatus) {
	c.note(func() error {
		t := c.tasks[status.TaskID]
		switch {
		case t == nil:
			return nil
		case status.State.Terminal():
			delete(c.tasks, t.ID)
			return os.RemoveAll(c.pathOf(t.ID))
		case status.State == t.State && !slices.ContainsFunc(t.Updates, hasUUID(status.UUID)):
			return nil
		}
		t.State = status.State
		t.Updates = slices.DeleteFunc(t.Updates, hasUUID(status.UUID))
		return c.save(t)
	})
}

func (c *checkpoint) exit() {
	c.note(func() error {
		c.exited = true
		return nil
	})
}

func (c *checkpoint) hasExited() (exited bool) {
	_ = c.change(func() error {
		exited = c.exited
		return nil
	})
	return exited
}

// ErrNoExecutor means that a checkpoint has no executor that could be running.
var ErrNoExecutor = errors.New("no executor was recorded")

// readCheckpoint takes a file that is cut short for one that a power cut has caught.
func readCheckpoint(dir string) (r run, tasks []Task, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, runFile))
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !json.Valid(data):
		return r, nil, ErrNoExecutor
	case err != nil:
		return r, nil, err
	case json.Unmarshal(data, &r) != nil || r.Version != checkpointVersion:
		return r, nil, fmt.Errorf("%s is from a later release: use that release, or end its jobs and remove the folder", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return r, nil, err
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), taskSuffix) {
			continue
		}
		if data, err := os.ReadFile(filepath.Join(dir, entry.Name())); err != nil {
			return r, nil, err
		} else if t, ok := lastSaved(data); ok {
			tasks = append(tasks, t)
		}
	}
	return r, tasks, nil
}

func lastSaved(data []byte) (Task, bool) {
	for _, line := range slices.Backward(bytes.Split(data, []byte("\n"))) {
		var t Task
		if json.Unmarshal(line, &t) == nil {
			return t, true
		}
	}
	return Task{}, false
}
