package nodes

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// answerLife is how long one answer of the master serves everyone who asks.
	answerLife = 250 * time.Millisecond
	askTimeout = 3 * time.Second
)

// Master is a [*scheduler.Client].
type Master interface {
	Agents(context.Context) ([]scheduler.AgentState, error)
}

// masterView asks the master on demand, one question at a time.
type masterView struct {
	master Master

	mu         sync.Mutex
	answeredAt time.Time
	states     []scheduler.AgentState
	err        error
}

// agents must not be modified.
func (v *masterView) agents(ctx context.Context) ([]scheduler.AgentState, error) {
	oldest := time.Now().Add(-answerLife)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.answeredAt.Before(oldest) {
		// Others may be waiting for this answer.
		ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), askTimeout, errors.New("it does not answer"))
		defer cancel()
		v.states, v.err = v.master.Agents(ctx)
		v.answeredAt = time.Now()
	}
	return v.states, v.err
}
