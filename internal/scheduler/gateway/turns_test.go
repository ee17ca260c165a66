package gateway

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func TestOneUsersRequestsWaitOnlyForEachOther(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var all turns
		var releases []func()
		take := func(who asker, want error) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			release, err := all.take(ctx, who)
			if !errors.Is(err, want) {
				t.Fatalf("%v: got %v, want %v", who, err, want)
			} else if err == nil {
				releases = append(releases, release)
			}
		}
		busy := asker{"bob", "S1"}
		for range requestsAtOnce {
			take(busy, nil)
		}
		take(busy, context.DeadlineExceeded)
		take(asker{"ann", "S1"}, nil)
		take(asker{"bob", "S2"}, nil)
		time.AfterFunc(time.Second, releases[0])
		take(busy, nil)
		for _, release := range releases[1:] {
			release()
		}
		if len(all.lines) > 0 {
			t.Errorf("it has kept %v", all.lines)
		}
	})
}
