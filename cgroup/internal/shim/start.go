// Package shim is the first code that runs in a task's process. The parent runs
// its own program again under [Name] and sends it a [Plan]. The shim carries
// that out and execs the command, so no helper stays behind.
//
// The two talk over one socket, which closes on exec: the parent takes silence
// for success, and anything else for a [Failure].
package shim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// Name is the shim's argv[0].
const Name = "hotbay-shim"

// FirstExtra is the descriptor that the first of a command's ExtraFiles becomes.
const FirstExtra = 4

// Plan is what the shim does.
type Plan struct {
	// Join lists the files to which it writes to enter its cgroups.
	Join []string
	// View is nil when it has no mount namespace of its own.
	View *View
	// Root, if set, takes the place of the host's file system. It needs View.
	Root *Root
	// Enter is the descriptor of the mount namespace in which an earlier shim
	// has built a root, or 0. It goes with neither View nor Root.
	Enter int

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
// After a success the caller must wait for cmd. If the plan has a root, the caller
// also gets the mount namespace with it, and must close that.
func Start(ctx context.Context, cmd *exec.Cmd, plan Plan) (namespace *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "shim"), os.NewFile(uintptr(pair[1]), "parent")
	defer ours.Close()

	// The environment is empty because the shim runs as root, and
	// /proc/self/exe still works after an upgrade has replaced the file.
	cmd.Path, cmd.Args, cmd.Env = "/proc/self/exe", []string{Name}, []string{}
	cmd.ExtraFiles = append([]*os.File{theirs}, cmd.ExtraFiles...)
	err = cmd.Start()
	_ = theirs.Close()
	if err != nil {
		return nil, err
	}

	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	if plan.Parent = os.Getpid(); plan.Root != nil {
		// Once it has its plan, it may be gone at any moment.
		namespace, err = os.Open("/proc/" + strconv.Itoa(cmd.Process.Pid) + "/ns/mnt")
	}
	if err == nil {
		err = instruct(ours, plan)
	}
	if err != nil {
		_ = namespace.Close() // it may be nil
		_ = cmd.Process.Kill()
		go func() { _ = cmd.Wait() }() // it may be stuck in the kernel
		return nil, cmp.Or(ctx.Err(), err)
	}
	return namespace, nil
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
