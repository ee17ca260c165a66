package discovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/internal/bubble"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var card = device.Origin{Name: "class card", Class: "card"}

// timeline runs part of a runner for a while, and notes what it reports when.
func timeline(t *testing.T, d time.Duration, run func(context.Context, func(error)), want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	var got []string
	began := time.Now()
	run(ctx, func(err error) { got = append(got, fmt.Sprint(time.Since(began), " ", err)) })
	if !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func TestAHungScanGoesStaleAndNoSecondOneStarts(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := newRunner(card)
		results := []func() error{
			func() error {
				r.hint()
				time.Sleep(time.Minute)
				return nil
			},
			func() error { return errors.New("failed") },
			func() error { return errors.New("failed") },
			func() error { return nil },
			func() error { return nil },
		}
		scan := func(context.Context, bool) (func(), error) {
			defer func() { results = results[1:] }()
			return nil, results[0]()
		}
		r.hint()
		timeline(t, 2*time.Minute, func(ctx context.Context, note func(error)) {
			r.scanAtHints(ctx, scan, func(_ func(), err error) { note(err) })
		}, "5s it has not answered for 5s", "1m0s <nil>", "1m0s failed", "1m0.25s failed", "1m0.75s <nil>", "1m30.75s <nil>")
	})
}

func TestAFailedWatchIsRestarted(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		tries := 0
		r := newRunner(card)
		r.watcher = watchFunc(func(ctx context.Context, hint func()) error {
			if tries++; tries < 3 {
				return errors.New("no inotify")
			}
			hint()
			hint()
			<-ctx.Done()
			return ctx.Err()
		})
		timeline(t, time.Minute, r.watch, "0s cannot watch for changes: no inotify", "250ms cannot watch for changes: no inotify", "750ms <nil>")
	})
}

func TestAScanReliesOnEventsOnlyBetweenFullOnes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := newRunner(card)
		r.hint()
		time.AfterFunc(10*time.Second, r.hint)
		time.AfterFunc(40*time.Second, func() { r.rescan() })
		time.AfterFunc(60*time.Second, r.hint)
		timeline(t, 80*time.Second, func(ctx context.Context, note func(error)) {
			r.scanAtHints(ctx, func(_ context.Context, full bool) (func(), error) {
				note(fmt.Errorf("%t", full))
				return nil, nil
			}, func(func(), error) {})
		}, "0s true", "10s false", "30s true", "40s true", "1m0s false", "1m10s true")
	})
}

func TestTheBackstopScansOnlyIfSomethingMayHaveChanged(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r, began := newRunner(card), time.Now()
		r.unchanged = func() bool { return time.Since(began) < 80*time.Second }
		r.hint()
		time.AfterFunc(40*time.Second, r.hint)
		var scans []string
		scan := func(ctx context.Context, full bool) (func(), error) {
			scans = append(scans, fmt.Sprint(time.Since(began), " ", full))
			return func() {}, ctx.Err()
		}
		timeline(t, 100*time.Second, func(ctx context.Context, note func(error)) {
			r.scanAtHints(ctx, scan, func(_ func(), err error) { note(err) })
		}, "0s <nil>", "30s <nil>", "40s <nil>", "1m0s <nil>", "1m30s <nil>")
		if want := []string{"0s true", "40s false", "1m30s true"}; !slices.Equal(scans, want) {
			t.Errorf("got the scans %q, want %q", scans, want)
		}
	})
}
