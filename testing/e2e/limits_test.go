package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// hog is a child that takes all the memory it can, of a parent that would live on.
const hog = "dd if=/dev/zero of=/dev/null bs=256M count=1000; " + forever

// control reads a file of the only task's cgroup.
func (h *host) control(file string) string {
	var text string
	for _, group := range h.container.taskGroups() {
		text += readFile(filepath.Join(group, file))
	}
	return strings.TrimSpace(text)
}

func counter(text, name string) int {
	fields := strings.Fields(text)
	n, _ := strconv.Atoi(fields[slices.Index(fields, name)+1])
	return n
}

func TestRunningOutOfMemoryEndsOnlyThatTask(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		a := h.start()
		a.run(withResources(task("bystander", obedient), 1, 32))
		a.launch(withResources(task("hog", hog), 1, 32))
		status := a.ends("hog", mesos.TaskFailed, api.CauseOutOfMemory, "32 MiB")
		wantEqual(t, "the reason", status.Reason, mesos.ReasonMemoryLimit)
		a.launch(withResources(task("leader", "exec "+hog), 1, 32))
		a.ends("leader", mesos.TaskFailed, api.CauseOutOfMemory)

		wantEqual(t, "the bystander", a.ask("bystander", "echo alive"), "alive")
		a.wentThrough("bystander", mesos.TaskRunning)
		if h.mode == v2 {
			// A Mesos agent would destroy the whole container.
			wantIn(t, readFile(h.container.dirs[0]+"/memory.events"), "\noom 0\n")
		}
	})
}

// memoryLimitHits counts how often the only task has run into its memory limit.
func (h *host) memoryLimitHits() int {
	if h.mode == v2 {
		return counter(h.control("memory.events"), "high")
	}
	// Where swap is accounted, that limit is the first to be hit.
	memory, _ := strconv.Atoi(h.control("memory.failcnt"))
	withSwap, _ := strconv.Atoi(h.control("memory.memsw.failcnt"))
	return memory + withSwap
}

func TestAFullPageCacheIsNotOutOfMemory(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		a := h.start()
		const reader = "truncate -s 200M big && cat big big >/dev/null && echo read && until [ -e checked ]; do sleep 0.1; done"
		a.run(withResources(task("reader", reader), 1, 24))
		a.prints("reader", "read")
		// Reading a sparse file fills the cache on a disk, and uses nothing on tmpfs.
		if h.memoryLimitHits() == 0 {
			t.Errorf("the cache never filled, so nothing was tested: is %s in memory?", h.dir)
		}
		must(t, os.WriteFile(a.file("reader", "checked"), nil, 0o644))
		a.ends("reader", mesos.TaskFinished, api.CauseExited)
	})
}

func TestCPUIsLimitedByResourcesOrByLimits(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		a := h.start()
		a.heard(func(h *testbed.Heard) {
			for _, feature := range []api.Feature{api.FeatureIsolation, api.FeatureCPULimit, api.FeatureMemoryLimit, api.FeaturePidsLimit} {
				wantEqual(t, string(feature), slices.Contains(h.Capacity.Features, feature), true)
			}
		})
		quota := func() string { return strings.Fields(h.control("cpu.max") + h.control("cpu.cfs_quota_us"))[0] }

		a.run(withResources(task("spinner", "while :; do :; done"), 0.05, 32))
		wantEqual(t, "the quota", quota(), "5000")
		eventually(t, "it has been throttled", func() bool { return counter(h.control("cpu.stat"), "nr_throttled") > 2 })
		a.kill("spinner")

		raised := withResources(task("raised", forever), 0.5, 32)
		raised.Limits = map[string]mesos.Scalar{"cpus": {Value: 1.5}, "mem": {Value: 64}}
		a.run(raised)
		wantEqual(t, "the quota", quota(), "150000")
		wantEqual(t, "the weight", h.control("cpu.weight")+h.control("cpu.shares"), map[mode]string{v1: "512", v2: "50"}[h.mode])
		wantEqual(t, "the memory limit", h.control("memory.high")+h.control("memory.limit_in_bytes"), strconv.Itoa(64<<20))
	})
}

func TestAForkingTaskIsLimitedAndKilledWhole(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		h.configure("max_pids: 20")
		a := h.start()
		a.run(task("forker", "trap '' TERM; (for i in $(seq 40); do setsid sleep 600 & done) 2>&1; echo spent; "+forever))
		a.prints("forker", "spent")
		wantIn(t, a.stdout("forker"), "fork")
		pids := strings.Fields(readFile(h.container.taskGroups()[0] + "/cgroup.procs"))
		if len(pids) < 10 || len(pids) > 20 {
			t.Errorf("it has %d processes, want nearly 20", len(pids))
		}
		must(t, a.Kill("forker", grace(0)))
		a.await("forker", mesos.TaskKilled)
		wantEqual(t, "any is running", slices.ContainsFunc(pids, isRunning), false)
	})
}
