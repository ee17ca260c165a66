package shim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Shim is a process that awaits its plan. It exits if its parent does.
type Shim struct {
	*exec.Cmd
	// Waited is the processor time that it had used when it got its plan.
	Waited time.Duration
	socket int
}

// ErrGone means that a shim has died before it had read its plan, and so has done nothing.
var ErrGone = errors.New("the shim has died")

// Start starts a shim in a process group of its own, and with ownIPC in a new IPC
// namespace. The caller must call Run, RunAndHold or Discard.
func Start(ownIPC bool) (*Shim, error) {
	if ownIPC {
		return start(unix.CLONE_NEWIPC)
	}
	return start(0)
}

// StartBeside starts a shim for a plan that enters an earlier shim's namespaces.
func StartBeside(earlier Namespaces) (*Shim, error) { return start(0, earlier.Mount, earlier.IPC) }

func start(namespaces uintptr, extra ...*os.File) (*Shim, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "parent")
	defer theirs.Close()

	// The shim runs as root, so it inherits no variable. With its own two, the runtime starts
	// few threads, and none that works while it waits. /proc/self/exe still works after an
	// upgrade has replaced the file.
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{Name}, Env: []string{"GOMAXPROCS=1", "GOGC=off"},
		ExtraFiles: append([]*os.File{theirs}, extra...), SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Cloneflags: namespaces},
	}
	if err = unix.SetNonblock(pair[0], true); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(pair[0]))
	}
	return &Shim{Cmd: cmd, socket: pair[0]}, nil
}

// Discard ends a shim that has had no plan. The channel is closed when it has exited.
func (s *Shim) Discard() <-chan struct{} {
	_ = unix.Close(s.socket)
	return s.kill()
}

func (s *Shim) kill() <-chan struct{} {
	_ = s.Process.Kill()
	exited := make(chan struct{})
	go func() { // it may be stuck in the kernel
		defer close(exited)
		_ = s.Wait()
	}()
	return exited
}

// Streams are a command's stdin, stdout and stderr. Each may be nil.
type Streams [3]*os.File

// Run returns once the shim has run the plan's command.
// After a success the caller must wait for it.
func (s *Shim) Run(ctx context.Context, plan Plan, streams Streams) error {
	_, err := s.run(ctx, plan, streams)
	return err
}

// RunAndHold is Run for a plan with a View. It returns the command's namespaces.
func (s *Shim) RunAndHold(ctx context.Context, plan Plan, streams Streams) (Namespaces, error) {
	plan.Hold = true
	return s.run(ctx, plan, streams)
}

func (s *Shim) run(ctx context.Context, plan Plan, streams Streams) (Namespaces, error) {
	s.Waited = cpuTime(s.Process.Pid)
	err := streams.send(s.socket)
	ours := &channel{File: os.NewFile(uintptr(s.socket), "shim")}
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	if err == nil {
		plan.Parent = os.Getpid()
		err = instruct(ours, plan)
	}
	held := takeNamespaces(ours.received, s.SysProcAttr.Cloneflags&unix.CLONE_NEWIPC != 0)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		err = fmt.Errorf("%w: %w", ErrGone, err)
	} else if err == nil && plan.Hold && held.Mount == nil {
		err = errors.New("the shim's namespaces have not arrived")
	}
	if err != nil {
		held.Close()
		s.kill()
		return Namespaces{}, cmp.Or(ctx.Err(), err)
	}
	return held, nil
}

// cpuTime reads a process's clock, whose id is as clock_getcpuclockid(3) makes it.
func cpuTime(pid int) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &used) // one that has died has used none
	return time.Duration(used.Nano())
}

// channel is the parent's end of the socket. It keeps the descriptors that come with what it reads.
type channel struct {
	*os.File
	received []int
}

func (c *channel) Read(data []byte) (n int, err error) {
	conn, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	rights := make([]byte, unix.CmsgSpace(2*4))
	var size, flags int
	closed := conn.Read(func(fd uintptr) bool {
		n, size, flags, _, err = unix.Recvmsg(int(fd), data, rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := cmp.Or(closed, err); err != nil {
		return 0, err
	}
	c.received = append(c.received, descriptorsIn(rights[:size])...)
	switch {
	case flags&unix.MSG_CTRUNC != 0:
		return 0, fmt.Errorf("receive the namespaces: %w", unix.EMFILE)
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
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
