package framework

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hotbay/hotbay/mesos/scheduler"
)

func TestNoLaunchWaitsForAnAcknowledgement(t *testing.T) {
	calls := slices.Repeat([]scheduler.Call{{Type: scheduler.CallAcknowledge}}, 100)
	calls = append(calls, scheduler.Call{Type: scheduler.CallAccept}, scheduler.Call{Type: scheduler.CallKill}, scheduler.Call{Type: scheduler.CallRevive})
	var others []scheduler.CallType
	var acknowledged atomic.Int32
	revived := make(chan struct{})
	err := sendAll(calls, func(call scheduler.Call) error {
		if call.Type == scheduler.CallAcknowledge {
			<-revived
			acknowledged.Add(1)
			return nil
		}
		others = append(others, call.Type)
		if call.Type == scheduler.CallRevive {
			close(revived)
		}
		return nil
	})
	want := []scheduler.CallType{scheduler.CallAccept, scheduler.CallKill, scheduler.CallRevive}
	if err != nil || acknowledged.Load() != 100 || !slices.Equal(others, want) {
		t.Errorf("got %v, %d acknowledgements and %v", err, acknowledged.Load(), others)
	}
}

func TestNoCallFollowsOneThatHasFailed(t *testing.T) {
	refused, made := errors.New("refused"), 0
	err := sendAll([]scheduler.Call{{Type: scheduler.CallAccept}, {Type: scheduler.CallKill}}, func(scheduler.Call) error {
		made++
		return refused
	})
	if !errors.Is(err, refused) || made != 1 {
		t.Errorf("got %v after %d calls", err, made)
	}
}
