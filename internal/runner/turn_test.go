package runner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func TestLaunchesTakeTurns(t *testing.T) {
	const ms = time.Millisecond
	type launch struct {
		lookup, claim time.Duration
		// refused launches end without waiting, and so begin at 0.
		refused bool
		begins  time.Duration
	}
	for name, queue := range map[string][]launch{
		"a long queue keeps its order": {
			{claim: 400 * ms}, {claim: 400 * ms, begins: 400 * ms}, {claim: 400 * ms, begins: 800 * ms}, {begins: 1200 * ms},
		},
		"a slow claim loses its place": {{claim: time.Hour}, {begins: turnTimeout}},
		"slow lookups cost one wait between them": {
			{lookup: time.Hour, begins: time.Hour}, {lookup: time.Hour, begins: time.Hour}, {begins: turnTimeout},
		},
		"a refused launch lets nobody jump the queue": {{claim: 400 * ms}, {refused: true}, {begins: 400 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				start, got := time.Now(), slices.Clone(queue)
				var last *turn
				var launches sync.WaitGroup
				for i, l := range queue {
					own := turnAfter(last)
					last = own
					launches.Go(func() {
						defer own.end()
						if time.Sleep(l.lookup); l.refused {
							return
						}
						if err := own.wait(t.Context()); err != nil {
							t.Error(err)
						}
						got[i].begins = time.Since(start)
						time.Sleep(l.claim)
					})
				}
				if launches.Wait(); !slices.Equal(got, queue) {
					t.Errorf("got %v, want %v", got, queue)
				}
			})
		})
	}
}

func TestAKillEndsTheWaitForATurn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		first := turnAfter(nil)
		defer first.end()
		why := errors.New("killed")
		ctx, kill := context.WithCancelCause(t.Context())
		kill(why)
		if err := turnAfter(first).wait(ctx); !errors.Is(err, why) {
			t.Errorf("got %v, want %v", err, why)
		}
	})
}
