package framework_test

import (
	"encoding/json"
	"fmt"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Two rounds, with events such as a master would send. In the first, the fleet starts
// its executor. In the second, that has reported one card, which two tasks want.
func Example() {
	fleet := framework.NewFleet(framework.Config{Name: "example"})
	round := func(waiting ...string) (launched []mesos.TaskInfo) {
		fleet.Observe(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: []mesos.Offer{{
			AgentID: mesos.ID{Value: "agent"}, Hostname: "node1", AllocationInfo: mesos.AllocationInfo{Role: "*"},
			Resources: []mesos.Resource{mesos.ScalarResource("cpus", 8), mesos.ScalarResource("mem", 8192)},
		}}}})
		for _, id := range waiting {
			if _, err := fleet.Place(framework.Task{
				ID:   id,
				Spec: api.Spec{Command: []string{"./flash"}, Devices: []api.Request{{Class: "card"}}},
				Need: framework.Need{Amounts: map[string]float64{"cpus": 1, "mem": 128}},
			}); err != nil {
				fmt.Printf("%s waits: %v\n", id, err)
			}
		}
		for _, call := range fleet.Flush() { // a scheduler sends each of these
			if call.Type == scheduler.CallAccept {
				launched = call.Accept.Operations[0].Launch.TaskInfos
				fmt.Println("launch:", launched[0].Name)
			}
		}
		return launched
	}

	fleet.Observe(scheduler.Event{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: mesos.ID{Value: "ours"}}})
	capacity := round("first")[0]

	report, _ := json.Marshal(api.Report{Version: api.Version, Epoch: "e", Generation: 1, Full: true,
		Devices: []api.Device{{ID: "card0", Class: "card", State: api.Free, Shares: 1}}})
	fleet.Observe(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: mesos.TaskStatus{
		TaskID: capacity.TaskID, AgentID: capacity.AgentID, State: mesos.TaskRunning, Data: report,
	}}})
	round("first", "second")
	// Output:
	// first waits: on node1, its executor has yet to report
	// launch: hotbay capacity
	// second waits: on node1, 1 of class card wanted, 0 free; card0: it is claimed (task first is starting on it)
	// launch: first
}

// The executor's share comes first, and the task's is split over what is left
// of the reservation and what is unreserved.
func ExampleTake() {
	reserved := mesos.ScalarResource("cpus", 1)
	reserved.Role = "lab"
	offer := []mesos.Resource{mesos.ScalarResource("cpus", 4), reserved}

	forExecutor, rest, _ := framework.Take(offer, framework.Need{Amounts: map[string]float64{"cpus": 0.1}}, nil)
	forTask, _, _ := framework.Take(rest, framework.Need{Amounts: map[string]float64{"cpus": 2}}, forExecutor)
	for _, r := range append(forExecutor, forTask...) {
		fmt.Println(r.ReservedFor(), r.Amount())
	}
	// Output:
	// lab 0.1
	// lab 0.9
	// * 1.1
}

func ExampleExecutor_Info() {
	for _, executor := range []framework.Executor{
		{Path: "/opt/lab's/hotbay-executor", Config: "/etc/lab.yaml"},
		{URI: "https://files.example/hotbay.tar.gz"},
		{Image: "hotbay:1"},
	} {
		info := executor.Info(mesos.ID{Value: "framework"}, mesos.ID{Value: "hotbay"}, nil)
		fmt.Printf("%s: %s %v%.48s\n", info.Command.User, info.Command.Value, info.Command.URIs, info.Container)
	}
	// Output:
	// root: exec '/opt/lab'\''s/hotbay-executor' --config '/etc/lab.yaml' []
	// root: exec './hotbay-executor' [{https://files.example/hotbay.tar.gz false}]
	// root: exec 'hotbay-executor' []{"type":"DOCKER","docker":{"image":"hotbay:1","n
}
