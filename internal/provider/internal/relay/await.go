package relay

import (
	"context"
	"time"
)

// lookEvery is the pause while waiting for something that gives no sign.
const lookEvery = 20 * time.Millisecond

// await asks until done says yes or fails, or ctx ends.
func await(ctx context.Context, done func() (bool, error)) error {
	for pause := lookEvery; ; pause = min(pause+lookEvery/4, time.Second) {
		if yes, err := done(); yes || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
