package lane

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// Queue holds writes that nobody waits for. It is safe for concurrent use.
type Queue struct {
	lane *Lane
	// Added is signalled when there is something to run.
	Added chan struct{}

	mu      sync.Mutex
	pending map[string]*write
}

type write struct{ run func() error }

// NewQueue returns a queue whose writes run in that lane.
func NewQueue(lane *Lane) *Queue {
	return &Queue{lane: lane, Added: make(chan struct{}, 1), pending: map[string]*write{}}
}

// Add replaces a write of the same key that has yet to succeed. It does not block.
func (q *Queue) Add(key string, run func() error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending[key] = &write{run}
	wake.Signal(q.Added)
}

// Run tries each write once, and keeps those that fail. Calls must not overlap.
func (q *Queue) Run() (err error) {
	q.mu.Lock()
	batch := maps.Clone(q.pending)
	q.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(batch)) {
		failure := q.lane.Do(context.Background(), batch[key].run)
		if errors.Is(failure, ErrStalled) {
			return failure
		}
		q.mu.Lock()
		if failure != nil {
			err = failure
		} else if q.pending[key] == batch[key] {
			delete(q.pending, key)
		}
		q.mu.Unlock()
	}
	return err
}
