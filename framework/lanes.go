package framework

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// lanes is how many acknowledgements may be on their way at once, and how many ACCEPTs.
	lanes = 8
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

// sendAll makes the calls in order, with two exceptions. Acknowledgements go beside the others,
// and no launch waits for them: Mesos sends a task's next update only when it has the last one's.
// And of the ACCEPTs that follow one another, only those for one agent keep their order.
// After an error no call is begun.
func sendAll(calls []scheduler.Call, send func(scheduler.Call) error) error {
	var acknowledgements [][]scheduler.Call
	var others []scheduler.Call
	calls = mergeDeclines(calls)
	for i, call := range calls {
		if call.Type == scheduler.CallAcknowledge {
			acknowledgements = append(acknowledgements, calls[i:i+1])
		} else {
			others = append(others, call)
		}
	}
	s := sender{send: send}
	var acknowledging sync.WaitGroup
	acknowledging.Go(func() { s.sendInParallel(acknowledgements) })
	for len(others) > 0 {
		var sequences [][]scheduler.Call
		sequences, others = nextBatch(others)
		s.sendInParallel(sequences)
	}
	acknowledging.Wait()
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// nextBatch takes the launches that the calls start with, by agent, or else the first call.
func nextBatch(calls []scheduler.Call) (sequences [][]scheduler.Call, rest []scheduler.Call) {
	index := map[mesos.ID]int{}
	for rest = calls; len(rest) > 0; rest = rest[1:] {
		agent, launches := agentOfLaunch(rest[0])
		if !launches {
			break
		}
		if _, known := index[agent]; !known {
			index[agent] = len(sequences)
			sequences = append(sequences, nil)
		}
		sequences[index[agent]] = append(sequences[index[agent]], rest[0])
	}
	if sequences == nil {
		return [][]scheduler.Call{calls[:1]}, calls[1:]
	}
	return sequences, rest
}

// agentOfLaunch knows the ACCEPTs that [offerPool.flush] makes.
func agentOfLaunch(call scheduler.Call) (_ mesos.ID, launches bool) {
	if call.Accept == nil || len(call.Accept.Operations) != 1 || len(call.Accept.Operations[0].Launch.TaskInfos) == 0 {
		return mesos.ID{}, false
	}
	return call.Accept.Operations[0].Launch.TaskInfos[0].AgentID, true
}

// sender makes no call after one has failed.
type sender struct {
	send    func(scheduler.Call) error
	failure atomic.Pointer[error]
}

// sendInParallel makes the calls of each sequence in order, and returns when all have been made.
func (s *sender) sendInParallel(sequences [][]scheduler.Call) {
	waiting := make(chan []scheduler.Call, len(sequences))
	for _, sequence := range sequences {
		waiting <- sequence
	}
	close(waiting)
	var sending sync.WaitGroup
	for range min(len(sequences), lanes) {
		sending.Go(func() {
			for sequence := range waiting {
				s.sendInOrder(sequence)
			}
		})
	}
	sending.Wait()
}

func (s *sender) sendInOrder(calls []scheduler.Call) {
	for _, call := range calls {
		if s.failure.Load() != nil {
			return
		}
		if err := s.send(call); err != nil {
			s.failure.CompareAndSwap(nil, &err)
		}
	}
}
