package shim

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The descriptors of a shim. The last two are those of a shim that joins another's namespaces.
const (
	socketFD = 3 + iota
	mountFD
	ipcFD
)

// Namespaces are those of a group's first shim, held open for the later ones.
type Namespaces struct {
	// Mount is nil if none are held. IPC is also nil if that is the host's.
	Mount, IPC *os.File
}

// Close may be called again.
func (n *Namespaces) Close() {
	_ = errors.Join(n.Mount.Close(), n.IPC.Close()) // either may be nil
	*n = Namespaces{}
}

// Namespaces opens those that the shim was started with. Call it before Run: once the
// shim has its plan, it may be gone at any moment.
func (s *Shim) Namespaces() (n Namespaces, err error) {
	n.Mount, err = os.Open(fmt.Sprintf("/proc/%d/ns/mnt", s.Process.Pid))
	if err == nil && s.SysProcAttr.Cloneflags&unix.CLONE_NEWIPC != 0 {
		n.IPC, err = os.Open(fmt.Sprintf("/proc/%d/ns/ipc", s.Process.Pid))
	}
	if err != nil {
		n.Close()
	}
	return n, err
}

// enter moves the calling thread, which must be locked, into an earlier shim's namespaces.
func (e *Entry) enter() error {
	if e.IPC {
		if err := unix.Setns(ipcFD, unix.CLONE_NEWIPC); err != nil {
			return err
		}
	}
	if err := enterMounts(mountFD); err != nil {
		return err
	}
	return coverAll(e.Nodes)
}

func enterMounts(namespace int) error {
	// A thread can enter only if it shares its folders with no other.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := errors.Join(unix.Setns(namespace, unix.CLONE_NEWNS), unix.Close(namespace)); err != nil {
		return err
	}
	// The runtime's other threads still have the host's root, where run_dir is
	// not hidden, and a link of the task's can lead there through /proc. They
	// share their folders, so any one can move them all.
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	moved := make(chan error)
	go func() {
		err := unix.Fchdir(root)
		if err == nil {
			err = unix.Chroot(".")
		}
		moved <- err
	}()
	return errors.Join(<-moved, unix.Close(root))
}
