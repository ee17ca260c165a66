package shim

import (
	"errors"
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

// takeNamespaces takes over the descriptors that [sendNamespaces] has sent.
func takeNamespaces(fds []int, ownIPC bool) (n Namespaces) {
	for i, fd := range fds {
		switch {
		case i == 0:
			n.Mount = os.NewFile(uintptr(fd), "mount namespace")
		case i == 1 && ownIPC:
			n.IPC = os.NewFile(uintptr(fd), "IPC namespace")
		default:
			_ = unix.Close(fd)
		}
	}
	return n
}

// sendNamespaces gives the parent those of the calling thread. They go with a newline,
// which the parent's JSON decoder takes for silence.
func sendNamespaces() error {
	var fds []int
	for _, name := range []string{"mnt", "ipc"} {
		fd, err := unix.Open("/proc/thread-self/ns/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.ENOENT) && name == "ipc" {
			break // the kernel has none
		} else if err != nil {
			return err
		}
		fds = append(fds, fd)
	}
	return unix.Sendmsg(socketFD, []byte("\n"), unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
}

// copyMounts gives the calling thread, which must be locked, a mount namespace of its own.
// A shim does so only once it has its plan. Until then it has the host's, so however long
// it waits, it misses no mount and pins none.
func copyMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	return moveOtherThreads()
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
	return moveOtherThreads()
}

// moveOtherThreads gives the runtime's other threads the caller's root. They still have the
// host's, where run_dir is not hidden, and a link of the task's can lead there through /proc.
// They share their folders, so any one can move them all.
func moveOtherThreads() error {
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
