package lane

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func TestAStallFailsItsCallersUntilItEnds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var changes, runs atomic.Int32
		l, thaw := New(time.Minute, func() { changes.Add(1) }), make(chan error)
		op := func() error {
			runs.Add(1)
			return <-thaw
		}
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				if err := l.Do(t.Context(), op); !errors.Is(err, ErrStalled) {
					t.Errorf("got %v", err)
				}
			})
		}
		callers.Wait()
		stalledAt := time.Now()
		if err := l.Do(t.Context(), op); !errors.Is(err, ErrStalled) || time.Since(stalledAt) > 0 || runs.Load() != 1 {
			t.Errorf("got %v after %s, and %d runs", err, time.Since(stalledAt), runs.Load())
		}
		close(thaw)
		synctest.Wait()
		if err := l.Do(t.Context(), op); err != nil || l.Stalled() || changes.Load() != 2 {
			t.Errorf("got %v, and %d changes", err, changes.Load())
		}
	})
}

func TestALongQueueIsNoStall(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		l := New(time.Minute, func() { t.Error("it stalled") })
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				err := l.Do(t.Context(), func() error {
					time.Sleep(59 * time.Second)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	})
}

func TestAQueueKeepsOnlyTheLatestWriteUntilItSucceeds(t *testing.T) {
	q, full := NewQueue(New(time.Hour, func() {})), errors.New("full")
	results := []error{full, nil}
	q.Add("a", func() error { return errors.New("it was replaced") })
	q.Add("a", func() (err error) {
		err, results = results[0], results[1:]
		return err
	})
	if first, second, third := q.Run(), q.Run(), q.Run(); !errors.Is(first, full) || second != nil || third != nil || len(results) > 0 {
		t.Errorf("got %v, %v and %v", first, second, third)
	}
}
