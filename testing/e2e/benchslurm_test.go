//go:build bench

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// benchSlurm counts the commands that an idle node runs, and the processor time of those
// and of the executor. Its baseline has an interval, and so always reads the whole queue.
func benchSlurm(t *testing.T, table *results) {
	const pending, span = 9000, time.Minute
	needSlurm(t)
	s := startSlurm(newHost(t, allModes(t)[0]), "node: node1", slurmSetup{conf: []string{
		"KillWait=5", "KillWait=5\nMaxArraySize=10000", "State=UP", "State=UP\nPartitionName=other Nodes=node1 State=DOWN",
	}})
	must(t, os.Mkdir(s.path("bin"), 0o755))
	for _, name := range []string{"squeue", "scontrol", "sinfo"} {
		must(t, os.WriteFile(s.path("bin/"+name), fmt.Appendf(nil, "#!/bin/sh\necho >>%s\nexec /usr/bin/%s \"$@\"\n", s.path("calls"), name), 0o755))
	}
	measure := func(keys string, busy bool) (calls, share samples) {
		must(t, os.RemoveAll(s.path("run/slurm")))
		s.host.configure(fmt.Sprintf("slurm: {conf: %q, node: node1, path: [%s]%s}", s.conf(), s.path("bin"), keys))
		a := s.start()
		a.seesHeld(0, 0)
		if busy {
			a.run(task("job", forever))
		}
		time.Sleep(35 * time.Second)
		used := func() time.Duration { return cpuTime(t, a.Process().Pid) + childrenTime(t, a.Process().Pid) }
		before, called := used(), len(readFile(s.path("calls")))
		time.Sleep(span)
		calls, share = samples{float64(len(readFile(s.path("calls")))-called) / span.Seconds()}, samples{100 * float64(used()-before) / float64(span)}
		if busy {
			a.kill("job")
		}
		a.kill("capacity")
		a.exits()
		return calls, share
	}
	_, alone := measure("", false)
	s.sbatch(fmt.Sprint("-p other --array=1-", pending), "true")
	calls, share := measure("", false)
	_, withTask := measure("", true)
	allCalls, allShare := measure(", interval: 2s", false)
	table.add(row{what: "Idle Slurm node: calls", unit: "/s", ours: calls, baseline: "`interval: 2s`", theirs: allCalls, ratio: 0.1})
	table.add(row{what: "Its share of a core, 9,000 pending", unit: "%", ours: share, baseline: "`interval: 2s`", theirs: allShare})
	table.add(row{what: "The same", unit: "%", ours: share, baseline: "an empty queue", theirs: alone, ratio: 1.5})
	table.add(row{what: "The same, with a task running", unit: "%", ours: withTask, baseline: "`interval: 2s`", theirs: allShare})
}

// childrenTime is that of the children which a process has waited for.
func childrenTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	const tick = 10 * time.Millisecond
	_, rest, _ := strings.Cut(readFile(fmt.Sprintf("/proc/%d/stat", pid)), ") ")
	fields := strings.Fields(rest)
	return time.Duration(number(t, fields[13])+number(t, fields[14])) * tick
}
