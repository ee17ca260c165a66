package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

// Command is a program to run in a group.
type Command struct {
	// Path is looked up in Env's PATH, as the group's user.
	Path string
	// Args start with argv[0].
	Args []string
	// Env is the whole environment. It applies only after privileges are dropped.
	Env []string
	// Dir is the working folder: an absolute path without links. In a confined
	// group the path works even if the user may not enter its parents. With
	// an image it is any path in that, and so is Path.
	Dir string
	// Stdout and Stderr may be nil.
	Stdout, Stderr *os.File
}

// ErrCommand means that confinement worked, but the program could not be run,
// or that the group's image cannot run any.
var ErrCommand = errors.New("cannot run the command")

// Process is a command that has started.
type Process struct {
	pid    int
	done   chan struct{}
	status syscall.WaitStatus
}

// Start runs a command in the group, and returns once the program has replaced
// the shim. ctx bounds only the start.
//
// The command leads a process group but not a session. A session's leader takes
// the first serial card that it opens for its terminal, and dies of SIGHUP when
// that is pulled.
func (g *Group) Start(ctx context.Context, c Command) (*Process, error) {
	var failure *shim.Failure
	cmd, err := g.runShim(ctx, c)
	switch {
	case errors.As(err, &failure) && failure.InCommand:
		return nil, fmt.Errorf("%w: %w", ErrCommand, err)
	case err != nil:
		return nil, fmt.Errorf("confine the process: %w", err)
	}

	p := &Process{pid: cmd.Process.Pid, done: make(chan struct{})}
	g.mu.Lock()
	if g.leader == 0 {
		g.leader = p.pid
	}
	g.mu.Unlock()
	_ = cmd.Process.Release() // its descriptor would be a second one for the process
	go func() {
		defer close(p.done)
		awaitExit(p.pid)
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = syscall.Wait4(p.pid, &p.status, 0, nil)
		}
	}()
	return p, nil
}

// awaitExit waits without the thread that wait4 would take for each task. On a kernel
// before 5.3 it returns at once.
func awaitExit(pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	_ = unix.SetNonblock(fd, true) // or else Read fails
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	if conn, err := pidfd.SyscallConn(); err == nil {
		_ = conn.Read(func(fd uintptr) bool {
			exited, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return exited > 0 || err != nil
		})
	}
}

// runShim has the first process build the group's mounts. Where those have files of
// their own, in an image or a tmpfs, the later processes join the first.
func (g *Group) runShim(ctx context.Context, c Command) (*shim.Shim, error) {
	g.starting.Lock()
	defer g.starting.Unlock()
	plan := g.plan(c)
	if g.namespaces.Mount != nil {
		plan.Enter = &shim.Entry{IPC: g.namespaces.IPC != nil}
		if g.image == nil {
			plan.Enter.Nodes = plan.View.Nodes
		}
		plan.View = nil
		s, err := shim.StartBeside(g.namespaces)
		if err != nil {
			return nil, err
		}
		return s, s.Run(ctx, plan, c.Stdout, c.Stderr)
	}

	if g.image != nil {
		g.addRoot(&plan)
	}
	s, err := g.host.takeShim()
	if err != nil {
		return nil, err
	}
	if g.image != nil || plan.View != nil && len(plan.View.Tmpfs) > 0 {
		if g.namespaces, err = s.Namespaces(); err != nil {
			s.Discard()
			return nil, err
		}
	}
	if err := s.Run(ctx, plan, c.Stdout, c.Stderr); err != nil {
		g.namespaces.Close()
		return nil, err
	}
	return s, nil
}

func (g *Group) plan(c Command) shim.Plan {
	plan := shim.Plan{
		Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir,
		UID: g.user.UID, GID: g.user.GID, Groups: g.user.Groups,
		Memlock: g.host.memlock,
	}
	if g.tree == nil {
		plan.Env = append(slices.Clone(c.Env), g.mark())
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
	plan.View = &shim.View{Source: g.viewDir(), Target: g.host.runDir, Tmpfs: *g.host.ownTmpfs}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, d := range g.devices {
		if g.copied(d) {
			plan.View.Nodes = append(plan.View.Nodes, shim.Node{Own: g.DevicePath(d.Name), Host: d.HostPath})
		}
	}
	return plan
}

// Done is closed when the process has exited. Its children may live on.
func (p *Process) Done() <-chan struct{} { return p.done }

// Status waits for the process to exit, and says how it did.
func (p *Process) Status() syscall.WaitStatus {
	<-p.done
	return p.status
}

// Kill kills the process and those of its children that stayed in its process
// group. The rest of the [Group] runs on.
func (p *Process) Kill() {
	_ = unix.Kill(-p.pid, unix.SIGKILL) // they may all have exited
}
