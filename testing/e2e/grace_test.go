package e2e

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// savesAndStays prints "saved" at SIGTERM, and runs on.
const savesAndStays = "trap 'echo saved' TERM; echo ready $HOTBAY_MAX_WAIT; while :; do sleep 0.05; done"

func graceful(id string, spec api.Spec, grace time.Duration) mesos.TaskInfo {
	spec.Command, spec.Grace = []string{"sh", "-c", savesAndStays}, api.Duration(grace)
	return specTask(id, spec)
}

func TestGraceComesBeforeATimeLimit(t *testing.T) {
	a := inBest(t).start()
	// SIGTERM is due at once, and SIGKILL in an hour.
	a.launch(specTask("early", api.Spec{Command: []string{"sleep", "3600"}, TimeLimit: api.Duration(time.Hour), Grace: api.Duration(time.Hour - time.Millisecond)}))
	status := a.ends("early", mesos.TaskFailed, api.CauseTimeLimit, "before its time limit of 1h")
	wantEqual(t, "its exit status", status.Labels.Get(api.ExitLabel), "143")

	a.launch(graceful("deaf", api.Spec{TimeLimit: api.Duration(time.Second)}, 100*time.Millisecond))
	a.ends("deaf", mesos.TaskFailed, api.CauseTimeLimit)

	a.launch(graceful("senseless", api.Spec{TimeLimit: api.Duration(time.Minute)}, time.Minute))
	a.ends("senseless", mesos.TaskError, api.CauseInvalidSpec, "grace: it must be shorter than the time limit")
}

func TestGraceReplacesTheKillPolicy(t *testing.T) {
	a := inBest(t).start()
	info := graceful("job", api.Spec{}, 10*time.Millisecond)
	info.KillPolicy = grace(time.Hour)
	a.run(info)
	a.prints("job", "ready")
	must(t, a.Kill("job", nil))
	wantEqual(t, "its exit status", a.ends("job", mesos.TaskKilled, api.CauseKilled).Labels.Get(api.ExitLabel), "137")
}

func TestABorrowerGetsTheLessOfGraceAndMaxWait(t *testing.T) {
	for name, c := range map[string]struct {
		maxWait string
		grace   time.Duration
	}{"max_wait": {"250ms", time.Hour}, "grace": {"1h", 250 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			h := inBest(t)
			card := h.plug(1)
			h.configure("reservations: [{id: lent, class: card, projects: [optics], lend: true, max_wait: " + c.maxWait + "}]")
			a := h.start()
			a.run(graceful("guest", api.Spec{BestEffort: true, Devices: []api.Request{the(card)}}, c.grace))
			a.prints("guest", "ready 0.25\n")
			a.finish(ofProject("optics", "owner", "true", the(card)))
			wantEqual(t, "its exit status", a.isPreempted("guest", "lent").Labels.Get(api.ExitLabel), "137")
		})
	}
}

// burns fills 40 MiB in one child, and spins in another until the kernel has counted that 0.2 s.
// The shell's own count would include its start as a shim, outside the task's cgroup.
const burns = `dd if=/dev/zero of=/dev/null bs=40M count=1 2>/dev/null
	(until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ </proc/self/stat && test $((user + system)) -ge 20; do :; done); echo burnt`

func TestAnEndedTaskTellsWhatItHasUsed(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start()
		a.launch(withResources(task("exits", burns), 1, 128))
		a.run(withResources(task("killed", burns+"; "+forever), 1, 128))
		a.prints("killed", "burnt")
		a.kill("killed")
		for id, state := range map[string]mesos.TaskState{"exits": mesos.TaskFinished, "killed": mesos.TaskKilled} {
			status := a.await(id, state)
			used := api.UsageOf(status.Labels.Get)
			if cpu := time.Duration(used.CPUTime); cpu < 190*time.Millisecond || cpu > patience || used.PeakMem < 39 || used.PeakMem > 128 {
				t.Errorf("task %s has used %+v, want 0.2 s and 40 MiB", id, used)
			}
			var result api.Result
			eventually(t, "the result is stored", func() bool {
				return json.Unmarshal([]byte(readFile(filepath.Join(status.Labels.Get(api.OutputLabel), api.ResultFile))), &result) == nil
			})
			wantEqual(t, "the stored usage", result.Usage, used)
			wantEqual(t, "the stored end is missing", result.Ended.IsZero(), false)
		}
	})
}

func TestASmallTasksPeakIsNotItsExecutors(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		if h.mode == v2 && !exists(h.container.dirs[0]+"/memory.peak") {
			t.Skip("needs Linux 5.19")
		}
		a := h.start()
		a.run(withResources(task("small", "exec sleep 3600"), 1, 64))
		a.kill("small")
		if used := api.UsageOf(a.await("small", mesos.TaskKilled).Labels.Get); used.PeakMem <= 0 || used.PeakMem > 12 {
			t.Errorf("it has used %+v", used)
		}
	})
}
