package pathwatch

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/fsnotify/fsnotify"
)

func TestAFloodOfWritesEndsAWait(t *testing.T) {
	events := make(chan fsnotify.Event, 2*noiseLimit)
	for range cap(events) {
		events <- fsnotify.Event{Name: "/dev/null", Op: fsnotify.Write}
	}
	synctest.Test(t, func(t *testing.T) {
		if err := (trail{&fsnotify.Watcher{Events: events}, map[string][]string{"/dev": {"*"}}}).wait(t.Context(), Presence); !errors.Is(err, errNoisy) {
			t.Errorf("got %v", err)
		}
	})
}
