package fakeagent_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

const (
	ids       = `"framework_id":{"value":"lab"},"executor_id":{"value":"dev"}`
	subscribe = `{"type":"SUBSCRIBE","subscribe":{},` + ids + `}`
)

func update(fields string) string {
	return `{"type":"UPDATE",` + ids + `,"update":{"status":{"task_id":{"value":"a"},"source":"SOURCE_EXECUTOR",` + fields + `}}}`
}

// expect checks the first updates that the scheduler hears.
func expect(t *testing.T, agent *fakeagent.Agent, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for event := range agent.Events(ctx) {
		if s := event.Update; s != nil {
			if got := fmt.Sprintln(s.TaskID.Value, s.State, s.Source, s.Reason, s.Message); !strings.HasPrefix(got, want[0]) {
				t.Errorf("got %q, want %q", got, want[0])
			}
			if want = want[1:]; len(want) == 0 {
				return
			}
		}
	}
	t.Errorf("never heard %q", want)
}

func TestItRefusesBadCalls(t *testing.T) {
	agent := start(t, fakeagent.Options{})
	must(t, agent.Launch(task("a")))
	for call, want := range map[string]string{
		`{`:                                "400 Failed to parse",
		`{` + ids + `}`:                    "400 Failed to validate Executor::Call: Expecting 'type'",
		`{"type":"SUBSCRIBE",` + ids + `}`: "400 Failed to validate Executor::Call: Expecting 'subscribe'",
		strings.Replace(subscribe, "lab", "x", 1): "400 Framework cannot be found",
		strings.Replace(subscribe, "dev", "x", 1): "400 Executor cannot be found",
		update(`"state":"TASK_RUNNING"`):          "400 Failed to validate Executor::Call: Expecting 'uuid'",

		update(`"state":"TASK_RUNNING","uuid":"AAAAAAAAAAAAAAAAAAAAAA=="`): "400 Failed to validate Executor::Call: Not a valid UUID",
		update(`"state":"TASK_RUNNING","uuid":"DUJrvxfPRhuCHqbLYQrHpw=="`): "403 Executor is not subscribed",
	} {
		if status, body, _ := post(t, agent, []byte(call)); !strings.HasPrefix(fmt.Sprint(status, " ", body), want) {
			t.Errorf("%s: got %d %q, want %q", call, status, body, want)
		}
	}
}

func TestItRefusesLaunchesAsAMasterDoes(t *testing.T) {
	agent := start(t, fakeagent.Options{})
	both, different := task("both"), task("different")
	both.Command, different.Executor = &mesos.CommandInfo{Value: "true"}, &mesos.ExecutorInfo{ExecutorID: mesos.ID{Value: "dev"}}
	for _, info := range []mesos.TaskInfo{task("a"), both, different, task("a")} {
		must(t, agent.Launch(info))
	}
	must(t, agent.Kill("a", nil))
	expect(t, agent,
		"both TASK_ERROR SOURCE_MASTER REASON_TASK_INVALID Task should have at least one (but not both) of CommandInfo or ExecutorInfo present",
		"different TASK_ERROR SOURCE_MASTER REASON_TASK_INVALID ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID.",
		"a TASK_ERROR SOURCE_MASTER REASON_TASK_INVALID Task has duplicate ID",
		"a TASK_KILLED SOURCE_AGENT REASON_TASK_KILLED_DURING_LAUNCH")
}

func TestARestartLosesATaskThatTheExecutorDoesNotOwnUpTo(t *testing.T) {
	agent := start(t, fakeagent.Options{ReregistrationTimeout: time.Minute})
	must(t, agent.Launch(task("a")))
	post(t, agent, []byte(subscribe))
	agent.Crash()
	agent.Restart()
	for status := 0; status != http.StatusOK; time.Sleep(10 * time.Millisecond) {
		status, _, _ = post(t, agent, []byte(subscribe))
	}
	expect(t, agent, "a TASK_LOST SOURCE_AGENT REASON_AGENT_RESTARTED")
}

func TestARestartKillsAnExecutorThatIsSlowToReturn(t *testing.T) {
	agent := start(t, fakeagent.Options{Command: []string{"sleep", "600"}, ReregistrationTimeout: time.Millisecond})
	must(t, agent.Launch(task("a")))
	agent.Crash()
	agent.Restart()
	expect(t, agent, "a TASK_FAILED SOURCE_AGENT REASON_EXECUTOR_TERMINATED")
}
