package framework_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// launched places a task, and returns its spec as an executor reads it.
func (s *script) launched(task framework.Task) api.Spec {
	s.t.Helper()
	s.offer(3.89)
	s.places(task)
	calls := s.Flush()
	accept := calls[slices.IndexFunc(calls, func(c scheduler.Call) bool { return c.Type == scheduler.CallAccept })].Accept
	spec, err := api.ParseSpec(accept.Operations[0].Launch.TaskInfos[0].Data)
	if err != nil {
		s.t.Fatal(err)
	}
	return spec
}

func freeCards(ids string) (cards []api.Device) {
	for _, id := range strings.Fields(ids) {
		cards = append(cards, api.Device{ID: id, Class: "card", State: api.Free, Shares: 1})
	}
	return cards
}

func TestTheExecutorPicksTheCardsThatTheFleetHasCounted(t *testing.T) {
	first, _ := api.ParseConstraint("id=a")
	for _, preferences := range []int{0, 1, 8} {
		play(t, func(s *script) {
			s.full("a=earlier", "b", "c", "d")
			task := job("new", 1, 2)
			task.Spec.Devices = append(task.Spec.Devices, api.Request{Class: "card", Prefer: slices.Repeat([]api.Constraint{first}, preferences)})
			spec := s.launched(task)
			for free, want := range map[string]string{
				"a b c d": "[[b c] [d]]", // a was freed after the report
				"b c e":   "[[b c] [e]]", // another framework has taken d
			} {
				if got, err := api.Match(freeCards(free), spec.Devices); fmt.Sprint(got) != want {
					t.Errorf("with %d preferences, of %s it gets %v, %v; want %s", preferences, free, got, err, want)
				}
			}
			if got := task.Spec.Devices; len(got[0].Prefer) != 0 || len(got[1].Prefer) != preferences {
				t.Errorf("the caller's requests have become %+v", got)
			}
		})
	}
}

func TestASpecOfTheLargestSizeIsLaunchedAsItIs(t *testing.T) {
	play(t, func(s *script) {
		task := job("large", 1, 1)
		task.Spec.Version = api.Version
		data, _ := json.Marshal(task.Spec)
		task.Spec.Command[0] += strings.Repeat("x", api.MaxSpecSize-len(data)-1)
		s.launched(task)
	})
}

func TestACardIsNotHandedOutUnderTwoNames(t *testing.T) {
	play(t, func(s *script) {
		s.report.Generation++
		s.report.Devices = []api.Device{
			{ID: "a", Class: "card", State: api.Free, Shares: 1, Nodes: []string{"/dev/a"}},
			{ID: "f", Class: "fpga", State: api.Free, Shares: 1, Nodes: []string{"/dev/a"}},
		}
		data, _ := json.Marshal(s.report)
		s.update(s.capacity, mesos.TaskRunning, data)
		other := job("other", 1, 1)
		other.Spec.Devices[0].Class = "fpga"
		s.offer(3.89)
		s.places(job("one", 1, 1))
		s.waits(other, "task one is starting on it")
		s.update("one", mesos.TaskRunning, nil, "hotbay.devices=a")
		s.waits(other, "task one is starting on it")
	})
}
