package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	engine "github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// scheduler launches tasks, and fails the test if what it waits for does not come.
type scheduler struct {
	t        *testing.T
	cluster  testbed.Cluster
	follower *testbed.Follower
}

// fakeCluster is a fake agent as a [testbed.Cluster].
type fakeCluster struct{ *fakeagent.Agent }

func (c fakeCluster) Events(ctx context.Context) iter.Seq[engine.Event] {
	return func(yield func(engine.Event) bool) {
		for e := range c.Agent.Events(ctx) {
			if !yield(engine.Event{Update: e.Update, Message: e.Message, Failure: (*engine.Failure)(e.Failure), Operation: (*engine.OperationUpdate)(e.Operation)}) {
				return
			}
		}
	}
}

func newScheduler(t *testing.T, cluster testbed.Cluster) *scheduler {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var log []string
	s := &scheduler{t, cluster, testbed.Follow(cluster.Events(ctx), func(e engine.Event) { log = append(log, show.Event(e)) })}
	t.Cleanup(func() {
		cancel()
		if <-s.follower.Done(); t.Failed() {
			t.Logf("the scheduler's last news:\n%s", strings.Join(log[max(0, len(log)-40):], "\n"))
		}
	})
	return s
}

// task describes a task that runs a shell script.
func task(id, script string, devices ...api.Request) mesos.TaskInfo {
	return specTask(id, api.Spec{Command: []string{"sh", "-c", script}, Devices: devices})
}

func specTask(id string, spec api.Spec) mesos.TaskInfo {
	spec.Version = api.Version
	data, _ := json.Marshal(spec)
	return mesos.TaskInfo{TaskID: mesos.ID{Value: id}, Data: data}
}

func withResources(info mesos.TaskInfo, cpus, mem float64) mesos.TaskInfo {
	info.Resources = []mesos.Resource{mesos.ScalarResource("cpus", cpus), mesos.ScalarResource("mem", mem)}
	return info
}

const forever = "exec sleep 600"

var anyCard = api.Request{Class: "card"}

func the(card testbed.Card) api.Request { return api.Request{Class: "card", IDs: []string{card.ID}} }

func waiting(request api.Request, wait time.Duration) api.Request {
	request.ReplugWait = api.Duration(wait)
	return request
}

func grace(d time.Duration) *mesos.KillPolicy {
	return &mesos.KillPolicy{GracePeriod: &mesos.DurationInfo{Nanoseconds: d}}
}

func (s *scheduler) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.t.Cleanup(cancel)
	return ctx
}

func (s *scheduler) launch(info mesos.TaskInfo) {
	s.t.Helper()
	must(s.t, s.cluster.Launch(info))
}

// run launches a task and waits until it runs.
func (s *scheduler) run(info mesos.TaskInfo) {
	s.t.Helper()
	s.launch(info)
	s.await(info.TaskID.Value, mesos.TaskRunning)
}

func (s *scheduler) launchCapacity(id string) {
	s.t.Helper()
	s.run(withResources(mesos.TaskInfo{TaskID: mesos.ID{Value: id}, Data: []byte(api.CapacitySpec)}, 0.01, 1))
}

func (s *scheduler) await(id string, state mesos.TaskState) mesos.TaskStatus {
	s.t.Helper()
	status, err := s.follower.AwaitTask(s.context(), id, state)
	must(s.t, err)
	return status
}

// ends waits for the end of a task, and checks what the status says.
func (s *scheduler) ends(id string, state mesos.TaskState, cause api.Cause, mentions ...string) mesos.TaskStatus {
	s.t.Helper()
	status := s.await(id, state)
	if got := status.Labels.Get(api.CauseLabel); got != string(cause) {
		s.t.Errorf("%s: the cause is %q, want %q (%s)", id, got, cause, status.Message)
	}
	wantIn(s.t, status.Message, mentions...)
	return status
}

// over waits for the end of a task, in whatever state.
func (s *scheduler) over(id string) {
	s.t.Helper()
	s.until(id+" has ended", func(h *testbed.Heard) bool { return h.Last(id).State.Terminal() })
}

// finish runs a task to a good end, and returns its output.
func (s *scheduler) finish(info mesos.TaskInfo) string {
	s.t.Helper()
	s.launch(info)
	s.ends(info.TaskID.Value, mesos.TaskFinished, api.CauseExited)
	return s.stdout(info.TaskID.Value)
}

func (s *scheduler) kill(id string) {
	s.t.Helper()
	must(s.t, s.cluster.Kill(id, nil))
	s.ends(id, mesos.TaskKilled, api.CauseKilled)
}

func (s *scheduler) until(what string, ready func(*testbed.Heard) bool) {
	s.t.Helper()
	if err := s.follower.Await(s.context(), ready); err != nil {
		s.t.Fatalf("wait until %s: %v", what, err)
	}
}

// heard looks at what has been heard so far.
func (s *scheduler) heard(look func(*testbed.Heard)) {
	s.t.Helper()
	s.until("now", func(h *testbed.Heard) bool {
		look(h)
		return true
	})
}

const absent api.State = ""

func (s *scheduler) sees(id string, state api.State) api.Device {
	s.t.Helper()
	device, err := s.follower.AwaitDevice(s.context(), id, state)
	must(s.t, err)
	return device
}

// seesProblem waits for a problem that mentions the text, or with "" for none
// from that source.
func (s *scheduler) seesProblem(source, text string) {
	s.t.Helper()
	s.until(fmt.Sprintf("the problem with %s is %q", source, text), func(h *testbed.Heard) bool {
		return (text != "") == slices.ContainsFunc(h.Capacity.Problems, func(p api.Problem) bool {
			return p.Source == source && strings.Contains(p.Message, text)
		})
	})
}

// wentThrough checks every state that a task has been reported in so far.
func (s *scheduler) wentThrough(id string, want ...mesos.TaskState) {
	s.t.Helper()
	var got []mesos.TaskState
	s.heard(func(h *testbed.Heard) {
		for _, status := range h.Statuses[id] {
			got = append(got, status.State)
		}
	})
	if !slices.Equal(got, want) {
		s.t.Errorf("%s went through %v, want %v", id, got, want)
	}
}

// exits waits for the first exit of an executor.
func (s *scheduler) exits() (status syscall.WaitStatus) {
	s.t.Helper()
	s.until("the executor has exited", func(h *testbed.Heard) bool {
		if len(h.Failures) > 0 {
			status = h.Failures[0].Status
		}
		return len(h.Failures) > 0
	})
	return status
}

func (s *scheduler) exitsCleanly() {
	s.t.Helper()
	if status := s.exits(); status != 0 {
		s.t.Errorf("the executor's wait status is %#x, want 0", int(status))
	}
}

func (s *scheduler) file(id, name string) string {
	return filepath.Join(s.cluster.Sandbox(), "tasks", id, name)
}

func (s *scheduler) stdout(id string) string { return readFile(s.file(id, "stdout")) }

func (s *scheduler) prints(id, text string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%s has printed %q", id, text), func() bool { return strings.Contains(s.stdout(id), text) })
}

// obedient is the script of a task that runs what [scheduler.ask] sends it.
const obedient = `mkfifo orders; exec 9<>orders; echo ready; while :; do read -r order <&9 && eval "$order"; done`

// ask has an obedient task run a command, and returns all that it prints.
func (s *scheduler) ask(id, command string) string {
	s.t.Helper()
	s.prints(id, "ready\n")
	before := len(s.stdout(id))
	// A blocking open would wait for ever for a task that has died.
	orders, err := os.OpenFile(s.file(id, "orders"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		s.t.Fatalf("%s takes no orders: %v", id, err)
	}
	_, err = fmt.Fprintf(orders, "(%s) 2>&1; echo .done\n", command)
	must(s.t, errors.Join(err, orders.Close()))
	var answer string
	eventually(s.t, id+" has run "+command, func() (done bool) {
		answer, done = strings.CutSuffix(s.stdout(id)[before:], ".done\n")
		return done
	})
	return strings.TrimSpace(answer)
}

// opens checks that an obedient task can open a path for reading and writing.
func (s *scheduler) opens(id, path string) {
	s.t.Helper()
	if answer := s.ask(id, fmt.Sprintf(`test -e "%[1]s" && exec 3<>"%[1]s" && echo opened`, path)); answer != "opened" {
		s.t.Errorf("%s cannot open %s: %q", id, path, answer)
	}
}

// isDenied checks that the kernel's device rules, and not a file mode, stop it.
func (s *scheduler) isDenied(id, path string) {
	s.t.Helper()
	wantIn(s.t, s.ask(id, fmt.Sprintf(`exec 3<"%s"`, path)), "Operation not permitted")
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not mention %q", text, part)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
