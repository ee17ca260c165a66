package cgroup

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

// A group that could not be killed at first is destroyed with no deadline.
func TestARemovalThatHangsIsNotWaitedFor(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		image := &groupImage{remove: func() <-chan struct{} { return nil }}
		begun := time.Now()
		image.drop(t.Context())
		if time.Since(begun) != sweepTimeout {
			t.Errorf("it took %v", time.Since(begun))
		}
	})
}
