// Package lane runs file operations that may never return, as on a frozen disk
// or a lost mount. They run one at a time, so a stall costs one goroutine, and
// callers stop waiting once the operation under way is overdue.
package lane

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrStalled means that an operation is overdue. It may yet take effect.
var ErrStalled = errors.New("it does not answer")

// Lane is safe for concurrent use.
type Lane struct {
	timeout time.Duration
	changed func()
	turn    chan struct{}

	mu sync.Mutex
	// stalled is closed while the operation under way is overdue.
	stalled chan struct{}
}

// New returns a lane that calls changed when it stalls, and when it recovers.
func New(timeout time.Duration, changed func()) *Lane {
	return &Lane{timeout: timeout, changed: changed, turn: make(chan struct{}, 1), stalled: make(chan struct{})}
}

// Do runs op after those before it, and returns its error. Time in the queue does
// not count towards the timeout. On a lane that is stalled it fails at once.
func (l *Lane) Do(ctx context.Context, op func() error) error {
	select {
	case l.turn <- struct{}{}:
	case <-l.stall():
		return ErrStalled
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	stalled, result := l.stall(), make(chan error, 1)
	go func() {
		err := l.watch(op)
		<-l.turn
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-stalled:
		return ErrStalled
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// watch has the lane stalled from the timeout until op returns.
func (l *Lane) watch(op func() error) error {
	stalled, announced := l.stall(), make(chan struct{})
	overdue := time.AfterFunc(l.timeout, func() {
		close(stalled)
		l.changed()
		close(announced)
	})
	err := op()
	if !overdue.Stop() {
		<-announced
		l.mu.Lock()
		l.stalled = make(chan struct{})
		l.mu.Unlock()
		l.changed()
	}
	return err
}

// Stalled reports whether the operation under way is overdue.
func (l *Lane) Stalled() bool {
	select {
	case <-l.stall():
		return true
	default:
		return false
	}
}

// Wait returns when the lane is idle or stalled.
func (l *Lane) Wait() { _ = l.Do(context.Background(), func() error { return nil }) }

func (l *Lane) stall() chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stalled
}
