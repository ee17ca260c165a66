package framework

import (
	"sync"
	"sync/atomic"

	"github.com/hotbay/hotbay/mesos/scheduler"
)

// acknowledgingLanes is how many acknowledgements may be on their way at once.
const acknowledgingLanes = 8

// sendAll makes the calls in order, but for the acknowledgements. Those are most of the calls, and
// nothing depends on their order: Mesos sends a task's next update only when it has the last one's.
// So they go beside the others, and no launch waits for them. After an error no call is begun.
func sendAll(calls []scheduler.Call, send func(scheduler.Call) error) error {
	ordered, acknowledgements := make(chan *scheduler.Call, len(calls)), make(chan *scheduler.Call, len(calls))
	for i := range calls {
		if calls[i].Type == scheduler.CallAcknowledge {
			acknowledgements <- &calls[i]
		} else {
			ordered <- &calls[i]
		}
	}
	close(ordered)
	close(acknowledgements)

	var failure atomic.Pointer[error]
	drain := func(lane <-chan *scheduler.Call) {
		for call := range lane {
			if failure.Load() != nil {
				return
			}
			if err := send(*call); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	}
	var lanes sync.WaitGroup
	for range min(len(acknowledgements), acknowledgingLanes) {
		lanes.Go(func() { drain(acknowledgements) })
	}
	drain(ordered)
	lanes.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
