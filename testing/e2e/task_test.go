package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

func isRunning(pid string) bool {
	status := readFile("/proc/" + strings.TrimSpace(pid) + "/status")
	return status != "" && !strings.Contains(status, "zombie")
}

func TestATasksExitAndOutputAreItsOwn(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start()
		a.launch(task("good", "echo out; echo err >&2; pwd"))
		a.launch(task("bad", "exit 3"))
		a.launch(task("shot", "kill -USR1 $$"))
		a.ends("good", mesos.TaskFinished, api.CauseExited)
		a.ends("bad", mesos.TaskFailed, api.CauseExited, "status 3")
		a.ends("shot", mesos.TaskFailed, api.CauseExited, "SIGUSR1")
		a.wentThrough("good", mesos.TaskRunning, mesos.TaskFinished)
		folder, err := filepath.EvalSymlinks(a.file("good", ""))
		must(t, err)
		wantEqual(t, "stdout", a.stdout("good"), "out\n"+folder+"\n")
		wantEqual(t, "stderr", readFile(a.file("good", "stderr")), "err\n")

		daemon := a.finish(task("parent", "setsid sh -c 'echo $$ >pid; "+forever+"' & until test -s pid; do sleep 0.01; done; cat pid"))
		wantEqual(t, "its daemon is running", isRunning(daemon), false)
	})
}

func TestATaskInheritsNoSecret(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start(func(o *fakeagent.Options) {
			o.Token = "s3cret-token"
			o.Env = append(o.Env, "FRAMEWORK_KEY=s3cret-key", "LANG=C.UTF-8")
		})
		env := a.finish(specTask("job", api.Spec{Command: []string{"env"}, Env: map[string]string{"GREETING": "a b\nc"}}))
		wantIn(t, env, "GREETING=a b\nc\n", "LANG=C.UTF-8\n", "HOTBAY_DEVICES=\n", "MESOS_TASK_ID=job\n")
		if strings.Contains(env, "s3cret") || strings.Contains(env, "MESOS_AGENT_ENDPOINT") {
			t.Errorf("the task has the executor's environment:\n%s", env)
		}
	})
}

func TestAReusedTaskIDGetsANewFolder(t *testing.T) {
	h := inBest(t)
	a := h.start()
	must(t, os.WriteFile(h.path("precious"), []byte("intact"), 0o644))
	a.finish(task("job", fmt.Sprintf("echo first >kept; ln -sf %q stdout", h.path("precious"))))
	a.launch(task("job", "echo second"))
	a.until("it has finished twice", func(h *testbed.Heard) bool { return len(h.Statuses["job"]) == 4 })

	wantEqual(t, "stdout", a.stdout("job"), "second\n")
	wantEqual(t, "the link's target", readFile(h.path("precious")), "intact")
	kept, _ := filepath.Glob(a.Sandbox() + "/earlier/job/*/kept")
	wantEqual(t, "the first run's files", len(kept), 1)
}

func TestKillIsGraceful(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start()
		info := task("job", "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done")
		info.KillPolicy = grace(time.Hour)
		a.run(info)
		a.prints("job", "ready")
		a.kill("job")
		a.wentThrough("job", mesos.TaskRunning, mesos.TaskKilling, mesos.TaskKilled)
		wantIn(t, a.stdout("job"), "saved")
	})
}

func TestTheTerminalStatusWaitsForAChildThatIgnoresSIGTERM(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		info := task("job", `echo $$ >leader; sh -c 'trap "" TERM; exec 3<"$HOTBAY_DEVICE_NODES"; echo $$; `+forever+`' & wait`, the(card))
		info.KillPolicy = grace(time.Hour)
		a.run(info)
		a.prints("job", "\n")
		child := a.stdout("job")

		must(t, a.Kill("job", nil))
		eventually(t, "the leader is gone", func() bool { return !isRunning(readFile(a.file("job", "leader"))) })
		a.launch(task("rival", "true", the(card)))
		a.ends("rival", mesos.TaskDropped, api.CauseDeviceUnavailable, "held by task job")
		a.wentThrough("job", mesos.TaskRunning, mesos.TaskKilling)
		wantEqual(t, "the child is running", isRunning(child), true)

		must(t, a.Kill("job", grace(10*time.Millisecond)))
		a.ends("job", mesos.TaskKilled, api.CauseKilled)
		wantEqual(t, "the child is running", isRunning(child), false)
	})
}

func TestAnOldFrameworkGetsOnlyStatesThatItKnows(t *testing.T) {
	a := inBest(t).start(func(o *fakeagent.Options) { o.Framework = &mesos.FrameworkInfo{Name: "old"} })
	a.launch(task("unlucky", "true", anyCard))
	a.ends("unlucky", mesos.TaskLost, api.CauseDeviceUnavailable, "1 of class card wanted, 0 free")
	a.run(task("job", forever))
	a.kill("job")
	a.wentThrough("job", mesos.TaskRunning, mesos.TaskKilled)
}

func TestMaxCompletionTime(t *testing.T) {
	a := inBest(t).start()
	info := task("job", forever)
	info.MaxCompletionTime = &mesos.DurationInfo{Nanoseconds: 100 * time.Millisecond}
	a.launch(info)
	wantEqual(t, "the reason", a.ends("job", mesos.TaskFailed, api.CauseTimeLimit).Reason, mesos.ReasonMaxCompletionTimeReached)
}

func TestOneCardServes100TasksBackToBack(t *testing.T) {
	inEach(t, allModes, func(_ *testing.T, h *host) {
		h.plug(1)
		a := h.start()
		for i := range 100 {
			a.finish(task(fmt.Sprint("job", i), `exec 3<"$HOTBAY_DEVICE_NODES"`, anyCard))
		}
	})
}

func TestManyTasksRunAtOnceAndAreServedInOrder(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		const cards = 9
		var ids []string
		for serial := range byte(cards) {
			ids = append(ids, h.plug(serial+1).ID)
		}
		a := h.start()
		for i := range cards + 1 {
			a.launch(task(fmt.Sprint("job", i), forever, anyCard))
		}
		got := map[string]bool{}
		for i := range cards {
			got[a.await(fmt.Sprint("job", i), mesos.TaskRunning).Labels.Get(api.DevicesLabel)] = true
		}
		for _, id := range ids {
			wantEqual(t, id+" was given out", got[id], true)
		}
		a.ends(fmt.Sprint("job", cards), mesos.TaskDropped, api.CauseDeviceUnavailable)
	})
}

func TestExitKillUnplugAndEvictionRaceToOneTerminalStatus(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		const rounds = 30
		h.configure("reservations: [{id: lent, class: card, projects: [optics], lend: true, max_wait: 0s}]")
		a := h.start()
		for i := range rounds {
			id, card := fmt.Sprint("job", i), h.plug(1)
			a.launch(guest(id, fmt.Sprintf("sleep 0.0%d", i%3), the(card)))
			var killer sync.WaitGroup
			killer.Go(func() {
				time.Sleep(time.Duration(i*11%rounds) * time.Millisecond)
				_ = a.Launch(ofProject("optics", "owner-of-"+id, "true", the(card))) // a.over fails without it
			})
			killer.Go(func() {
				time.Sleep(time.Duration(i) * time.Millisecond)
				_ = a.Kill(id, nil) // it may have ended
			})
			time.Sleep(time.Duration(i*7%rounds) * time.Millisecond)
			h.pull(card)
			killer.Wait()
			a.over(id)
			_ = a.Kill("owner-of-"+id, nil) // it may be waiting for the card
			a.over("owner-of-" + id)
		}
		a.Drain()
		a.exitsCleanly()
		a.heard(func(h *testbed.Heard) {
			for id, statuses := range h.Statuses {
				for i, status := range statuses {
					if status.State.Terminal() != (i == len(statuses)-1) || status.Source != mesos.SourceExecutor {
						t.Errorf("%s: status %d of %d is %s from %s", id, i+1, len(statuses), status.State, status.Source)
					}
				}
			}
		})
	})
}

func TestBadInputEndsOnlyItsTask(t *testing.T) {
	h := inBest(t)
	held, free := h.plug(1), h.plug(2)
	a := h.start()
	a.run(task("bystander", obedient, the(held)))

	data := func(text string) mesos.TaskInfo { return mesos.TaskInfo{Data: []byte(text)} }
	padded := func(size int) mesos.TaskInfo { return task("", "true #"+strings.Repeat("?", size)) }
	image := task("", "true")
	image.Container = map[string]json.RawMessage{"type": []byte(`"DOCKER"`), "docker": []byte(`{"image":"debian"}`)}
	for id, c := range map[string]struct {
		info    mesos.TaskInfo
		cause   api.Cause
		mention string
	}{
		"no-data":       {data(""), api.CauseInvalidSpec, "empty"},
		"malformed":     {data(`{"version":1,`), api.CauseInvalidSpec, "not JSON"},
		"unknown-field": {data(`{"version":1,"command":["true"],"gpus":2}`), api.CauseInvalidSpec, "gpus: unknown field"},
		"no-command":    {data(`{"version":1}`), api.CauseInvalidSpec, "command: missing"},
		"big-spec":      {padded(api.MaxSpecSize), api.CauseInvalidSpec, "too large"},
		"big-frame":     {padded(mesos.MaxFrameSize), api.CauseInvalidSpec, "too large"},
		"unknown-class": {task("", "true", api.Request{Class: "fpga"}), api.CauseUnknownClass, `"fpga": this host has card`},
		"unknown-user":  {specTask("", api.Spec{Command: []string{"true"}, User: "no-such-user", Devices: []api.Request{anyCard}}), api.CauseUnknownUser, "no-such-user"},
		"no-program":    {specTask("", api.Spec{Command: []string{"no-such-program"}, Devices: []api.Request{anyCard}}), api.CauseInvalidCommand, "no-such-program"},
		"not-a-program": {specTask("", api.Spec{Command: []string{"/etc/passwd"}}), api.CauseInvalidCommand, "permission denied"},
		"image":         {image, api.CauseUnsupported, "TaskInfo.container"},
	} {
		c.info.TaskID.Value = id
		a.launch(c.info)
		a.ends(id, mesos.TaskError, c.cause, c.mention)
		a.wentThrough(id, mesos.TaskError)
	}
	a.Message([]byte("rubbish"))
	a.finish(task("next", "true", the(free)))
	a.opens("bystander", "$HOTBAY_DEVICE_NODES")
	a.wentThrough("bystander", mesos.TaskRunning)
}
