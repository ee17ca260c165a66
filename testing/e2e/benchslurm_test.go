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
// The four cases are measured at once, each on a Slurm of its own.
func benchSlurm(t *testing.T, table *results) {
	const pending, settle = 9000, 35 * time.Second
	needSlurm(t)
	nodes := []*polledNode{
		startPolledNode(t, 0, ""), startPolledNode(t, pending, ""), startPolledNode(t, pending, ""), startPolledNode(t, pending, ", interval: 2s"),
	}
	nodes[2].run(task("job", forever))
	time.Sleep(settle)
	for _, n := range nodes {
		n.usedBefore, n.callsBefore = n.used(), n.calls()
	}
	time.Sleep(polledSpan)
	_, alone := nodes[0].overSpan()
	calls, share := nodes[1].overSpan()
	_, withTask := nodes[2].overSpan()
	allCalls, allShare := nodes[3].overSpan()
	nodes[2].kill("job")
	for _, n := range nodes {
		n.kill("capacity")
		n.exits()
	}
	table.add(row{what: "Idle Slurm node: calls", unit: "/s", ours: calls, baseline: "`interval: 2s`", theirs: allCalls, ratio: 0.1})
	table.add(row{what: "Its share of a core, 9,000 pending", unit: "%", ours: share, baseline: "`interval: 2s`", theirs: allShare})
	table.add(row{what: "The same", unit: "%", ours: share, baseline: "an empty queue", theirs: alone, ratio: 1.5})
	table.add(row{what: "The same, with a task running", unit: "%", ours: withTask, baseline: "`interval: 2s`", theirs: allShare})
}

const polledSpan = time.Minute

// polledNode is an executor beside a Slurm whose commands are counted.
type polledNode struct {
	*agent
	callLog     string
	usedBefore  time.Duration
	callsBefore int
}

func startPolledNode(t *testing.T, pending int, keys string) *polledNode {
	t.Helper()
	s := startSlurm(newHost(t, allModes(t)[0]), "node: node1", slurmSetup{conf: []string{
		"KillWait=5", "KillWait=5\nMaxArraySize=10000", "State=UP", "State=UP\nPartitionName=other Nodes=node1 State=DOWN",
	}})
	must(t, os.Mkdir(s.path("bin"), 0o755))
	for _, name := range []string{"squeue", "scontrol", "sinfo"} {
		must(t, os.WriteFile(s.path("bin/"+name), fmt.Appendf(nil, "#!/bin/sh\necho >>%s\nexec /usr/bin/%s \"$@\"\n", s.path("calls"), name), 0o755))
	}
	if pending > 0 {
		s.sbatch(fmt.Sprint("-p other --array=1-", pending), "true")
	}
	s.host.configure(fmt.Sprintf("slurm: {conf: %q, node: node1, path: [%s]%s}", s.conf(), s.path("bin"), keys))
	n := &polledNode{agent: s.start(), callLog: s.path("calls")}
	n.seesHeld(0, 0)
	return n
}

func (n *polledNode) calls() int { return len(readFile(n.callLog)) }

func (n *polledNode) used() time.Duration {
	return cpuTime(n.t, n.Process().Pid) + childrenTime(n.t, n.Process().Pid)
}

// overSpan returns the calls a second, and the share of a core in percent.
func (n *polledNode) overSpan() (calls, share samples) {
	return samples{float64(n.calls()-n.callsBefore) / polledSpan.Seconds()}, samples{100 * float64(n.used()-n.usedBefore) / float64(polledSpan)}
}

// childrenTime is that of the children which a process has waited for.
func childrenTime(t *testing.T, pid int) time.Duration {
	t.Helper()
	const tick = 10 * time.Millisecond
	_, rest, _ := strings.Cut(readFile(fmt.Sprintf("/proc/%d/stat", pid)), ") ")
	fields := strings.Fields(rest)
	return time.Duration(number(t, fields[13])+number(t, fields[14])) * tick
}
