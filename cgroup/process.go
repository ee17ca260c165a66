package cgroup

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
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
	// Chdir, if set, is entered from Dir, with only the user's own access.
	Chdir string
	// Stdin, Stdout and Stderr may be nil.
	Stdin, Stdout, Stderr *os.File
	// Terminal starts a session, whose controlling terminal is Stdin.
	Terminal bool
}

// Self is the Path of the program that calls Start, also in an image if that program
// is static. Such a command is a helper: it does not count as the group's first process.
const Self = "/proc/self/exe"

// ErrCommand means that confinement worked, but the program could not be run,
// or that the group's image cannot run any.
var ErrCommand = errors.New("cannot run the command")

// Process is a command that has started.
type Process struct {
	pid    int
	done   chan struct{}
	status syscall.WaitStatus
}

// watchProcess reaps the child when it exits, and tells what it has used.
func watchProcess(pid int, exited func(*syscall.Rusage)) *Process {
	p := &Process{pid: pid, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		awaitExit(pid)
		var used syscall.Rusage
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = syscall.Wait4(pid, &p.status, 0, &used)
		}
		exited(&used)
	}()
	return p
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
