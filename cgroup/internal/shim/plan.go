// Package shim is the first code that runs in a task's process. The parent runs
// its own program again under [Name] and sends it a [Plan]. The shim carries
// that out and execs the command, so no helper stays behind.
//
// The two talk over one socket. The parent sends a byte with the command's three
// streams, and then the plan. The socket closes on exec: the parent takes silence for
// success, and anything else for a [Failure]. If the plan asks for them, the shim first
// sends its [Namespaces].
package shim

import "golang.org/x/sys/unix"

// Name is the shim's argv[0].
const Name = "hotbay-shim"

// Plan is what the shim does.
type Plan struct {
	// Join lists the files to which it writes to enter its cgroups.
	Join []string
	// View is nil when it has no mount namespace of its own.
	View *View
	// Root, if set, takes the place of the host's file system. It needs View.
	Root *Root
	// Enter, if set, has it enter the namespaces that it was started beside. It goes
	// with neither View nor Root.
	Enter *Entry
	// Hold has it send its namespaces to the parent. It needs View, and is set by RunAndHold.
	Hold bool
	// Update, if set, is all that it does. It goes with UID and GID.
	Update *Update

	UID, GID int
	Groups   []int
	Memlock  unix.Rlimit

	Dir, Path string
	Args, Env []string
	// Chdir, if set, is entered from Dir as the user.
	Chdir string
	// Terminal makes standard input the terminal of a new session.
	Terminal bool
	// Parent is set by Run.
	Parent int
}

// Entry is how a shim joins an earlier one.
type Entry struct {
	// IPC is true if that has an IPC namespace.
	IPC bool
	// Nodes cover the host's again, since a card may have come back under another name.
	Nodes []Node
}

// View is a folder of device nodes, to be mounted over Target.
type View struct {
	Source, Target string
	Paths
	// Tmpfs are folders that get an empty tmpfs, if they are one on the host.
	Tmpfs []string
}

// Paths are where a group finds its devices outside the view.
type Paths struct {
	Nodes []Node
	// Links are only for an image, which lacks the host's.
	Links []Link
	// Generation changes with the devices, even if they come back to the same paths.
	Generation int
}

// Node is a node in the view that also covers the host's.
type Node struct {
	Own, Host string
	Block     bool
	// Number is 0 for a pty, which cannot be copied.
	Number uint64
}

// Link is a symbolic link below /dev.
type Link struct {
	Path, Target string
}

// Failure is why the shim did not exec.
type Failure struct {
	Message string
	// InCommand tells a fault of the command from one of its confinement.
	InCommand bool
}

func (f *Failure) Error() string { return f.Message }
