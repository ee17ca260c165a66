package fakeagent_test

import (
	"context"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// This shows what a framework hears when its executor dies at once. To run
// tasks, make the command hotbay-executor.
func Example() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	agent, err := fakeagent.Start(fakeagent.Options{WorkDir: dir, Command: []string{"false"}})
	if err != nil {
		panic(err)
	}
	defer agent.Close()

	if err := agent.Launch(mesos.TaskInfo{TaskID: mesos.ID{Value: "job"}}); err != nil {
		panic(err)
	}
	for event := range agent.Events(context.Background()) {
		if event.Failure != nil {
			fmt.Println("exit status", event.Failure.Status.ExitStatus())
		} else {
			fmt.Println(event.Update.State, event.Update.Reason)
			break
		}
	}
	// Output:
	// exit status 1
	// TASK_FAILED REASON_EXECUTOR_TERMINATED
}
