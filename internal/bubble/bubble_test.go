package bubble_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

// With the race detector, this crashes a plain synctest.Test.
func TestManyTimersAreDueAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const setters, each = 8, 5000
		var fired atomic.Int64
		var setting sync.WaitGroup
		for range setters {
			setting.Go(func() {
				for range each {
					time.AfterFunc(0, func() { fired.Add(1) })
					<-time.After(0)
				}
			})
		}
		setting.Wait()
		if synctest.Wait(); fired.Load() != setters*each {
			t.Errorf("%d timers fired, want %d", fired.Load(), setters*each)
		}
	})
}
