package ledger

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

const (
	fastPoll = 500 * time.Millisecond
	slowPoll = 30 * time.Second
)

// Watch calls check whenever the ledger may have changed, until ctx ends. It
// also polls: often while busy returns true, after a write has failed, and while
// the folder cannot be watched, as before the first executor has made it.
func (l *Ledger) Watch(ctx context.Context, busy func() bool, check func()) {
	folder := pathwatch.NewFolder(l.dir, l.isOwnOrDraft)
	defer folder.Close()
	poll := time.NewTicker(fastPoll)
	defer poll.Stop()
	for {
		watching := folder.Watch()
		check()
		failed := l.failed
		if watching && !busy() {
			poll.Reset(slowPoll)
		} else {
			poll.Reset(fastPoll)
			failed = nil // or a stream of failures would put the poll off
		}
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return
			case <-folder.Changed():
				waiting = false
			case <-failed:
				poll.Reset(fastPoll)
				failed = nil
			case <-poll.C:
				waiting = false
			}
		}
	}
}

func (l *Ledger) isOwnOrDraft(path string) bool {
	return strings.HasSuffix(path, draftSuffix) || filepath.Base(path) == l.name+claimsSuffix
}
