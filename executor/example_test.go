package executor_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
	"github.com/hotbay/hotbay/executor"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

func TestMain(m *testing.M) {
	cgroup.RunShim()
	goleak.VerifyTestMain(m)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// An executor is put together from a host and a registry. A real one would use
// cgroup.Open, and os.Getenv.
func ExampleRun() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	dir, err := os.MkdirTemp("", "example-")
	check(err)
	defer os.RemoveAll(dir)

	agent, err := fakeagent.Start(fakeagent.Options{WorkDir: dir})
	check(err)
	defer agent.Close()
	check(agent.Launch(mesos.TaskInfo{
		TaskID: mesos.ID{Value: "job"},
		Data:   []byte(`{"version":1,"command":["true"],"devices":[{"class":"source"}]}`),
	}))
	go func() {
		for event := range agent.Events(ctx) {
			if fmt.Printf("%s with %s, cause %q\n", event.Update.State, event.Update.Labels.Get(api.DevicesLabel), event.Update.Labels.Get(api.CauseLabel)); event.Update.State.Terminal() {
				cancel()
				return
			}
		}
	}()

	variables := map[string]string{}
	for _, variable := range agent.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	env, err := mesos.ParseEnvironment(func(name string) string { return variables[name] })
	check(err)
	host, err := cgroup.OpenUnconfined(dir)
	check(err)
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: dir, Ref: host.Ref(), Reap: cgroup.Reap})
	check(err)
	defer registry.Close()
	registry.SetChain(ctx, devicemgr.Chain{Classes: map[string]devicemgr.Class{"source": {Source: glob.Pattern("/dev/zero")}}})

	check(executor.Run(ctx, executor.Options{Env: env, Host: host, Registry: registry, Log: slog.New(slog.DiscardHandler)}))
	// Output:
	// TASK_RUNNING with zero, cause ""
	// TASK_FINISHED with zero, cause "exited"
}
