package udev

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// kernelGroup carries the kernel's own events, which come with or without udevd.
const kernelGroup = 1

// Watch implements [devicemgr.Source].
func (c Class) Watch(ctx context.Context, hint func()) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return fmt.Errorf("open the uevent socket: %w", err)
	}
	socket := os.NewFile(uintptr(fd), "uevents")
	defer socket.Close()
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: kernelGroup}); err != nil {
		return fmt.Errorf("bind the uevent socket: %w", err)
	}
	conn, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

	hint()
	buffer := make([]byte, 8192)
	var failure error
	err = conn.Read(func(fd uintptr) bool {
		failure = c.drain(func() ([]byte, error) {
			n, err := unix.Read(int(fd), buffer)
			return buffer[:max(n, 0)], err
		}, hint)
		return failure != nil
	})
	return cmp.Or(ctx.Err(), failure, err)
}

// drain reads until no event is waiting. After an overflow the kernel drops
// events, with no further notice, until the queue has been emptied. So the scan
// that heals it must come after that.
func (c Class) drain(receive func() ([]byte, error), hint func()) error {
	for overflowed := false; ; {
		switch event, err := receive(); {
		case err == nil:
			if c.concerns(event) {
				hint()
			}
		case errors.Is(err, unix.ENOBUFS):
			overflowed = true
			hint()
		case errors.Is(err, unix.EAGAIN):
			if overflowed {
				hint()
			}
			return nil
		case !errors.Is(err, unix.EINTR):
			return fmt.Errorf("read the uevent socket: %w", err)
		}
	}
}

// concerns reports whether an event could change a scan. An event is
// "ACTION@PATH" followed by "KEY=value" fields, each ending in NUL. A card's
// nodes may be in any subsystem, and a parent gains attributes when it is bound.
func (c Class) concerns(event []byte) bool {
	for field := range bytes.SplitSeq(event, []byte{0}) {
		switch string(field) {
		case "SUBSYSTEM=" + c.Subsystem, "ACTION=bind", "ACTION=unbind", "ACTION=move":
			return true
		}
		if bytes.HasPrefix(field, []byte("MAJOR=")) {
			return true
		}
	}
	return false
}
