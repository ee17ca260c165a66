package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	// staleAfter is how long a scan may take before its class is withheld.
	staleAfter = 5 * time.Second
	// rescanEvery is the backstop for events that never arrive.
	rescanEvery = 30 * time.Second
)

type (
	// watchFunc is the Watch method of a devicemgr.Watcher.
	watchFunc func(ctx context.Context, hint func()) error
	// scanFunc scans once, and returns a function that stores the result. A scan that
	// is not full may rely on events.
	scanFunc func(ctx context.Context, full bool) (commit func(), err error)
)

// runner keeps one source or plug-in running. It never has two scans under way.
type runner struct {
	device.Origin
	// watcher may be nil.
	watcher watchFunc
	// unchanged may be nil. If it returns true, the backstop needs no scan.
	unchanged func() bool
	// appendCards adds the cards of the latest scan that succeeded.
	appendCards func([]device.Card) []device.Card
	// A scan that takes longer than stale has failed, even if it goes on.
	interval, stale time.Duration
	created         time.Time
	hints           chan struct{}
	// ready is closed when the first scan may begin.
	ready chan struct{}
	stop  context.CancelFunc

	nextMu sync.Mutex
	// next is closed when the next scan to begin has been published.
	next chan struct{}
	// awaited is true if someone waits for that.
	awaited bool

	// The monitor's lock guards these.
	tried             bool
	scanErr, watchErr error
	problems          []string
}

func newRunner(origin device.Origin) *runner {
	return &runner{
		Origin: origin, interval: rescanEvery, stale: staleAfter, created: time.Now(),
		hints: make(chan struct{}, 1), ready: make(chan struct{}), next: make(chan struct{}),
		scanErr: errors.New("the first run has not finished"),
	}
}

// start has each event start a scan, and each scan's result published. The context
// that it returns ends when the runner is stopped.
func (r *runner) start(m *monitor.Monitor, scan scanFunc) context.Context {
	ctx, stop := context.WithCancel(m.Context)
	r.stop = stop
	m.Go(func() {
		r.watch(ctx, func(err error) { m.Update(func() { r.watchErr = err }) })
	})
	m.Go(func() {
		select {
		case <-r.ready:
		case <-ctx.Done():
		}
		r.scanAtHints(ctx, scan, func(commit func(), err error) {
			m.UpdateOnly(monitor.Cards, func() {
				r.tried = true
				r.scanErr = err
				if err == nil {
					commit()
				}
			})
		})
	})
	return ctx
}

// watch turns events into hints. It restarts a watch that fails, and reports nil once
// that is on again.
func (r *runner) watch(ctx context.Context, report func(error)) {
	if r.watcher == nil {
		r.hint()
		return
	}
	for retry := monitor.FirstRetry; ; retry = min(2*retry, rescanEvery) {
		recovered := sync.OnceFunc(func() { report(nil) })
		err := r.watcher(ctx, func() {
			recovered()
			r.hint()
		})
		if ctx.Err() != nil {
			return
		}
		report(fmt.Errorf("cannot watch for changes: %w", cmp.Or(err, errors.New("the watch ended"))))
		r.hint()
		if !wake.Sleep(ctx, retry) {
			return
		}
	}
}

func (r *runner) hint() { wake.Signal(r.hints) }

// scanAtHints scans at each hint, the first of which says that the watch is on.
func (r *runner) scanAtHints(ctx context.Context, scan scanFunc, publish func(commit func(), err error)) {
	timer := time.NewTimer(staleAfter)
	defer timer.Stop()
	var fullScanDue time.Time
	for retry := monitor.FirstRetry; ; {
		var isBackstop bool
		select {
		case <-ctx.Done():
		case <-r.hints:
		case <-timer.C:
			isBackstop = !fullScanDue.IsZero()
		}
		if ctx.Err() != nil {
			return
		}
		r.nextMu.Lock()
		done := r.next
		full := r.awaited || r.Class == "" || !time.Now().Before(fullScanDue)
		thisScan := scan
		if isBackstop && !r.awaited {
			thisScan = r.unlessUnchanged(scan)
		}
		r.next = make(chan struct{})
		r.awaited = false
		r.nextMu.Unlock()

		commit, err := r.scanOnce(ctx, thisScan, full, func() { publish(nil, fmt.Errorf("it has not answered for %s", r.stale)) })
		if ctx.Err() == nil {
			publish(commit, err)
		}
		close(done)

		if err != nil {
			timer.Reset(retry)
			retry = min(2*retry, rescanEvery)
			fullScanDue = time.Time{}
			continue
		}
		retry = monitor.FirstRetry
		if full {
			fullScanDue = time.Now().Add(r.interval)
		}
		timer.Reset(time.Until(fullScanDue))
	}
}

func (r *runner) unlessUnchanged(scan scanFunc) scanFunc {
	return func(ctx context.Context, full bool) (func(), error) {
		if r.unchanged != nil && r.unchanged() {
			return func() {}, nil
		}
		return scan(ctx, full)
	}
}

// scanOnce abandons a scan only when ctx ends, since sysfs can block for ever.
func (r *runner) scanOnce(ctx context.Context, scan scanFunc, full bool, stale func()) (func(), error) {
	var commit func()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		commit, err = scan(ctx, full)
	}()
	for slow := time.After(r.stale); ; {
		select {
		case <-done:
			return commit, err
		case <-slow:
			stale()
		case <-ctx.Done():
			// A plug-in needs a moment to kill what it has started.
			monitor.WaitAll(context.Background(), 100*time.Millisecond, done)
			return nil, ctx.Err()
		}
	}
}

// requestFullScan makes the next scan a full one. The channel is closed when that has
// been published.
func (r *runner) requestFullScan() <-chan struct{} {
	r.nextMu.Lock()
	defer r.nextMu.Unlock()
	r.awaited = true
	return r.next
}

// rescan is requestFullScan for a scan that starts now.
func (r *runner) rescan() <-chan struct{} {
	defer r.hint()
	return r.requestFullScan()
}

func (r *runner) fault() error { return cmp.Or(r.scanErr, r.watchErr) }

// unknownReason is why the runner's cards cannot be relied on, or "".
func (r *runner) unknownReason() string {
	if err := r.fault(); err != nil {
		return fmt.Sprintf("%s: %.200v", r.Name, err)
	}
	return ""
}
