package claims

import (
	"runtime"
	"slices"
	"sync"
	"testing"
)

func TestClaimsThatEndDuringAnUpdateShareTheNext(t *testing.T) {
	const later = 50
	var e endings
	var batches []int
	var callers sync.WaitGroup
	waiting := func() int {
		e.mu.Lock()
		defer e.mu.Unlock()
		return len(e.waiting)
	}
	e.carryOut(new(Claim), func(batch []*ending) {
		batches = append(batches, len(batch))
		for range later {
			callers.Go(func() {
				own := e.carryOut(new(Claim), func(batch []*ending) {
					batches = append(batches, len(batch))
					for _, end := range batch {
						end.owes = true
					}
				})
				if !own.owes {
					t.Error("a caller has returned before its claim was recorded")
				}
			})
		}
		for waiting() < later {
			runtime.Gosched()
		}
	})
	callers.Wait()
	if !slices.Equal(batches, []int{1, later}) {
		t.Errorf("got batches of %v", batches)
	}
}
