// Package wake has the small ways in which a loop rests and is woken.
package wake

import (
	"context"
	"time"
)

// Signal sends on a one-slot channel, unless a signal is still there.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Take takes a signal if there is one, and never waits. A closed channel always has one.
func Take(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Sleep returns false, at once, if ctx ends.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
