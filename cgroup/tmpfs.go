package cgroup

import (
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

const sharedMemory = "/dev/shm"

// UseOwnTmpfs gives each confined group an empty tmpfs in place of each of these
// folders that is a tmpfs on the host. With /dev/shm comes an IPC namespace, for
// System V's shared memory. All of it is freed with the group. What a group leaves in
// the host's stays charged to the caller's cgroup, and can get the caller killed.
//
// A group's later commands then join the mounts of its first. Call it before Expect
// and NewGroup.
func (h *Host) UseOwnTmpfs(dirs ...string) { *h.ownTmpfs = slices.Clone(dirs) }

// namespaceFlags are the clone flags of the namespaces that each group has.
func (h *Host) namespaceFlags() uintptr {
	switch {
	case h.tree == nil:
		return 0
	case slices.Contains(*h.ownTmpfs, sharedMemory):
		return unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	default:
		return unix.CLONE_NEWNS
	}
}

// dropNamespaces returns when the memory in the group's namespaces is free, since an
// agent lowers the executor's limit as soon as it hears that a task has ended.
func (g *Group) dropNamespaces() {
	g.starting.Lock()
	defer g.starting.Unlock()
	if g.namespaces.IPC != nil {
		removeSegments(g.namespaces.IPC)
	}
	g.namespaces.Close()
}

// removeSegments frees the shared memory of an IPC namespace that has no process. The
// kernel would do so by itself, but only some time after the namespace is closed. So a
// failure here leaks nothing.
func removeSegments(namespace *os.File) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/ipc")
	if err != nil {
		return
	}
	defer own.Close()
	if unix.Setns(int(namespace.Fd()), unix.CLONE_NEWIPC) != nil {
		return
	}
	_ = os.WriteFile("/proc/sys/kernel/shm_rmid_forced", []byte("1"), 0)
	// The thread cannot simply end, as that would kill the processes that it has started.
	_ = unix.Setns(int(own.Fd()), unix.CLONE_NEWIPC)
}
