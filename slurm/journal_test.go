package slurm

import (
	"errors"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/leaf/lane"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

func TestAStalledStateFolderKeepsNoJobFromEnding(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, err := openJournal(t.TempDir(), "")
		must(t, err)
		name, err := b.intend(load.PlaceholderPrefix, "running")
		must(t, err)
		stalled, thaw := make(chan struct{}), make(chan struct{})
		go func() {
			_ = b.writes.Do(t.Context(), func() error {
				close(stalled)
				<-thaw
				return nil
			})
		}()
		<-stalled

		began := time.Now()
		b.abandon(name)
		if waited := time.Since(began); waited > time.Second || len(b.read().Intents) > 0 {
			t.Errorf("after %s it has %+v", waited, b.read())
		}
		if _, err := b.intend(load.PlaceholderPrefix, "next"); !errors.Is(err, lane.ErrStalled) || len(b.read().Intents) > 0 {
			t.Errorf("got %v, and %+v", err, b.read())
		}
		close(thaw)
		time.Sleep(time.Second)
		b.close()
	})
}
