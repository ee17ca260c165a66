package executor

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
)

func TestTheFirstEndingAndTheEarliestDeadlineCount(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, began := newStopper(), time.Now()
		s.stop(killed(api.CauseKilled, "first"), time.Hour)
		time.Sleep(time.Second)
		s.stop(killed(api.CauseShutdown, "second"), 2*time.Second)
		s.stop(killed(api.CauseUnhealthy, "third"), time.Minute)
		<-s.overdue.Done()
		if got := s.verdict(); got.message != "first" || time.Since(began) != 3*time.Second {
			t.Errorf("got %+v after %s", got, time.Since(began))
		}
	})
}
