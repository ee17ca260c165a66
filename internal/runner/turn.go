package runner

import (
	"context"
	"sync"
	"time"
)

// turnTimeout is how long one launch may keep the next waiting, with each of
// its user lookup and its claim.
const turnTimeout = 500 * time.Millisecond

// turn is a launch's place in the queue for devices. The first come is the
// first served however long the queue is, but a slow one loses its place.
type turn struct {
	// due is closed when every earlier turn has ended, and over when this one has too.
	due, over chan struct{}
	// end may be called more than once, and before the turn is due.
	end  func()
	slow *time.Timer
}

// turnAfter joins the queue. previous is nil for the first launch.
func turnAfter(previous *turn) *turn {
	t := &turn{due: make(chan struct{}), over: make(chan struct{})}
	if previous == nil {
		close(t.due)
	} else {
		t.due = previous.over
	}
	t.end = sync.OnceFunc(func() {
		go func() {
			<-t.due
			close(t.over)
		}()
	})
	t.slow = time.AfterFunc(turnTimeout, t.end)
	return t
}

// wait returns when the turn is due. Waiting does not count as being slow.
func (t *turn) wait(ctx context.Context) error {
	t.slow.Stop()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	select {
	case <-t.due:
		t.slow.Reset(turnTimeout)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
