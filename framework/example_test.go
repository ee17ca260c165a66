package framework_test

import (
	"fmt"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
)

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
