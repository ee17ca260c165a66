package framework

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hotbay/hotbay/mesos"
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

func TestOffersAreDeclinedTogether(t *testing.T) {
	decline := func(seconds float64) scheduler.Call {
		return scheduler.Call{Type: scheduler.CallDecline, Decline: &scheduler.Decline{OfferIDs: make([]mesos.ID, 1), Filters: &scheduler.Filters{RefuseSeconds: seconds}}}
	}
	calls := slices.Repeat([]scheduler.Call{decline(30)}, declinedAtOnce+1)
	calls = append(calls, scheduler.Call{Type: scheduler.CallAccept}, decline(30), decline(1), scheduler.Call{Type: scheduler.CallRevive})
	var got []string
	for _, call := range mergeDeclines(calls) {
		if call.Type == scheduler.CallDecline {
			got = append(got, fmt.Sprint(len(call.Decline.OfferIDs), " for ", call.Decline.Filters.RefuseSeconds))
		} else {
			got = append(got, string(call.Type))
		}
	}
	if want := []string{fmt.Sprint(declinedAtOnce, " for 30"), "2 for 30", "ACCEPT", "1 for 1", "REVIVE"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyLaunchesOnOtherAgentsOvertake(t *testing.T) {
	launch := func(agent, task string) scheduler.Call {
		info := mesos.TaskInfo{AgentID: mesos.ID{Value: agent}, Name: task}
		return scheduler.Call{Type: scheduler.CallAccept, Accept: &scheduler.Accept{Operations: []scheduler.Operation{{Launch: scheduler.Launch{TaskInfos: []mesos.TaskInfo{info}}}}}}
	}
	calls := []scheduler.Call{launch("a", "slow"), launch("a", "after it"), launch("b", "quick"), {Type: scheduler.CallRevive}, launch("b", "last")}
	answered, overtaken := make(chan string, len(calls)), make(chan struct{})
	err := sendAll(calls, func(call scheduler.Call) error {
		name := string(call.Type)
		if call.Accept != nil {
			name = call.Accept.Operations[0].Launch.TaskInfos[0].Name
		}
		if name == "slow" {
			<-overtaken
		}
		answered <- name
		if name == "quick" {
			close(overtaken)
		}
		return nil
	})
	for _, want := range []string{"quick", "slow", "after it", "REVIVE", "last"} {
		if got := <-answered; got != want || err != nil {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
}
