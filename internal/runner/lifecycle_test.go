package runner_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/user"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
	"github.com/hotbay/hotbay/internal/runner"
)

func TestMain(m *testing.M) {
	cgroup.RunShim()
	goleak.VerifyTestMain(m)
}

// newRunner has one device, "zero" of class "source".
func newRunner(t *testing.T) *runner.Runner {
	dir := t.TempDir()
	host, err := cgroup.OpenUnconfined(dir)
	if err != nil {
		t.Fatal(err)
	}
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: dir, Ref: host.Ref(), Reap: cgroup.Reap})
	if err != nil {
		t.Fatal(err)
	}
	registry.SetChain(t.Context(), devicemgr.Chain{Classes: map[string]devicemgr.Class{"source": {Source: glob.Pattern("/dev/zero")}}})
	r := &runner.Runner{
		Machine: runner.Cgroups{Host: host}, Registry: registry, Allocator: runner.Registry{Registry: registry}, Log: slog.New(slog.DiscardHandler),
	}
	t.Cleanup(func() {
		r.Wait()
		if err := registry.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// listener hands on what it is told.
type listener struct {
	updates chan runner.Update
	result  chan runner.Result
}

func (l listener) Notify(update runner.Update) <-chan struct{} {
	l.updates <- update
	return nil
}

func (l listener) Ended(result runner.Result) { l.result <- result }

// launch runs a script that wants the one device.
func launch(t *testing.T, r *runner.Runner, spec runner.Spec, script string) (*runner.Task, listener) {
	l := listener{make(chan runner.Update, 10), make(chan runner.Result, 1)}
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	spec.User = me.Username
	spec.Command = runner.Program{Path: "/bin/sh", Args: []string{"sh", "-c", script}}
	spec.Want = devicemgr.Want{Holder: api.Holder{Task: spec.ID}, Requests: []api.Request{{Class: "source"}}}
	task := runner.NewTask(spec, l)
	r.Launch(t.Context(), []*runner.Task{task})
	return task, l
}

// recorder notes each step, with the device's state at that moment.
type recorder struct {
	registry *devicemgr.Registry
	refusal  error
	steps    []string
}

func (r *recorder) note(step string) {
	report, _ := r.registry.Snapshot()
	r.steps = append(r.steps, fmt.Sprint(step, " ", report.Devices[0].State))
}

func (r *recorder) Claimed(*runner.Execution) runner.Work {
	r.note("Claimed")
	return nil
}

func (r *recorder) Prestart(*runner.Execution) error {
	r.note("Prestart")
	return r.refusal
}

func (r *recorder) Variables(e *runner.Execution) {
	r.note("Variables")
	e.Env["CODE"] = fmt.Sprint(len(e.Env[api.EnvDevices]))
}

func (r *recorder) Running(*runner.Execution) runner.Work {
	r.note("Running")
	return nil
}

func (r *recorder) Exited(*runner.Execution, syscall.WaitStatus) { r.note("Exited") }
func (r *recorder) Finished(*runner.Execution)                   { r.note("Finished") }

func (r *recorder) Destroyed(_ context.Context, _ *runner.Execution, result runner.Result) runner.Result {
	r.note("Destroyed")
	result.Message += "!"
	return result
}

func TestHooksAreCalledInOrder(t *testing.T) {
	r := newRunner(t)
	for _, c := range []struct {
		refusal        error
		steps, message string
	}{
		{nil, "Claimed claimed, Prestart claimed, Variables claimed, Running claimed, Exited claimed, Destroyed claimed, Finished free", "the command exited with status 4!"},
		{errors.New("no room"), "Claimed claimed, Prestart claimed, Destroyed claimed, Finished free", "no room!"},
	} {
		hook := &recorder{registry: r.Registry, refusal: c.refusal}
		_, l := launch(t, r, runner.Spec{ID: "job", Hooks: []runner.Hook{hook}}, "exit $CODE")
		result := <-l.result
		if steps := strings.Join(hook.steps, ", "); steps != c.steps {
			t.Errorf("got %s, want %s", steps, c.steps)
		}
		if result.State != runner.Failed || result.Message != c.message || (result.Exit != nil) != (c.refusal == nil) {
			t.Errorf("got %+v, want %q", result, c.message)
		}
	}
}

func TestOnlyATaskThatMayWaitGetsADeviceThatIsFreedLater(t *testing.T) {
	r := newRunner(t)
	holder, held := launch(t, r, runner.Spec{ID: "holder"}, "exec sleep 600")
	select {
	case <-held.updates:
	case result := <-held.result:
		t.Fatal(result)
	}

	_, hasty := launch(t, r, runner.Spec{ID: "hasty"}, "true")
	if result := <-hasty.result; result.State != runner.Dropped || result.Cause != api.CauseDeviceUnavailable {
		t.Errorf("got %+v", result)
	}
	_, patient := launch(t, r, runner.Spec{ID: "patient", Wait: time.Hour}, "true")
	if update := <-patient.updates; update.State != runner.Starting {
		t.Errorf("got %+v", update)
	}
	holder.Stop(runner.Killed.For(api.CauseKilled, "enough"), time.Hour)
	if got := []runner.State{(<-held.result).State, (<-patient.result).State}; !slices.Equal(got, []runner.State{runner.Killed, runner.Finished}) {
		t.Errorf("got %v", got)
	}
}

// never is an allocator that asks for a short wait, in vain.
type never struct{ gaveUp *int }

func (n never) Allocate(context.Context, runner.Request) ([]runner.Allocation, error) {
	return nil, runner.Pending{Err: api.ErrUnavailable, Wait: 5 * time.Millisecond, Poll: time.Millisecond, GiveUp: func() { *n.gaveUp++ }}
}

func TestAnAllocatorThatHasAskedForAWaitHearsOfItsEnd(t *testing.T) {
	r := newRunner(t)
	var gaveUp int
	r.Allocator = never{&gaveUp}
	_, l := launch(t, r, runner.Spec{ID: "job"}, "true")
	if result := <-l.result; result.State != runner.Dropped || !strings.HasPrefix(result.Message, "waited for 5ms: ") || gaveUp != 1 {
		t.Errorf("got %+v, and it gave up %d times", result, gaveUp)
	}
}
