package devicemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// staleAfter is how long a scan may take before its class is withheld.
	staleAfter = 5 * time.Second
	// rescanEvery is the backstop for events that never arrive.
	rescanEvery = 30 * time.Second
	firstRetry  = 250 * time.Millisecond
)

// feed keeps one source running. It never has two scans under way.
type feed struct {
	class  string
	source Source
	hints  chan struct{}
	stop   context.CancelFunc

	nextMu sync.Mutex
	// next is closed when the next scan to begin has been published.
	next chan struct{}

	// These belong to the registry, under its lock.
	inventory         Inventory
	scanErr, watchErr error
}

func newFeed(class string, source Source) *feed {
	return &feed{class: class, source: source, hints: make(chan struct{}, 1), next: make(chan struct{})}
}

func (f *feed) fault() error { return cmp.Or(f.scanErr, f.watchErr) }

func (f *feed) hint() { poke(f.hints) }

// nextScan is closed once a scan that has not begun yet is done.
func (f *feed) nextScan() <-chan struct{} {
	f.nextMu.Lock()
	defer f.nextMu.Unlock()
	return f.next
}

// scan scans at each hint, the first of which says that the watch is on. An
// error is published with no inventory.
func (f *feed) scan(ctx context.Context, publish func(Inventory, error)) {
	timer := time.NewTimer(staleAfter)
	defer timer.Stop()
	for retry := firstRetry; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.hints:
		case <-timer.C:
		}
		f.nextMu.Lock()
		done := f.next
		f.next = make(chan struct{})
		f.nextMu.Unlock()

		inventory, err := f.scanOnce(ctx, func() {
			publish(Inventory{}, fmt.Errorf("a scan has taken more than %s", staleAfter))
		})
		if ctx.Err() == nil {
			publish(inventory, err)
		}
		close(done)

		if err == nil {
			retry = firstRetry
			timer.Reset(rescanEvery)
		} else {
			timer.Reset(retry)
			retry = min(2*retry, rescanEvery)
		}
	}
}

// scanOnce abandons a scan only when ctx ends, since sysfs can block for ever.
func (f *feed) scanOnce(ctx context.Context, stale func()) (Inventory, error) {
	var inventory Inventory
	result := make(chan error, 1)
	go func() {
		var err error
		inventory, err = f.source.Scan(ctx)
		result <- err
	}()
	for slow := time.After(staleAfter); ; {
		select {
		case err := <-result:
			return inventory, err
		case <-slow:
			stale()
		case <-ctx.Done():
			return Inventory{}, ctx.Err()
		}
	}
}

// watch restarts the source's watch when it fails, and reports nil once it is
// on again.
func (f *feed) watch(ctx context.Context, report func(error)) {
	for retry := firstRetry; ; retry = min(2*retry, rescanEvery) {
		recovered := sync.OnceFunc(func() { report(nil) })
		err := f.source.Watch(ctx, func() {
			recovered()
			f.hint()
		})
		if ctx.Err() != nil {
			return
		}
		report(fmt.Errorf("cannot watch for changes: %w", cmp.Or(err, errors.New("the watch ended"))))
		f.hint()
		select {
		case <-ctx.Done():
			return
		case <-time.After(retry):
		}
	}
}

// rescan waits for a fresh scan of each feed, or for patience to run out.
func rescan(ctx context.Context, patience time.Duration, feeds []*feed) {
	var scans []<-chan struct{}
	for _, f := range feeds {
		scans = append(scans, f.nextScan())
		f.hint()
	}
	await(ctx, patience, scans)
}

func await(ctx context.Context, patience time.Duration, all []<-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, done := range all {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

// poke signals a one-slot channel, merging with a signal that is still there.
func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
