package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

type watchFunc func(ctx context.Context, hint func()) error

func (f watchFunc) Watch(ctx context.Context, hint func()) error { return f(ctx, hint) }

// timeline runs part of a feed for a while, and notes what it reports when.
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
		f := newFeed("class card")
		results := []func() error{
			func() error {
				f.hint()
				time.Sleep(time.Minute)
				return nil
			},
			func() error { return errors.New("failed") },
			func() error { return errors.New("failed") },
			func() error { return nil },
			func() error { return nil },
		}
		look := func(context.Context, bool) (func(), error) {
			defer func() { results = results[1:] }()
			return nil, results[0]()
		}
		f.hint()
		timeline(t, 2*time.Minute, func(ctx context.Context, note func(error)) {
			f.scan(ctx, look, func(_ func(), err error) { note(err) })
		}, "5s it has not answered for 5s", "1m0s <nil>", "1m0s failed", "1m0.25s failed", "1m0.75s <nil>", "1m30.75s <nil>")
	})
}

func TestAFailedWatchIsRestarted(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		tries := 0
		f := newFeed("class card")
		f.watcher = watchFunc(func(ctx context.Context, hint func()) error {
			if tries++; tries < 3 {
				return errors.New("no inotify")
			}
			hint()
			hint()
			<-ctx.Done()
			return ctx.Err()
		})
		timeline(t, time.Minute, f.watch, "0s cannot watch for changes: no inotify", "250ms cannot watch for changes: no inotify", "750ms <nil>")
	})
}

func TestALookReliesOnEventsOnlyBetweenThoroughOnes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := classFeed("card", nil)
		f.hint()
		time.AfterFunc(10*time.Second, f.hint)
		time.AfterFunc(40*time.Second, func() { rescan(t.Context(), time.Second, []*feed{f}) })
		time.AfterFunc(60*time.Second, f.hint)
		timeline(t, 80*time.Second, func(ctx context.Context, note func(error)) {
			f.scan(ctx, func(_ context.Context, thorough bool) (func(), error) {
				note(fmt.Errorf("%t", thorough))
				return nil, nil
			}, func(func(), error) {})
		}, "0s true", "10s false", "30s true", "40s true", "1m0s false", "1m10s true")
	})
}
