// Package uevent reads the kernel's announcements of devices.
package uevent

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

// Event is "ACTION@PATH" followed by "KEY=value" fields, each ending in NUL.
type Event []byte

// Get returns a field's value, or "".
func (e Event) Get(key string) string {
	_, rest, _ := bytes.Cut(e, []byte("\x00"+key+"="))
	value, _, _ := bytes.Cut(rest, []byte{0})
	return string(value)
}

// Watch calls hint once it is listening, at each event that concerns the
// caller, and when events were lost, until ctx ends.
func Watch(ctx context.Context, concerns func(Event) bool, hint func()) error {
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
		failure = drain(func() ([]byte, error) {
			n, err := unix.Read(int(fd), buffer)
			return buffer[:max(n, 0)], err
		}, concerns, hint)
		return failure != nil
	})
	return cmp.Or(ctx.Err(), failure, err)
}

// drain reads until no event is waiting. After an overflow the kernel drops
// events, with no further notice, until the queue has been emptied. So the scan
// that heals it must come after that.
func drain(receive func() ([]byte, error), concerns func(Event) bool, hint func()) error {
	for overflowed := false; ; {
		switch event, err := receive(); {
		case err == nil:
			if concerns(event) {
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
