package relay

import (
	"context"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// pollInterval is the first pause between two tries.
const pollInterval = 20 * time.Millisecond

// poll calls done until that returns true or fails, or ctx ends.
func poll(ctx context.Context, done func() (bool, error)) error {
	for pause := pollInterval; ; pause = min(pause+pollInterval/4, time.Second) {
		if yes, err := done(); yes || err != nil {
			return err
		}
		if !wake.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}
