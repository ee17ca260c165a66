// Package sandbox keeps the tasks' folders in an executor's sandbox, and keeps them
// from filling the agent's disk. Mesos removes a sandbox only after its executor has
// exited, which a long-lived one never does.
//
//	tasks/ID/        the task's working folder, which belongs to its user
//	output/ID/       second names for its stdout and stderr, and its result
//	earlier/ID/TIME/ the working folder of an earlier task with that id
package sandbox

import (
	"os"
	"sync"
	"time"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	tasksFolder   = "tasks"
	earlierFolder = "earlier"
	// OutputFolder has what a framework may read of each task.
	OutputFolder = "output"
)

// DefaultKeep is the usual [Limits.Keep].
const DefaultKeep = 7 * 24 * time.Hour

// Limits bound what tasks leave on the disk.
type Limits struct {
	// MaxOutput is in bytes, for one task's stdout and stderr together.
	MaxOutput int64
	// Keep is how long a folder stays after its task has ended.
	Keep time.Duration
}

// Sandbox is safe for concurrent use.
type Sandbox struct {
	dir    string
	limits func() Limits
	// free is a seam for tests, which cannot make a disk without root.
	free func() (bytes, inodes stock)
	// wake has the sweeper look at the disk.
	wake chan struct{}

	// shelving is held while a folder in earlier/ is made or removed.
	shelving sync.Mutex

	mu sync.Mutex
	// busy has the ids whose folders are in use or being removed. Each channel is
	// closed when that is over.
	busy map[string]chan struct{}
	// inUse has the folders of those that a task has.
	inUse map[string]*Found
}

// New calls limits whenever it needs one, so they may change.
func New(dir string, limits func() Limits) *Sandbox {
	return &Sandbox{
		dir: dir, limits: limits, free: func() (stock, stock) { return measure(dir) },
		wake: make(chan struct{}, 1), busy: map[string]chan struct{}{}, inUse: map[string]*Found{},
	}
}

// letPass lets another user pass through the sandbox to their folder. A confined
// task needs no such thing: its mount namespace sees to that.
func letPass(dir string, user cgroup.User) error {
	info, err := os.Stat(dir)
	if err != nil || user.UID == os.Geteuid() {
		return err
	}
	return os.Chmod(dir, info.Mode()|0o011)
}

// tryLock takes an id and returns nil, or returns a channel that is closed when its
// holder lets go.
func (s *Sandbox) tryLock(id string) (held <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held, is := s.busy[id]; is {
		return held
	}
	s.busy[id] = make(chan struct{})
	return nil
}

func (s *Sandbox) unlock(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.busy[id])
	delete(s.busy, id)
	delete(s.inUse, id)
}

func (s *Sandbox) isLocked(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy[id] != nil
}

func (s *Sandbox) hasTasks() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.inUse) > 0
}

func (s *Sandbox) wakeSweeper() { wake.Signal(s.wake) }
