package jobcmd

import (
	"context"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// watchWindow reports the terminal's size now and at each change, until ctx ends. Windows
// has no signal for that.
func watchWindow(ctx context.Context, resize func(api.Window)) {
	var last api.Window
	for more := true; more; more = wake.Sleep(ctx, cmdutil.PollInterval) {
		if now := windowSize(); now != last {
			last = now
			resize(now)
		}
	}
}
