package agent

import (
	"sync/atomic"
	"time"
)

// outage makes an agent seem to restart, within one process.
type outage struct{ phase atomic.Int32 }

const (
	up = iota
	down
	recovering
)

func (f *outage) isUp() bool { return f.phase.Load() == up }

// Crash makes the agent drop its connections and answer nothing, as if it had
// died. The executor is left running.
func (a *Agent) Crash() {
	a.outage.phase.Store(down)
	if a.core.opts.Host == nil {
		a.providers.hangUp()
	}
	a.core.withExecutor((*executor).unsubscribe)
}

// Restart brings the agent back after Crash. It answers 503 at first, and then
// kills an executor that does not subscribe in time.
func (a *Agent) Restart() {
	if a.outage.phase.CompareAndSwap(down, recovering) {
		time.AfterFunc(250*time.Millisecond, func() { a.outage.finishRecovery(a.core) })
	}
}

func (f *outage) finishRecovery(c *core) {
	// The count is taken first, while the executor cannot subscribe yet.
	var recovered *executor
	var subscriptions int
	c.withExecutor(func(e *executor) { recovered, subscriptions = e, e.subscriptions })
	if !f.phase.CompareAndSwap(recovering, up) {
		return
	}
	time.AfterFunc(c.opts.ReregistrationTimeout, func() {
		c.withExecutor(func(e *executor) {
			if f.isUp() && e == recovered && e.subscriptions == subscriptions {
				c.destroy(e)
			}
		})
	})
}
