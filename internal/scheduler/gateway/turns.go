package gateway

import (
	"context"
	"sync"
)

// requestsAtOnce is how many requests one user may have under way on one host. An executor
// takes 16 in all, and learns only from a request whether its user is an owner.
const requestsAtOnce = 2

// asker is one user of one agent.
type asker struct{ user, agent string }

// turns makes a user's further requests wait, so that they leave room for those of the others.
type turns struct {
	mu    sync.Mutex
	lines map[asker]*line
}

type line struct {
	underWay chan struct{}
	// members counts those that wait too. The last one removes the line.
	members int
}

// take fails only if ctx ends.
func (t *turns) take(ctx context.Context, who asker) (release func(), _ error) {
	l := t.join(who)
	select {
	case l.underWay <- struct{}{}:
		return func() {
			<-l.underWay
			t.leave(who)
		}, nil
	case <-ctx.Done():
		t.leave(who)
		return nil, ctx.Err()
	}
}

func (t *turns) join(who asker) *line {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[asker]*line{}
	}
	if t.lines[who] == nil {
		t.lines[who] = &line{underWay: make(chan struct{}, requestsAtOnce)}
	}
	t.lines[who].members++
	return t.lines[who]
}

func (t *turns) leave(who asker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines[who].members--
	if t.lines[who].members == 0 {
		delete(t.lines, who)
	}
}
