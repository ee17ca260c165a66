// Package shim is the first code that runs in a task's process. The parent runs
// its own program again under [Name] and sends it a [Plan]. The shim carries
// that out and execs the command, so no helper stays behind.
//
// The two talk over one socket, which closes on exec: the parent takes silence
// for success, and anything else for a [Failure].
package shim

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// Name is the shim's argv[0].
const Name = "hotbay-shim"

// Plan is what the shim does.
type Plan struct {
	// Join lists the files to which it writes to enter its cgroups.
	Join []string
	// View is nil when it has no mount namespace of its own.
	View *View

	UID, GID int
	Groups   []int
	Memlock  unix.Rlimit

	Dir, Path string
	Args, Env []string
	// Parent is set by Start.
	Parent int
}

// View is a folder of device nodes, to be mounted over Target.
type View struct {
	Source, Target string
	Nodes          []Node
}

// Node is a node in the view that also covers the host's.
type Node struct {
	Own, Host string
}

// Failure is why the shim did not exec.
type Failure struct {
	Message string
	// InCommand tells a fault of the command from one of its confinement.
	InCommand bool
}

func (f *Failure) Error() string { return f.Message }

// Start starts cmd as a shim, and returns once it has run the plan's command.
// After a success the caller must wait for cmd.
func Start(ctx context.Context, cmd *exec.Cmd, plan Plan) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "shim"), os.NewFile(uintptr(pair[1]), "parent")
	defer ours.Close()

	// The environment is empty because the shim runs as root, and
	// /proc/self/exe still works after an upgrade has replaced the file.
	cmd.Path, cmd.Args, cmd.Env, cmd.ExtraFiles = "/proc/self/exe", []string{Name}, []string{}, []*os.File{theirs}
	err = cmd.Start()
	_ = theirs.Close()
	if err != nil {
		return err
	}

	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	plan.Parent = os.Getpid()
	if err = instruct(ours, plan); err != nil {
		_ = cmd.Process.Kill()
		go func() { _ = cmd.Wait() }() // it may be stuck in the kernel
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return err
}

func instruct(conn io.ReadWriter, plan Plan) error {
	message, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	if _, err := conn.Write(message); err != nil {
		return err
	}
	var failure Failure
	switch err := json.NewDecoder(conn).Decode(&failure); {
	case err == nil:
		return &failure
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}
