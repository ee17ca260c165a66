package framework

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// acknowledgingLanes is how many acknowledgements may be on their way at once.
	acknowledgingLanes = 8
	// declinedAtOnce is about the most offers in one call, during which the master does nothing else.
	declinedAtOnce = 200
)

// mergeDeclines adds each DECLINE to an earlier one with the same filters. Unlike an ACCEPT, it
// may name the offers of several agents.
func mergeDeclines(calls []scheduler.Call) (merged []scheduler.Call) {
	var open *scheduler.Decline
	for _, call := range calls {
		if call.Type != scheduler.CallDecline {
			merged = append(merged, call)
			continue
		}
		if open == nil || len(open.OfferIDs) >= declinedAtOnce || !reflect.DeepEqual(open.Filters, call.Decline.Filters) {
			open = &scheduler.Decline{Filters: call.Decline.Filters}
			merged = append(merged, scheduler.Call{Type: call.Type, FrameworkID: call.FrameworkID, Decline: open})
		}
		open.OfferIDs = append(open.OfferIDs, call.Decline.OfferIDs...)
	}
	return merged
}

// sendAll makes the calls in order, but for the acknowledgements. Those are most of the calls, and
// nothing depends on their order: Mesos sends a task's next update only when it has the last one's.
// So they go beside the others, and no launch waits for them. After an error no call is begun.
func sendAll(calls []scheduler.Call, send func(scheduler.Call) error) error {
	calls = mergeDeclines(calls)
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
