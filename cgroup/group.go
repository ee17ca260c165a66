package cgroup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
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
// Destroy again, OutOfMemory and Usage.
type Group struct {
	host *Host
	name string
	user User
	// dir has what the group keeps on the host. Its processes see viewDir in place of the run folder.
	dir, viewDir string
	// tree is nil when the host confines nothing.
	tree *hierarchy

	devices  deviceSet
	launcher launcher
	paths    pathUpdater
	// image is nil for a group that runs on the host's file system.
	image *groupImage
	// leader is the pid of the first process.
	leader atomic.Int64
	meter  meter

	outOfMemory     chan struct{}
	stopMemoryWatch func()
}

func newGroup(h *Host, name string, user User) *Group {
	g := &Group{host: h, name: name, user: user, launcher: launcher{shims: h.shims}, outOfMemory: make(chan struct{}), stopMemoryWatch: func() {}}
	g.dir = filepath.Join(groupsDir(h.runDir), name)
	g.viewDir = filepath.Join(g.dir, "view")
	nodes := filepath.Join(g.viewDir, "devices")
	g.devices = deviceSet{user: user, hostDir: nodes, groupDir: nodes, stagingDir: g.dir}
	g.paths.update = func(ctx context.Context) error { return g.launcher.update(ctx, g.user, g.hostPaths) }
	if h.tree != nil {
		g.tree = h.tree.child(name)
		g.devices.tree = g.tree
		g.devices.groupDir = filepath.Join(h.runDir, "devices")
	}
	return g
}

func (g *Group) create(limits Limits) error {
	if g.tree == nil {
		return makeDirs(g.dir, g.viewDir)
	}
	// Only root may enter, so the nodes can be reached only through the mount.
	if err := errors.Join(makeDirs(filepath.Dir(g.dir)), os.Mkdir(g.dir, 0o700)); err != nil {
		return err
	}
	if err := makeDirs(g.viewDir); err != nil {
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
		g.stopMemoryWatch = watchMemory(gauge, g.outOfMemory)
	}
	return setRules(g.tree, nil)
}

// SetDevices replaces the group's devices, also while it runs. Those that stay
// are never interrupted. Taking one away closes no descriptor that is open.
func (g *Group) SetDevices(devices []Device) error {
	err := g.devices.replace(devices)
	if g.tree != nil && g.launcher.used.Load() {
		g.paths.start()
	}
	return err
}

func (g *Group) hostPaths() shim.Paths { return g.devices.paths(g.image) }

// RestoreDevices gives the group back what a parent cgroup has taken from it. On v1, a
// parent's denial removes the rule from all its children, and lifting the denial does
// not put it back. While a parent denies a device, the error is [ErrDeniedAbove].
func (g *Group) RestoreDevices() error { return errors.Join(g.devices.restore(), g.paths.retry()) }

// DevicePath is where the group's processes find the device of that name.
func (g *Group) DevicePath(name string) string { return g.devices.groupPath(name) }

// Listen makes a socket that only the group's user can reach. It stays until the group is
// destroyed. path is where the group's processes find it.
func (g *Group) Listen(name string) (listener net.Listener, path string, _ error) {
	view, err := os.Open(g.viewDir)
	if err != nil {
		return nil, "", err
	}
	defer view.Close()
	short := fmt.Sprintf("/proc/self/fd/%d/%s", view.Fd(), name) // a socket's path has at most 107 bytes
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
	if err != nil {
		return nil, "", err
	}
	socket.SetUnlinkOnClose(false)
	if err := errors.Join(os.Chmod(short, 0o600), os.Chown(short, g.user.UID, -1)); err != nil {
		return nil, "", errors.Join(err, socket.Close())
	}
	return socket, filepath.Join(filepath.Dir(g.devices.groupDir), name), nil
}

// UseImage gives the group's processes the files of an image in place of the
// host's, with one writable layer among them. They keep the host's /proc, /sys,
// /etc/hosts and /etc/resolv.conf, and share its other namespaces. With devices they
// can read udevd's database.
//
// Call it at most once, and not during or after Start. If it fails, the group
// is good only to be destroyed.
func (g *Group) UseImage(ctx context.Context, image Image) (config ImageConfig, err error) {
	if g.host.images == nil {
		return ImageConfig{}, errors.New("this host has no container runtime")
	}
	g.image, config, err = g.host.images.create(ctx, image, g.name, g.dir)
	return config, err
}

// Start runs a command in the group, and returns once the program has replaced
// the shim. ctx bounds only the start.
//
// Unless it has a terminal, the command leads a process group but not a session. A
// session's leader would take the first serial card that it opens for its terminal,
// and die of SIGHUP when that is pulled.
func (g *Group) Start(ctx context.Context, c Command) (*Process, error) {
	cmd, err := g.launcher.run(ctx, func() shim.Plan { return g.plan(c) }, shim.Streams{c.Stdin, c.Stdout, c.Stderr})
	if failure, ok := errors.AsType[*shim.Failure](err); ok && failure.InCommand {
		return nil, fmt.Errorf("%w: %w", ErrCommand, err)
	} else if err != nil {
		return nil, fmt.Errorf("confine the process: %w", err)
	}
	if g.image != nil && exists(udevData, "") {
		g.paths.start() // udevd may have yet to make its links
	}
	g.meter.discount(cmd.Waited)
	pid := cmd.Process.Pid
	if c.Path != Self {
		g.leader.CompareAndSwap(0, int64(pid))
	}
	_ = cmd.Process.Release() // its descriptor would be a second one for the process
	return watchProcess(pid, g.meter.noteExit), nil
}

// plan tells the shim how to confine itself to the group.
func (g *Group) plan(c Command) shim.Plan {
	plan := shim.Plan{
		Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, Chdir: c.Chdir, Terminal: c.Terminal,
		UID: g.user.UID, GID: g.user.GID, Groups: g.user.Groups,
		Memlock: g.host.memlock,
	}
	if g.tree == nil {
		plan.Env = append(slices.Clone(c.Env), markVariable+g.name)
		return plan
	}
	// On v1 it is enough to move the thread that will exec, which spares the
	// kernel a lock on every fork on the host.
	join := "tasks"
	if g.tree.unified {
		join = "cgroup.procs"
	}
	for _, dir := range g.tree.dirs() {
		plan.Join = append(plan.Join, filepath.Join(dir, join))
	}
	plan.View = &shim.View{Source: g.viewDir, Target: g.host.runDir, Tmpfs: g.host.shims.tmpfs, Paths: g.hostPaths()}
	if g.image != nil {
		plan.Root = new(g.image.root)
		if len(plan.View.Nodes) > 0 {
			plan.Root.Mounts = slices.Concat(plan.Root.Mounts, udevMounts())
		}
		if slices.ContainsFunc(plan.View.Nodes, shim.Node.IsUSB) && exists(shim.USBFolder, "") {
			plan.Root.Mounts = append(plan.Root.Mounts, shim.Mount{Source: shim.USBFolder, Target: shim.USBFolder})
		}
	}
	return plan
}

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
	g.paths.close()
	g.launcher.close()
	if g.image != nil {
		g.image.drop(ctx)
	}
	// The processes are gone, so nobody need wait for a disk that is read-only.
	if g.removeDir() != nil {
		go func() { _ = retry(context.Background(), g.removeDir) }()
	}
	return nil
}

// removeDir checks first, since a read-only disk refuses to remove even what is not there.
func (g *Group) removeDir() error {
	if !exists(g.dir, "") {
		return nil
	}
	return os.RemoveAll(g.dir)
}

func (g *Group) members() members {
	if g.tree != nil {
		return cgroupMembers{g.tree.dir(devices), g.tree.dirs()}
	}
	return markedMembers{mark: markVariable + g.name + "\x00", leader: int(g.leader.Load())}
}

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
