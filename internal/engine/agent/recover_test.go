package agent

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/mesos"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored returns options for a copy of a checkpoint of format version 1, from before a reboot.
func stored(t *testing.T) Options {
	t.Helper()
	dir, err := os.MkdirTemp("", "agent-") // a socket's path is short
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.CopyFS(dir+"/checkpoint", os.DirFS("testdata/version1")))
	return Options{WorkDir: dir, Checkpoint: dir + "/checkpoint"}
}

// hear recovers an agent, and returns what it says once its executor is found dead.
func hear(t *testing.T, opts Options) (Recovered, []mesos.TaskStatus) {
	t.Helper()
	found, err := Recover(opts)
	must(t, err)
	must(t, found.Close())
	var updates []mesos.TaskStatus
	for event := range found.TakeEvents() {
		if event.Update != nil {
			updates = append(updates, *event.Update)
		}
	}
	return found, updates
}

func TestVersion1IsTakenOverAndKeptUntilAcknowledged(t *testing.T) {
	opts := stored(t)
	must(t, os.WriteFile(opts.Checkpoint+"/cut.task", []byte(`{"id":`), 0o600))
	for restart := range 2 {
		found, updates := hear(t, opts)
		var heard []string
		for _, u := range updates {
			heard = append(heard, fmt.Sprint(u.TaskID.Value, " ", u.State, " ", u.Reason, u.Labels.Get("hotbay.exit")))
		}
		if got := strings.Join(heard, ", "); got != "ended TASK_FINISHED 0, running TASK_FAILED REASON_EXECUTOR_TERMINATED" {
			t.Fatalf("after %d restarts it says: %s", restart+1, got)
		}
		if found.Framework.ID.Value != "F1" || found.Executor.ExecutorID.Value != "E1" || found.Sandbox() != "/no/such/sandbox" || mesos.Total(found.Tasks[1].Resources, "cpus") != 2 {
			t.Errorf("it has found %+v", found)
		}
		if restart == 1 {
			found.Acknowledge(updates[0])
			found.Acknowledge(updates[1])
		}
	}
	if _, err := Recover(opts); !errors.Is(err, ErrNoExecutor) {
		t.Errorf("the checkpoint is still there: %v", err)
	}
}

func TestAChangeThatIsCutShortLosesOnlyItself(t *testing.T) {
	c := newCheckpoint(&Options{Checkpoint: t.TempDir()})
	id := mesos.ID{Value: "job"}
	for _, state := range []mesos.TaskState{mesos.TaskStaging, mesos.TaskRunning} {
		must(t, c.save(&Task{ID: id, State: state}))
		must(t, c.save(&Task{ID: id, State: mesos.TaskFailed}))
		data, err := os.ReadFile(c.pathOf(id))
		must(t, err)
		data = data[:len(data)-1]
		must(t, os.WriteFile(c.pathOf(id), data, 0o600))
		if got, _ := lastSaved(data); got.State != state {
			t.Errorf("it is %q, want %s", got.State, state)
		}
	}
}

func TestATaskThatChangesForEverHasASmallFile(t *testing.T) {
	c := newCheckpoint(&Options{Checkpoint: t.TempDir()})
	const messageSize = 10_000
	for i := range 3 * maxTaskFileSize / messageSize {
		task := Task{ID: mesos.ID{Value: "job"}, Updates: []mesos.TaskStatus{{Message: fmt.Sprintf("%*d", messageSize, i)}}}
		must(t, c.save(&task))
		data, err := os.ReadFile(c.pathOf(task.ID))
		must(t, err)
		if got, _ := lastSaved(data); len(data) > maxTaskFileSize+2*messageSize || got.Updates[0].Message != task.Updates[0].Message {
			t.Fatalf("change %d has left %d bytes, or is not the last", i, len(data))
		}
	}
}

func TestALaterVersionIsRefusedAndLeftAlone(t *testing.T) {
	opts := stored(t)
	must(t, os.WriteFile(opts.Checkpoint+"/run.json", []byte(`{"version":2}`), 0o600))
	_, err := Recover(opts)
	if left, _ := os.ReadDir(opts.Checkpoint); err == nil || !strings.Contains(err.Error(), "later release") || len(left) != 3 {
		t.Errorf("got %v, and %v are left", err, left)
	}
}

func TestAProcessIsKnownByMoreThanItsPid(t *testing.T) {
	own, err := newContainer(os.Getpid(), "", false)
	must(t, err)
	reused, rebooted := own, own
	reused.Started += "0"
	rebooted.Boot = "another"
	if own.hasEnded() || !reused.hasEnded() || !rebooted.hasEnded() {
		t.Errorf("ended: itself %t, an earlier process with its pid %t, one before a reboot %t", own.hasEnded(), reused.hasEnded(), rebooted.hasEnded())
	}
}

func TestAnUpdateThatCannotBeRecordedIsRefused(t *testing.T) {
	opts := stored(t)
	opts.Checkpoint += "2"
	a, err := Start(opts)
	must(t, err)
	task := mesos.ID{Value: "job"}
	must(t, a.Launch(mesos.TaskInfo{TaskID: task}))
	send := func(call mesos.Call) int {
		call.FrameworkID, call.ExecutorID.Value = a.core.opts.Framework.ID, a.core.opts.ExecutorID
		answer, _ := a.core.handle(call)
		return answer.code
	}
	update := mesos.Update{Status: mesos.TaskStatus{TaskID: task, State: mesos.TaskFinished, UUID: mesos.NewUUID()}}
	calls := []mesos.Call{
		{Type: mesos.CallSubscribe, Subscribe: &mesos.Subscribe{UnacknowledgedUpdates: []mesos.Update{update}}}, {Type: mesos.CallUpdate, Update: &update},
	}
	file := opts.Checkpoint + "/job.task"
	must(t, os.Remove(file))
	must(t, os.Mkdir(file, 0o700)) // as a full disk would, this keeps it from being written
	for _, want := range []int{http.StatusServiceUnavailable, http.StatusAccepted} {
		for _, call := range calls {
			if got := send(call); got != want {
				t.Errorf("%s gets %d, want %d", call.Type, got, want)
			}
		}
		_ = syscall.Rmdir(file) // the second time, it is a file
	}
	if stored, _ := os.ReadFile(file); strings.Count(string(stored), "TASK_FINISHED") != 1 {
		t.Errorf("it has recorded %s", stored)
	}
	must(t, a.server.close())
}
