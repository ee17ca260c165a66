package runner

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
)

func TestTheFirstResultAndTheEarliestDeadlineCount(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, began := newStopper(), time.Now()
		s.Stop(Killed.For(api.CauseKilled, "first"), time.Hour)
		time.Sleep(time.Second)
		s.Stop(Killed.For(api.CauseShutdown, "second"), 2*time.Second)
		s.Stop(Killed.For(api.CauseUnhealthy, "third"), time.Minute)
		<-s.overdue.Done()
		if got := s.Result(); got.Message != "first" || time.Since(began) != 3*time.Second {
			t.Errorf("got %+v after %s", got, time.Since(began))
		}
	})
}
