package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

// User is the identity of a group's processes.
type User struct {
	UID, GID int
	// Groups are the supplementary groups.
	Groups []int
}

// Group is one process tree, with its limits and devices. Its methods are safe
// for concurrent use, but none may be called during or after Destroy, except
// Destroy again and OutOfMemory.
type Group struct {
	host *Host
	name string
	user User
	// tree is nil when the host confines nothing.
	tree *hierarchy

	outOfMemory     chan struct{}
	stopMemoryWatch func()

	// image is nil for a group that runs on the host's file system.
	image *groupImage

	// starting is held while a process starts, and guards namespaces.
	starting   sync.Mutex
	namespaces shim.Namespaces

	mu      sync.Mutex
	devices []Device
	// leader is the first process.
	leader int
}

// NewGroup makes an empty group that can open only the standard nodes. The
// caller must destroy it.
func (h *Host) NewGroup(user User, limits Limits) (*Group, error) {
	g := &Group{
		host:            h,
		name:            h.prefix + strconv.FormatUint(h.serial.Add(1), 10),
		user:            user,
		outOfMemory:     make(chan struct{}),
		stopMemoryWatch: func() {},
	}
	if h.tree != nil {
		g.tree = h.tree.child(g.name)
	}
	if err := g.create(limits); err != nil {
		return nil, errors.Join(fmt.Errorf("create cgroup %s: %w", g.name, err), g.Destroy(context.Background()))
	}
	return g, nil
}

func (g *Group) create(limits Limits) error {
	if g.tree == nil {
		return makeDirs(g.dir(), g.viewDir())
	}
	// Only root may enter, so the nodes can be reached only through the mount.
	if err := errors.Join(makeDirs(filepath.Dir(g.dir())), os.Mkdir(g.dir(), 0o700)); err != nil {
		return err
	}
	if err := makeDirs(g.viewDir()); err != nil {
		return err
	}
	create := createV1
	if g.tree.unified {
		create = createV2
	}
	gauge, err := create(g.tree, limits)
	if err != nil {
		return err
	}
	if gauge != nil {
		g.watch(gauge)
	}
	return setRules(g.tree, nil)
}

func (g *Group) watch(gauge memoryGauge) {
	out := sync.OnceFunc(func() { close(g.outOfMemory) })
	stop := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() { watchMemory(gauge, stop, out) })
	g.stopMemoryWatch = sync.OnceFunc(func() {
		close(stop)
		_ = gauge.alarms().Close()
		watcher.Wait()
		if gauge.read() == oomKilled {
			out()
		}
	})
}

// dir holds what the group keeps on the host.
func (g *Group) dir() string { return filepath.Join(groupsDir(g.host.runDir), g.name) }

// viewDir is what the group's processes see in place of the run folder.
func (g *Group) viewDir() string { return filepath.Join(g.dir(), "view") }

// OutOfMemory is closed when the group has run out of memory, and the caller
// should then destroy it. After Destroy it also tells whether that is why a
// process died.
func (g *Group) OutOfMemory() <-chan struct{} { return g.outOfMemory }

// Signal sends sig to every process in the group.
func (g *Group) Signal(sig syscall.Signal) error { return signal(g.members(), sig) }

// Wait returns once the group has no process, or with the error of ctx.
func (g *Group) Wait(ctx context.Context) error {
	members := g.members()
	return retry(ctx, func() error { return checkEmpty(members) })
}

// Destroy kills every process, and removes the group and its container.
// If ctx ends first, it returns what is in the way, and may be called again.
func (g *Group) Destroy(ctx context.Context) error {
	g.stopMemoryWatch()
	if err := destroy(ctx, g.members()); err != nil {
		return err
	}
	g.dropNamespaces()
	g.dropImage(ctx)
	// The processes are gone, so nobody need wait for a disk that is read-only.
	if g.removeDir() != nil {
		go func() { _ = retry(context.Background(), g.removeDir) }()
	}
	return nil
}

// removeDir looks first, since a read-only disk refuses to remove even what is not there.
func (g *Group) removeDir() error {
	if !exists(g.dir(), "") {
		return nil
	}
	return os.RemoveAll(g.dir())
}

func (g *Group) members() members {
	if g.tree != nil {
		return cgroupMembers{g.tree.dir(devices), g.tree.dirs()}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return markedMembers{mark: g.mark() + "\x00", leader: g.leader}
}

// mark is the variable that the processes of an unconfined group carry.
func (g *Group) mark() string { return markVariable + g.name }

// makeDirs makes folders that any user can enter, whatever the umask.
func makeDirs(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}
