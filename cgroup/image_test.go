package cgroup

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

// A group that could not be killed at first is destroyed with no deadline.
func TestARemovalThatHangsIsNotWaitedFor(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		group, begun := &Group{image: &groupImage{remove: func() <-chan struct{} { return nil }}}, time.Now()
		if group.dropImage(t.Context()); time.Since(begun) != sweepPatience {
			t.Errorf("it took %v", time.Since(begun))
		}
	})
}
