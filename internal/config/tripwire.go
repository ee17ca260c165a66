package config

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// longestSleep bounds the wait for a change that the kernel does not tell of, such as one through mmap.
const longestSleep = 30 * time.Second

// localFileSystems change only through this kernel.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
}

// tripwire spares an idle program the polling of a file. It trips at any change to the file,
// to a folder on the way there, or to the mounts. It uses fanotify, since each user gets only
// 128 instances of inotify, and the devices need those. A nil one cannot be set.
type tripwire struct {
	// events is from fanotify, mounts is the mount table, and stop is an eventfd.
	events, mounts, stop int
}

// newTripwire returns nil if the kernel has none to give.
func newTripwire() *tripwire {
	events, err1 := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_REPORT_FID|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY)
	mounts, err2 := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	stop, err3 := unix.Eventfd(0, unix.EFD_CLOEXEC)
	w := &tripwire{events, mounts, stop}
	if errors.Join(err1, err2, err3) != nil {
		w.close()
		return nil
	}
	return w
}

func (w *tripwire) close() {
	if w != nil {
		_ = errors.Join(unix.Close(w.events), unix.Close(w.mounts), unix.Close(w.stop)) // any may be -1
	}
}

// set reports whether each change from now on will trip the wire.
func (w *tripwire) set(path string) bool {
	if w == nil || unix.FanotifyMark(w.events, unix.FAN_MARK_FLUSH, 0, unix.AT_FDCWD, "") != nil {
		return false
	}
	for old, n := make([]byte, 4096), 1; n > 0; {
		n, _ = unix.Read(w.events, old)
	}
	if !filepath.IsAbs(path) {
		dir, err := unix.Getwd()
		if err != nil {
			return false
		}
		path = dir + "/" + path
	}
	return w.markTrail(path)
}

// markTrail marks each folder before it looks inside, so that nothing can change unseen in between.
func (w *tripwire) markTrail(path string) bool {
	const maxLinks = 40 // as in the kernel
	at, rest := "/", strings.Split(path, "/")
	for links := 0; w.mark(at) && links <= maxLinks; {
		if len(rest) == 0 {
			return true
		}
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.ENOENT):
			return true
		case err != nil:
			at = next
			continue
		case filepath.IsAbs(target):
			at = "/"
		}
		if !w.mark(next) { // for a change of the link's owner
			return false
		}
		rest = append(strings.Split(target, "/"), rest...)
		links++
	}
	return false
}

func (w *tripwire) mark(path string) bool {
	mask := uint64(unix.FAN_ATTRIB | unix.FAN_MODIFY | unix.FAN_CLOSE_WRITE)
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		mask = unix.FAN_ATTRIB | unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_ONDIR
	}
	var disk unix.Statfs_t
	return unix.Statfs(path, &disk) == nil && slices.Contains(localFileSystems, uint32(disk.Type)) &&
		unix.FanotifyMark(w.events, unix.FAN_MARK_ADD|unix.FAN_MARK_DONT_FOLLOW, mask, unix.AT_FDCWD, path) == nil
}

// wait returns when the wire has tripped or ctx has ended, or at the latest after the timeout.
func (w *tripwire) wait(ctx context.Context, timeout time.Duration) {
	told := make(chan struct{})
	unregister := context.AfterFunc(ctx, func() {
		defer close(told)
		_, _ = unix.Write(w.stop, []byte{1, 0, 0, 0, 0, 0, 0, 1})
	})
	watched := []unix.PollFd{{Fd: int32(w.events), Events: unix.POLLIN}, {Fd: int32(w.mounts), Events: unix.POLLPRI}, {Fd: int32(w.stop), Events: unix.POLLIN}}
	_, _ = unix.Poll(watched, int(timeout.Milliseconds())) // to return early does no harm
	if !unregister() {
		<-told // or else it could write after close
	}
}
