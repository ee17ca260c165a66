package capacity

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
)

// bench is a host with one device, and a framework that follows it.
type bench struct {
	*Reporter
	t *testing.T
	// acknowledgement is closed, unless the agent is away.
	acknowledgement chan struct{}

	mu      sync.Mutex
	reason  string
	changed chan struct{}
	view    api.Report
	reports []api.Report
}

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{t: t, changed: make(chan struct{}), acknowledgement: make(chan struct{})}
	b.Reporter = NewReporter(func() (api.Report, <-chan struct{}) {
		b.mu.Lock()
		defer b.mu.Unlock()
		return api.Report{Version: api.Version, Full: true, Devices: []api.Device{{ID: "a", Reason: b.reason}}}, b.changed
	}, []api.Feature{api.FeatureIsolation})
	return b
}

func start(t *testing.T) *bench {
	t.Helper()
	b := newBench(t)
	close(b.acknowledgement)
	go b.Run(t.Context(), 1<<30, b.receive)
	time.Sleep(time.Second)
	return b
}

func (b *bench) receive(data []byte) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	report, err := api.ParseReport(data)
	if err == nil {
		b.view, err = b.view.Apply(report)
	}
	if b.reports = append(b.reports, report); err != nil {
		b.t.Error(err)
	}
	return b.acknowledgement
}

func (b *bench) set(reason string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.reason, b.changed = reason, make(chan struct{})
}

func (b *bench) expect(reason string, fewest, most int) {
	b.t.Helper()
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	if got := b.view.Devices[0].Reason; got != reason || len(b.reports) < fewest || len(b.reports) > most {
		b.t.Fatalf("the framework sees %q after %d reports, want %q after %d to %d", got, len(b.reports), reason, fewest, most)
	}
}

func TestTheFirstChangeAfterAQuietSpellGoesAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := start(t)
		b.set("changed")
		b.expect("changed", 2, 2)
		if first, second := b.reports[0], b.reports[1]; !first.Full || first.Features == nil || second.Full || second.Features != nil {
			t.Errorf("got %+v and then %+v", first, second)
		}
	})
}

func TestACardThatFlaps1000TimesCausesFewUpdates(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := start(t)
		for i := range 2000 {
			b.set(fmt.Sprint(i))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(longestPause)
		b.expect("1999", 3, 15)
	})
}

func TestAnUnchangedStateSendsNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := start(t)
		b.set("")
		time.Sleep(24 * time.Hour)
		b.expect("", 1, 1)
	})
}

func TestResyncsAreAnsweredInFullAndMerged(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := start(t)
		for range 1000 {
			b.Resync()
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Second)
		b.expect("", 3, 10)
		for i, report := range b.reports {
			if !report.Full || report.Generation != uint64(i+1) {
				t.Errorf("report %d is %+v", i+1, report)
			}
		}
	})
}

func TestReportsDoNotPileUpWhileTheAgentIsAway(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t)
		go b.Run(t.Context(), 1<<30, b.receive)
		for i := 1; i <= 100; i++ {
			time.Sleep(time.Second)
			b.set(fmt.Sprint(i))
		}
		b.expect(fmt.Sprint(window-1), window, window)
		close(b.acknowledgement)
		b.expect("100", window+1, window+1)
	})
}

func TestTheBudgetEndsATaskButNotWithItsFirstReport(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := newBench(t)
		for round := 1; round <= 2; round++ {
			time.AfterFunc(time.Hour, func() { b.set(fmt.Sprint(round)) })
			b.Run(t.Context(), 1, b.receive)
			b.expect(fmt.Sprint(round), 2*round, 2*round)
		}
	})
}

func TestADeviceThatATaskGivesBackIsReportedSoon(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b := start(t)
		b.Hurry() // it is not kept for a later pause
		b.set("claimed")
		b.expect("claimed", 2, 2)
		b.set("free")
		time.Sleep(2 * hurriedPause)
		b.expect("claimed", 2, 2)
		b.Hurry()
		b.expect("free", 3, 3)

		b.set("claimed")
		b.Hurry()
		b.expect("free", 3, 3)
		time.Sleep(hurriedPause)
		b.expect("claimed", 4, 4)
	})
}
