package cgroup

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

// earlyLife is how long a shim waits for the start that was expected.
const earlyLife = 100 * time.Millisecond

// earlyShim has been started before its group was made.
type earlyShim struct {
	// started is closed when the others are set. shim is nil if it could not start.
	started chan struct{}
	shim    *shim.Shim
	// mounts is the mount table, opened before the shim got its copy.
	mounts int
}

// Expect says that a command is about to be started. Much of that is the start of the
// shim, which then goes on while the caller makes the group. It does not block.
func (h *Host) Expect() {
	early := &earlyShim{started: make(chan struct{})}
	if !h.early.CompareAndSwap(nil, early) {
		return
	}
	go func() {
		defer close(early.started)
		var err error
		if early.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			early.shim, _ = shim.Start(h.namespaceFlags()) // the next try gives the error
		}
	}()
	time.AfterFunc(earlyLife, func() {
		if h.early.CompareAndSwap(early, nil) {
			if s := early.take(); s != nil {
				s.Discard()
			}
		}
	})
}

func (h *Host) takeShim() (*shim.Shim, error) {
	if early := h.early.Swap(nil); early != nil {
		if s := early.take(); s != nil {
			return s, nil
		}
	}
	return shim.Start(h.namespaceFlags())
}

// take returns nil if the shim's mounts may be out of date, as after a prepare step.
func (e *earlyShim) take() *shim.Shim {
	if <-e.started; e.mounts >= 0 {
		defer unix.Close(e.mounts)
	}
	if e.shim == nil {
		return nil
	}
	if changed, err := unix.Poll([]unix.PollFd{{Fd: int32(e.mounts), Events: unix.POLLPRI}}, 0); changed > 0 || err != nil {
		e.shim.Discard()
		return nil
	}
	return e.shim
}
