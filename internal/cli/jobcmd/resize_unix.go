//go:build unix

package jobcmd

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/hotbay/hotbay/api"
)

// watchWindow reports the terminal's size now and at each change, until ctx ends.
func watchWindow(ctx context.Context, resize func(api.Window)) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	defer signal.Stop(changed)
	for {
		resize(windowSize())
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
