package cgroup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const udevData = "/run/udev/data"

// udevMounts give an image udevd's database. libudev listens for events only if udevd's control
// socket exists, so a stand-in takes the place of that.
func udevMounts() []shim.Mount {
	if !exists(udevData, "") {
		return nil
	}
	return []shim.Mount{{Source: udevData, Target: udevData}, {Source: os.DevNull, Target: "/run/udev/control"}}
}

// udevLinks returns those that udevd has made for a device, such as /dev/serial/by-id/NAME.
func udevLinks(d Device) (links []shim.Link) {
	kind := 'c'
	if d.Block {
		kind = 'b'
	}
	record, _ := os.ReadFile(fmt.Sprintf("%s/%c%d:%d", udevData, kind, d.Major, d.Minor)) // there may be no udevd
	for line := range strings.Lines(string(record)) {
		name, isLink := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "S:")
		if path := filepath.Join("/dev", name); isLink && filepath.IsLocal(name) && path != d.HostPath {
			links = append(links, shim.Link{Path: path, Target: d.HostPath})
		}
	}
	return links
}

// pathUpdater gives a running group the host's paths again after its devices have changed.
// The kernel drops the mount over a node when it removes that node.
//
// It works in the background, so that it never holds up a revocation.
type pathUpdater struct {
	// update costs little unless something has changed.
	update func(context.Context) error
	// failure is nil, or has the outcome of the latest update.
	failure atomic.Pointer[error]

	mu      sync.Mutex
	stop    context.CancelFunc
	stopped chan struct{}
}

// start updates now, and then a few more times: udevd makes its links a little later.
func (u *pathUpdater) start() {
	const firstPause, lastPause, timeout = 20 * time.Millisecond, 10 * time.Second, 30 * time.Second
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	u.mu.Lock()
	defer u.mu.Unlock()
	stopEarlier, earlier := u.stop, u.stopped
	u.stop, u.stopped = stop, stopped
	go func() {
		defer close(stopped)
		if earlier != nil {
			stopEarlier()
			<-earlier
		}
		for pause := firstPause; pause <= lastPause && ctx.Err() == nil; pause *= 2 {
			updating, cancel := context.WithTimeout(ctx, timeout)
			if err := u.update(updating); ctx.Err() == nil {
				u.failure.Store(&err)
			}
			cancel()
			wake.Sleep(ctx, pause)
		}
	}()
}

// retry starts again if the latest update has failed, and returns its error.
func (u *pathUpdater) retry() error {
	failure := u.failure.Load()
	if failure == nil || *failure == nil {
		return nil
	}
	u.start()
	return fmt.Errorf("cannot put its nodes at the host's paths: %w", *failure)
}

// close returns when no update is under way.
func (u *pathUpdater) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stop != nil {
		u.stop()
		<-u.stopped
	}
}
