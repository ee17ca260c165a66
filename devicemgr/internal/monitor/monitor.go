// Package monitor is the lock and the lifetime that the parts of one registry share.
//
// Each part owns its state, but a decision needs them all as they are at one
// moment, so one lock guards them. "The lock" in a part's comments is this one.
// It is never held while a source, a plug-in or a claim's holder is called, nor
// while the state folder is used. Whoever also needs the ledger's lock takes that first.
package monitor

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// FirstRetry is the first pause of a back-off.
const FirstRetry = 250 * time.Millisecond

// Monitor is locked to read the parts. Every change goes through Update.
type Monitor struct {
	sync.Mutex
	// Context ends at Close.
	Context context.Context

	cancel    context.CancelFunc
	workers   sync.WaitGroup
	reconcile func() time.Time
	timer     *time.Timer
	// updated is closed and replaced at the end of each update.
	updated chan struct{}
	// changing is the scope of the update that is under way, or Claims.
	changing Scope
	versions [Anything + 1]uint64
}

// Scope is how much an update may change. Each includes those before it. What is derived
// from the parts is kept for as long as the [Monitor.Version] of its inputs stays the same.
type Scope int

// The scopes.
const (
	// Claims are those in the ledger, whose replica has a version of its own.
	Claims Scope = iota
	// Cards are the results of sources and plug-ins.
	Cards
	Anything
)

// New returns a monitor that calls reconcile, under the lock, after each change.
// reconcile returns when it must run again even if nothing changes, or zero.
func New(reconcile func() time.Time) *Monitor {
	m := &Monitor{reconcile: reconcile, updated: make(chan struct{})}
	m.Context, m.cancel = context.WithCancel(context.Background())
	m.timer = time.AfterFunc(math.MaxInt64, func() { m.UpdateIfOpen(func() {}) })
	return m
}

// Update makes any change under the lock, and then reconciles.
func (m *Monitor) Update(change func()) { m.UpdateOnly(Anything, change) }

// UpdateOnly is Update for a change that stays within a scope, or else calls Widen.
func (m *Monitor) UpdateOnly(scope Scope, change func()) {
	m.Lock()
	defer m.Unlock()
	m.changing = scope
	change()
	m.settle()
	m.timer.Stop()
	if next := m.reconcile(); !next.IsZero() {
		m.timer.Reset(time.Until(next))
	}
	m.settle()
	close(m.updated)
	m.updated = make(chan struct{})
}

// Widen says that the update under way has changed that much. The caller holds the lock.
func (m *Monitor) Widen(scope Scope) { m.changing = max(m.changing, scope) }

// Version differs after each update of that scope or a wider one, and at each call during
// such an update. The caller holds the lock.
func (m *Monitor) Version(scope Scope) uint64 {
	m.advance()
	return m.versions[scope]
}

func (m *Monitor) advance() {
	for scope := range m.changing + 1 {
		m.versions[scope]++
	}
}

func (m *Monitor) settle() {
	m.advance()
	m.changing = Claims
}

// UpdateIfOpen is Update for a goroutine that may outlive Close.
func (m *Monitor) UpdateIfOpen(change func()) {
	if m.Context.Err() == nil {
		m.Update(change)
	}
}

// WaitUntil calls done under the lock, now and after each update, until it returns
// true. WaitUntil returns false if ctx ends first.
func (m *Monitor) WaitUntil(ctx context.Context, done func() bool) bool {
	for ctx.Err() == nil {
		m.Lock()
		updated, ok := m.updated, done()
		m.Unlock()
		if ok {
			return true
		}
		select {
		case <-updated:
		case <-ctx.Done():
		}
	}
	return false
}

// Go runs work in a goroutine that Close waits for.
func (m *Monitor) Go(work func()) { m.workers.Go(work) }

// OnSignal starts a worker that calls try at each signal, and after a failure
// again with back-off.
func (m *Monitor) OnSignal(signals <-chan struct{}, try func() error) {
	m.Go(func() {
		for {
			select {
			case <-signals:
			case <-m.Context.Done():
				return
			}
			for pause := FirstRetry; try() != nil; pause = min(2*pause, 5*time.Second) {
				if !wake.Sleep(m.Context, pause) {
					return
				}
			}
		}
	})
}

// Close stops the workers, and waits for them.
func (m *Monitor) Close() {
	m.cancel()
	m.workers.Wait()
	m.timer.Stop()
}

// Earliest returns the earliest of the times that are after now, or zero.
func Earliest(now time.Time, times ...time.Time) (first time.Time) {
	for _, t := range times {
		if t.After(now) && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// WaitAll waits until every channel is closed, or the timeout is up.
func WaitAll(ctx context.Context, timeout time.Duration, all ...<-chan struct{}) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, done := range all {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
