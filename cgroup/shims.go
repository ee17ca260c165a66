package cgroup

import (
	"context"
	"os"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

// prestartTTL is how long a prestarted shim waits for its command.
const prestartTTL = 100 * time.Millisecond

// shimStarter starts a host's shims, each in new namespaces, and may have one ready.
type shimStarter struct {
	confined bool
	// tmpfs are the folders given to UseOwnTmpfs.
	tmpfs []string
	spare atomic.Pointer[prestartedShim]
}

func (s *shimStarter) start() (*shim.Shim, error) {
	switch {
	case !s.confined:
		return shim.Start(0)
	case slices.Contains(s.tmpfs, "/dev/shm"):
		return shim.Start(unix.CLONE_NEWNS | unix.CLONE_NEWIPC)
	default:
		return shim.Start(unix.CLONE_NEWNS)
	}
}

// prestart starts a shim for the next take, unless one is waiting already.
func (s *shimStarter) prestart() {
	spare := &prestartedShim{started: make(chan struct{})}
	if !s.spare.CompareAndSwap(nil, spare) {
		return
	}
	go func() {
		defer close(spare.started)
		var err error
		if spare.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			spare.shim, _ = s.start() // the next try gives the error
		}
	}()
	time.AfterFunc(prestartTTL, func() {
		if s.spare.CompareAndSwap(spare, nil) {
			if unused := spare.take(); unused != nil {
				unused.Discard()
			}
		}
	})
}

// take returns the prestarted shim, or else a new one.
func (s *shimStarter) take() (*shim.Shim, error) {
	if spare := s.spare.Swap(nil); spare != nil {
		if ready := spare.take(); ready != nil {
			return ready, nil
		}
	}
	return s.start()
}

// prestartedShim has been started before its group was made.
type prestartedShim struct {
	// started is closed when the others are set. shim is nil if it could not start.
	started chan struct{}
	shim    *shim.Shim
	// mounts is the mount table, opened before the shim got its copy.
	mounts int
}

// take returns nil if the shim's mounts may be out of date, as after a prepare step.
func (p *prestartedShim) take() *shim.Shim {
	<-p.started
	if p.mounts >= 0 {
		defer unix.Close(p.mounts)
	}
	if p.shim == nil {
		return nil
	}
	if changed, err := unix.Poll([]unix.PollFd{{Fd: int32(p.mounts), Events: unix.POLLPRI}}, 0); changed > 0 || err != nil {
		p.shim.Discard()
		return nil
	}
	return p.shim
}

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

	s, err := l.shims.take()
	if err != nil {
		return nil, err
	}
	if kept || plan.View == nil || !hasOwnFiles(plan) && len(plan.View.Nodes) == 0 {
		return s, s.Run(ctx, plan, streams)
	}
	if l.namespaces, err = s.Namespaces(); err != nil {
		s.Discard()
		return nil, err
	}
	if err := s.Run(ctx, plan, streams); err != nil {
		l.namespaces.Close()
		return nil, err
	}
	l.first, l.paths = plan, plan.View.Paths
	return s, nil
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
