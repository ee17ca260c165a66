package shim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Shim is a process that awaits its plan. It exits if its parent does.
type Shim struct {
	*exec.Cmd
	socket int
}

// Start starts a shim in a process group of its own, and in the new namespaces that
// the clone flags name. The caller must call Run or Discard.
func Start(namespaces uintptr) (*Shim, error) { return start(namespaces) }

// StartBeside starts a shim for a plan that enters an earlier shim's namespaces.
func StartBeside(earlier Namespaces) (*Shim, error) { return start(0, earlier.Mount, earlier.IPC) }

func start(namespaces uintptr, extra ...*os.File) (*Shim, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "parent")
	defer theirs.Close()

	// The environment is empty because the shim runs as root, and
	// /proc/self/exe still works after an upgrade has replaced the file.
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{Name}, Env: []string{},
		ExtraFiles: append([]*os.File{theirs}, extra...), SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Cloneflags: namespaces},
	}
	if err = unix.SetNonblock(pair[0], true); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(pair[0]))
	}
	return &Shim{cmd, pair[0]}, nil
}

// Discard ends a shim that has had no plan.
func (s *Shim) Discard() {
	_ = unix.Close(s.socket)
	s.kill()
}

func (s *Shim) kill() {
	_ = s.Process.Kill()
	go func() { _ = s.Wait() }() // it may be stuck in the kernel
}

// Streams are a command's stdin, stdout and stderr. Each may be nil.
type Streams [3]*os.File

// Run returns once the shim has run the plan's command.
// After a success the caller must wait for it.
func (s *Shim) Run(ctx context.Context, plan Plan, streams Streams) error {
	err := streams.send(s.socket)
	ours := os.NewFile(uintptr(s.socket), "shim")
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	if err == nil {
		plan.Parent = os.Getpid()
		err = instruct(ours, plan)
	}
	if err != nil {
		s.kill()
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func (s Streams) send(socket int) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	defer runtime.KeepAlive(s)
	var fds []int
	for _, stream := range s {
		fds = append(fds, int(cmp.Or(stream, null).Fd()))
	}
	return os.NewSyscallError("send the streams", unix.Sendmsg(socket, []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL))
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
