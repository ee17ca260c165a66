package cgroup

import (
	"context"
	"os"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

// launcher runs one group's commands, one start at a time. The first builds the
// group's mounts. Where those have devices, or files of their own in an image or a
// tmpfs, the launcher keeps its namespaces open, and later commands join them.
type launcher struct {
	shims *shimStarter
	// used is true from the first command's start.
	used atomic.Bool

	mu         sync.Mutex
	namespaces shim.Namespaces
	// first is the plan that has built the namespaces, and paths are those that they have now.
	first shim.Plan
	paths shim.Paths
}

func hasOwnFiles(plan shim.Plan) bool {
	return plan.Root != nil || plan.View != nil && len(plan.View.Tmpfs) > 0
}

// update gives the namespaces the paths that the group should have now.
func (l *launcher) update(ctx context.Context, user User, wanted func() shim.Paths) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.namespaces.Mount == nil {
		return nil
	}
	update := shim.Update{Before: l.paths, After: wanted(), InImage: l.first.Root != nil}
	if reflect.DeepEqual(update.Before, update.After) {
		return nil
	}
	s, err := shim.StartBeside(l.namespaces)
	if err != nil {
		return err
	}
	l.paths = update.Either()
	if err := s.Run(ctx, shim.Plan{Update: &update, UID: user.UID, GID: user.GID}, shim.Streams{}); err != nil {
		return err
	} else if err := s.Wait(); err != nil {
		return err
	}
	l.paths = update.After
	return nil
}

func (l *launcher) run(ctx context.Context, makePlan func() shim.Plan, streams shim.Streams) (*shim.Shim, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used.Store(true)
	plan := makePlan() // only now, since the devices may have changed during the wait
	kept := l.namespaces.Mount != nil
	// Another folder may need mounts of its own to be reached.
	if kept && (hasOwnFiles(l.first) || plan.Dir == l.first.Dir) {
		plan.Enter = &shim.Entry{IPC: l.namespaces.IPC != nil}
		if plan.Root == nil {
			plan.Enter.Nodes = plan.View.Nodes
		}
		plan.View, plan.Root = nil, nil
		s, err := shim.StartBeside(l.namespaces)
		if err != nil {
			return nil, err
		}
		return s, s.Run(ctx, plan, streams)
	}

	hold := !kept && plan.View != nil && (hasOwnFiles(plan) || len(plan.View.Nodes) > 0)
	s, err := l.shims.use(func(s *shim.Shim) (err error) {
		if hold {
			l.namespaces, err = s.RunAndHold(ctx, plan, streams)
			return err
		}
		return s.Run(ctx, plan, streams)
	})
	if hold && err == nil {
		l.first, l.paths = plan, plan.View.Paths
	}
	return s, err
}

// close returns when the memory in the namespaces is free, since an agent lowers
// the executor's limit as soon as it hears that a task has ended.
func (l *launcher) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.namespaces.IPC != nil {
		removeSegments(l.namespaces.IPC)
	}
	l.namespaces.Close()
}

// removeSegments frees the shared memory of an IPC namespace that has no process. The
// kernel would do so by itself, but only some time after the namespace is closed. So a
// failure here leaks nothing.
func removeSegments(namespace *os.File) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/ipc")
	if err != nil {
		return
	}
	defer own.Close()
	if unix.Setns(int(namespace.Fd()), unix.CLONE_NEWIPC) != nil {
		return
	}
	_ = os.WriteFile("/proc/sys/kernel/shm_rmid_forced", []byte("1"), 0)
	// The thread cannot simply end, as that would kill the processes that it has started.
	_ = unix.Setns(int(own.Fd()), unix.CLONE_NEWIPC)
}
