//go:build bench

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// kilobytes is a line of a process's smaps_rollup. Rss counts shared pages in full, and Pss its share of them.
func kilobytes(t *testing.T, pid int, name string) float64 {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `: +(\d+) kB`).FindStringSubmatch(readFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)))
	if match == nil {
		t.Fatalf("process %d has no %s", pid, name)
	}
	return number(t, match[1]) * 1.024
}

// threadFiles returns the text of a file of each of a process's threads.
func threadFiles(pid int, name string) (texts []string) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", pid, name))
	for _, path := range paths {
		texts = append(texts, readFile(path))
	}
	return texts
}

func cpuTime(t *testing.T, pid int) (total time.Duration) {
	t.Helper()
	for _, text := range threadFiles(pid, "schedstat") {
		total += time.Duration(number(t, strings.Fields(text)[0]))
	}
	return total
}

// descendants are by the name of their program.
func descendants(t *testing.T, pid int) map[string][]int {
	t.Helper()
	found := map[string][]int{}
	for queue := []int{pid}; len(queue) > 0; queue = queue[1:] {
		for text := range strings.FieldsSeq(strings.Join(threadFiles(queue[0], "children"), " ")) {
			child, name := int(number(t, text)), strings.TrimSpace(readFile("/proc/"+text+"/comm"))
			queue, found[name] = append(queue, child), append(found[name], child)
		}
	}
	return found
}

// withMesos measures a baseline if there is a real Mesos.
func withMesos(t *testing.T, measure func(*testing.T, *realMesos) float64) (figure samples) {
	t.Helper()
	t.Run("mesos", func(t *testing.T) { figure = samples{measure(t, newRealMesos(t))} })
	return figure
}

func benchIdle(t *testing.T, table *results) {
	const cards, span = 64, time.Minute
	agents := withMesos(t, func(t *testing.T, m *realMesos) (total float64) {
		m.startMaster()
		// An agent does not start beside a hybrid host's cgroup2 mount.
		noCgroups := []string{"unshare", "--mount", "sh", "-c", `umount -l /sys/fs/cgroup && exec "$@"`, "sh"}
		for i := range cards {
			dir := m.path(fmt.Sprint("agent", i))
			m.daemon(noCgroups, "mesos-agent", "--master="+m.master, "--port="+freePort(t), "--work_dir="+dir, "--runtime_dir="+dir+"-run", "--fetcher_cache_dir="+dir+"-cache",
				"--launcher_dir="+os.Getenv("MESOS_BIN_DIR"), "--launcher=posix", "--no-systemd_enable_support", "--registration_backoff_factor=10ms")
			eventually(t, "the agent has registered", func() bool { return exists(dir + "/meta/slaves/latest") })
		}
		for _, agent := range m.daemons[1:] {
			total += kilobytes(t, agent.Process.Pid, "Pss") / 1000
		}
		return total
	})

	a := fullHost(t, cards).start()
	a.finish(task("job", "true", anyCard))
	pid, shim := a.Process().Pid, a.waitingShim()
	used := func() time.Duration { return cpuTime(t, pid) + cpuTime(t, shim) }
	updates := func() (n float64) {
		a.heard(func(h *testbed.Heard) { n = float64(len(h.Statuses["capacity"])) })
		return n
	}
	time.Sleep(5 * time.Second)
	before, sent := used(), updates()
	var resident samples
	for began := time.Now(); time.Since(began) < span; time.Sleep(time.Second) {
		// The shim's other pages are the executor's program, which are in memory once.
		own := kilobytes(t, shim, "Private_Dirty") + kilobytes(t, shim, "Private_Clean")
		resident = append(resident, (kilobytes(t, pid, "Rss")+own)/1000)
	}
	table.add(row{what: "Resident memory, 64 cards, idle, with the waiting shim", unit: "MB", ours: resident, baseline: "64 agents", theirs: agents, most: 25})
	table.add(row{what: "Idle: share of a core", unit: "%", ours: samples{100 * float64(used()-before) / float64(span)}, most: 0.03})
	table.add(row{what: "Idle: updates", ours: samples{updates() - sent}, none: true})
}

func benchTasks(t *testing.T, table *results) {
	theirs := withMesos(t, func(t *testing.T, m *realMesos) (each float64) {
		const tasks = 20
		m.start()
		s := newScheduler(t, m)
		for i := range tasks {
			m.launchPlain(fmt.Sprint(i))
			s.await(fmt.Sprint(i), mesos.TaskRunning)
		}
		executors := descendants(t, m.agent.Process.Pid)["mesos-executor"]
		wantEqual(t, "command executors", len(executors), tasks)
		for _, pid := range executors {
			each += kilobytes(t, pid, "Pss") / tasks
		}
		return each
	})

	const tasks = 200
	a := fullHost(t, 1+tasks).start()
	a.run(sleeper("first", anyCard))
	pid := a.Process().Pid
	before := kilobytes(t, pid, "Rss")
	for i := range tasks {
		a.run(sleeper(fmt.Sprint(i), anyCard))
	}
	each := (kilobytes(t, pid, "Rss") - before) / tasks
	eventually(t, "a shim waits", func() bool { return len(shimsOf(pid)) > 0 })
	children := descendants(t, pid)
	wantEqual(t, "the tasks' processes", len(children["sleep"]), 1+tasks)
	delete(children, "sleep")
	var helpers []int
	for _, pids := range children {
		helpers = slices.Concat(helpers, pids)
	}
	table.add(row{what: "Memory for each further task", unit: "kB", ours: samples{each}, baseline: "the command executor", theirs: theirs, most: 200})
	table.add(row{what: "Helper processes for 200 tasks: the waiting shim", ours: samples{float64(len(helpers))}, most: 1})
}
