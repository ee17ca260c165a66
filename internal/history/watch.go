//go:build linux

package history

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
)

const (
	watchLock = "watch.lock"
	// retryEvery is how often a watcher tries for the lock, or to write again.
	retryEvery = time.Second
	// checkEvery is how often the one that has the lock, and nothing to do, sees that it still has.
	checkEvery = 30 * time.Second
	// warmUp is how long a process that has just started is not believed when it
	// calls a device unknown: it has yet to hear from Slurm.
	warmUp = 5 * time.Second
)

// Host is where a watcher learns of devices. A [*devicemgr.Registry] is one.
type Host interface {
	Settle(ctx context.Context)
	Snapshot() (api.Report, <-chan struct{})
}

// Watch says what to record the devices of.
type Watch struct {
	StateDir string
	Host     Host
	// Slurm is true if reports are incomplete until they have its load.
	Slurm bool
	// Stopwatch may be nil.
	Stopwatch *Stopwatch
	Log       *slog.Logger
}

// Start records what happens to the host's devices, whenever no other process does.
func (w Watch) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		(&watcher{Watch: w, writer: writer{folder: folderIn(w.StateDir), log: w.Log}}).run(ctx)
	}()
	return func() {
		cancel()
		await(done)
	}
}

type watcher struct {
	Watch
	writer
	began time.Time
	// lock is nil while another process has it.
	lock *os.File
	// known has the history's latest event for each device that is there.
	known map[string]Event
	// behind is true if known may be from before a time when nobody watched.
	behind bool
	// recorded is the report that known is up to date with, if there is one.
	recorded api.Report
	// provisional is true if recorded is from the warm-up.
	provisional bool
}

func (w *watcher) run(ctx context.Context) {
	defer w.releaseLock()
	w.Host.Settle(ctx)
	w.began = time.Now()
	for ctx.Err() == nil {
		var changed <-chan struct{}
		if w.acquireLock() {
			changed = w.record()
		}
		pause := retryEvery
		if changed != nil && time.Since(w.began) > warmUp+retryEvery {
			pause = checkEvery
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			if w.lock != nil && w.acquireLock() {
				w.record()
			}
		}
	}
}

func (w *watcher) acquireLock() bool {
	if w.lock != nil && isAt(w.lock, w.folder.path(watchLock)) {
		return true
	}
	w.releaseLock()
	var err error
	if w.lock, err = w.folder.tryLock(watchLock); w.lock != nil {
		w.known = map[string]Event{}
		w.behind = true
		_, err = w.folder.read(`"device":`, w.learn)
	}
	if err != nil {
		w.note(err)
		w.releaseLock()
	}
	return w.lock != nil
}

func (w *watcher) releaseLock() {
	_ = w.lock.Close() // it is empty, and may be nil
	w.lock = nil
}

func (w *watcher) learn(event Event) {
	switch event.Kind {
	case Arrived, Changed:
		w.known[event.Device] = event
	case Left:
		delete(w.known, event.Device)
	default:
	}
}

// record returns a channel that is closed when there is more to record.
func (w *watcher) record() <-chan struct{} {
	report, changed := w.Host.Snapshot()
	if w.Slurm && report.Slurm == nil {
		return changed
	}
	warmingUp := time.Since(w.began) < warmUp
	if w.provisional && !warmingUp {
		w.recorded = api.Report{} // a device that is still unknown is news now
	}
	devices, gone := w.newsIn(report)
	events := differences(w.known, devices, gone, warmingUp)
	for i := range events {
		e := &events[i]
		e.Time = time.Now()
		e.Late = w.behind
		if !e.Late && e.Kind != Changed {
			e.Latency = api.Duration(w.Stopwatch.take(e.Device))
		}
	}
	w.behind = !w.write(events)
	if w.behind {
		return nil
	}
	for _, event := range events {
		w.learn(event)
	}
	w.recorded, w.provisional = report, warmingUp
	return changed
}

// newsIn returns the devices that may differ from what is known, and the ids of those that have gone.
func (w *watcher) newsIn(report api.Report) (devices []api.Device, gone []string) {
	if w.recorded.Full && !w.behind {
		diff, _ := w.recorded.Diff(report)
		return diff.Devices, diff.Removed
	}
	w.recorded = api.Report{}
	absent := maps.Clone(w.known)
	for _, d := range report.Devices {
		delete(absent, d.ID)
	}
	return report.Devices, slices.Sorted(maps.Keys(absent))
}

// differences leaves claims out, since each executor knows its own exactly.
func differences(known map[string]Event, devices []api.Device, gone []string, warmingUp bool) (events []Event) {
	for _, d := range devices {
		now := Event{Kind: Arrived, Device: d.ID, Class: d.Class}
		if !slices.Contains([]api.State{api.Free, api.Claimed, api.Mesos, api.Reserved}, d.State) {
			now.State, now.Reason = d.State, fmt.Sprintf("%.300s", d.Reason)
		}
		if before, ok := known[d.ID]; ok {
			now.Kind = Changed
			if before.State == now.State && before.Reason == now.Reason || warmingUp && now.State == api.Unknown {
				continue
			}
		}
		events = append(events, now)
	}
	for _, id := range gone {
		events = append(events, Event{Kind: Left, Device: id, Class: known[id].Class})
	}
	return events
}
