// Package capacity turns a changing snapshot into a bounded stream of reports.
package capacity

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	// The pause after a report doubles for as long as changes keep coming.
	shortestPause = 50 * time.Millisecond
	longestPause  = 200 * time.Millisecond
	// Hurry cuts a pause down to hurriedPause. On a large host, where a report costs more,
	// it leaves pausePerDevice for each device.
	hurriedPause   = 5 * time.Millisecond
	pausePerDevice = 40 * time.Microsecond
	// window is how many reports may await the agent's acknowledgement. Past
	// it, changes merge, so an absent agent costs no memory.
	window = 8
	// overhead is roughly what the agent stores for an update besides its data.
	overhead = 400
)

// Reporter numbers the reports of one epoch, over all its capacity tasks.
type Reporter struct {
	snapshot func() (api.Report, <-chan struct{})
	features []api.Feature
	epoch    string
	resync   chan struct{}
	hurry    chan struct{}

	// running is held throughout Run, and guards generation.
	running    sync.Mutex
	generation uint64
}

// NewReporter reports what snapshot returns: a full report, and a channel that
// is closed when that is out of date.
func NewReporter(snapshot func() (api.Report, <-chan struct{}), features []api.Feature) *Reporter {
	return &Reporter{
		snapshot: snapshot, features: features, epoch: strings.ToLower(rand.Text()), resync: make(chan struct{}, 1), hurry: make(chan struct{}, 1),
	}
}

// Resync makes the next report a full one, and sends it without a change.
func (r *Reporter) Resync() { wake.Signal(r.resync) }

// Hurry says that a task has given devices back. The next job may be waiting for
// them, so the pause after the last report is cut short.
func (r *Reporter) Hurry() { wake.Signal(r.hurry) }

// Run is one capacity task. It sends a full report and then differences, until
// ctx ends or it has sent budget bytes. The first report is not counted, so
// that a large host does not rotate for ever. send returns a channel that is
// closed on acknowledgement.
func (r *Reporter) Run(ctx context.Context, budget int, send func(data []byte) <-chan struct{}) {
	r.running.Lock()
	defer r.running.Unlock()
	wake.Take(r.resync) // the first report answers it

	var last api.Report
	var unacknowledged []<-chan struct{}
	for full, pause := true, shortestPause; ctx.Err() == nil; {
		wake.Take(r.hurry) // this snapshot answers it
		now, changed := r.snapshot()
		now.Epoch, now.Generation, now.Features = r.epoch, r.generation+1, r.features
		report, news := last.Diff(now)
		if full {
			report, news = now, true
		}
		if news {
			data, _ := json.Marshal(report) // plain data always encodes
			unacknowledged = append(unacknowledged, send(data))
			r.generation++
			if last.Full {
				if budget -= len(data) + overhead; budget <= 0 {
					return
				}
			}
			last = now

			r.rest(ctx, pause, len(now.Devices))
			if len(unacknowledged) == window {
				wait(ctx, unacknowledged[0])
				unacknowledged = unacknowledged[1:]
			}
		}

		if full = wake.Take(r.resync); full || wake.Take(changed) {
			pause = min(2*pause, longestPause)
			continue
		}
		pause = shortestPause
		select {
		case <-changed:
		case <-r.resync:
			full = true
		case <-ctx.Done():
		}
	}
}

// rest is the pause after a report.
func (r *Reporter) rest(ctx context.Context, pause time.Duration, devices int) {
	least := min(pause, max(hurriedPause, time.Duration(devices)*pausePerDevice))
	wait(ctx, time.After(least))
	select {
	case <-time.After(pause - least):
	case <-r.hurry:
	case <-ctx.Done():
	}
}

func wait[T any](ctx context.Context, c <-chan T) {
	select {
	case <-c:
	case <-ctx.Done():
	}
}
