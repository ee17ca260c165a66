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
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Shim is a process that awaits its plan. It exits if its parent does.
type Shim struct {
	*exec.Cmd
	socket int
}

// Start starts a shim in a process group of its own, and if asked in a mount
// namespace of its own. The caller must call Run or Discard.
func Start(ownMounts bool, extra ...*os.File) (*Shim, error) {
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
		ExtraFiles: append([]*os.File{theirs}, extra...), SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if ownMounts {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNS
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

// Run returns once the shim has run the plan's command, whose streams may be nil.
// After a success the caller must wait for it. If the plan has a root, the caller
// also gets the mount namespace with it, and must close that.
func (s *Shim) Run(ctx context.Context, plan Plan, stdout, stderr *os.File) (namespace *os.File, err error) {
	err = sendStreams(s.socket, stdout, stderr)
	ours := os.NewFile(uintptr(s.socket), "shim")
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	if plan.Parent = os.Getpid(); err == nil && plan.Root != nil {
		// Once it has its plan, it may be gone at any moment.
		namespace, err = os.Open("/proc/" + strconv.Itoa(s.Process.Pid) + "/ns/mnt")
	}
	if err == nil {
		err = instruct(ours, plan)
	}
	if err != nil {
		_ = namespace.Close() // it may be nil
		s.kill()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return namespace, nil
}

func sendStreams(socket int, stdout, stderr *os.File) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	stdout, stderr = cmp.Or(stdout, null), cmp.Or(stderr, null)
	defer runtime.KeepAlive([]*os.File{stdout, stderr})
	return os.NewSyscallError("send the streams", unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(stdout.Fd()), int(stderr.Fd())), nil, unix.MSG_NOSIGNAL))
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
