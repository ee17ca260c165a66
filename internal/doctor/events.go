package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/devicemgr/udev"
)

const (
	// hostUsers is the inode that the kernel gives the first user namespace.
	hostUsers = 0xEFFFFFFD
	// probe belongs to this network namespace, and an event for it changes nothing.
	probe        = "/sys/class/net/lo/uevent"
	eventTimeout = 5 * time.Second
)

var errNoProbe = errors.New("no trial event can be sent")

// Events has the kernel announce the loopback device, and listens as a class does.
func Events(ctx context.Context) []Finding {
	const remedy = "Run Hotbay on the host's network, with the host's /sys, and let it open netlink sockets. Until then a card may take 30 s to show."
	if isCutOff() {
		return []Finding{fail("the kernel tells of no device in a network namespace that belongs to a user namespace", remedy)}
	}
	switch err := hearProbe(ctx); {
	case errors.Is(err, errNoProbe):
		return []Finding{skip("the kernel's socket can be opened, but " + err.Error())}
	case errors.Is(err, context.DeadlineExceeded):
		return []Finding{warn(fmt.Sprintf("a trial event did not arrive within %s", eventTimeout), remedy)}
	case err != nil:
		return []Finding{fail(err.Error(), "Let Hotbay open netlink sockets, which a seccomp filter or systemd's RestrictAddressFamilies may forbid.")}
	default:
		return []Finding{ok("a trial event arrived from the kernel")}
	}
}

// isCutOff is false if the owner cannot be seen, which is then a user namespace above ours.
func isCutOff() bool {
	network, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return false
	}
	defer network.Close()
	owner, err := unix.IoctlRetInt(int(network.Fd()), unix.NS_GET_USERNS)
	if err != nil {
		return false
	}
	defer unix.Close(owner)
	var stat unix.Stat_t
	return unix.Fstat(owner, &stat) == nil && stat.Ino != hostUsers
}

func hearProbe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	var hints int
	var unsent error
	// The first hint says that it listens.
	err := udev.Class{Subsystem: "net"}.Watch(ctx, func() {
		hints++
		if hints == 1 {
			unsent = os.WriteFile(probe, []byte("change"), 0)
		}
		if hints > 1 || unsent != nil {
			cancel()
		}
	})
	if unsent != nil {
		return fmt.Errorf("%w: %w", errNoProbe, unsent)
	} else if hints > 1 {
		return nil
	}
	return err
}
