package pathwatch

import (
	"errors"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/hotbay/hotbay/internal/bubble"
)

func TestAFloodOfWritesEndsAWait(t *testing.T) {
	events := make(chan fsnotify.Event, 2*noiseLimit)
	for range cap(events) {
		events <- fsnotify.Event{Name: "/dev/null", Op: fsnotify.Write}
	}
	bubble.Test(t, func(t *testing.T) {
		if err := (trail{&fsnotify.Watcher{Events: events}, map[string][]string{"/dev": {"*"}}}).wait(t.Context(), Presence); !errors.Is(err, errNoisy) {
			t.Errorf("got %v", err)
		}
	})
}
