//go:build bench

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// mesosGrace is the default of an agent's --executor_shutdown_grace_period.
const mesosGrace = 5 * time.Second

// startWithCards returns when the executor has reported them all.
func startWithCards(h *host, cards int) *agent {
	makeRunDir(h.t, h.path("run"))
	a := h.start(func(o *fakeagent.Options) { o.ShutdownGracePeriod = mesosGrace })
	a.until("every card has been reported", func(heard *testbed.Heard) bool { return len(heard.Capacity.Devices) == cards })
	return a
}

// cpuForEachJob is the executor's, in ms, for jobs with a card that run one after another.
func cpuForEachJob(a *agent) (each samples) {
	const rounds, perRound = 5, 20
	for round := range rounds {
		before := cpuTime(a.t, a.Process().Pid)
		for i := range perRound {
			a.finish(withResources(specTask(fmt.Sprint("job-", round, "-", i), api.Spec{Command: []string{"/bin/true"}, Devices: []api.Request{anyCard}}), 0.25, 32))
		}
		each.addTime((cpuTime(a.t, a.Process().Pid) - before) / perRound)
	}
	return each
}

// crowdFigures are of many tasks that run at once, and are then shut down.
type crowdFigures struct {
	// launch is the executor's processor time. Both are in seconds.
	launch, shutdown samples
	// unclean counts the tasks that were not reported as shut down, what is left of them, and an executor that has failed.
	unclean samples
}

func measureCrowd(h *host, a *agent, devices ...api.Request) (figures crowdFigures) {
	const tasks = 1000
	before := cpuTime(h.t, a.Process().Pid)
	for i := range tasks {
		a.run(sleeper(fmt.Sprint("task-", i), devices...))
	}
	figures.launch = samples{(cpuTime(h.t, a.Process().Pid) - before).Seconds()}

	began := time.Now()
	a.Shutdown()
	status := a.exits()
	figures.shutdown = samples{time.Since(began).Seconds()}
	unclean := len(h.leftovers())
	if status != 0 {
		unclean++
	}
	a.heard(func(heard *testbed.Heard) {
		for i := range tasks {
			last := heard.Last(fmt.Sprint("task-", i))
			if last.State != mesos.TaskKilled || last.Labels.Get(api.CauseLabel) != string(api.CauseShutdown) {
				unclean++
			}
		}
	})
	figures.unclean = samples{float64(unclean)}
	return figures
}

func benchScale(t *testing.T, table *results) {
	var few, many samples
	var bare, full crowdFigures
	t.Run("none", func(t *testing.T) {
		h := fullHost(t, 0)
		bare = measureCrowd(h, startWithCards(h, 0))
	})
	t.Run("50", func(t *testing.T) { few = cpuForEachJob(startWithCards(fullHost(t, 50), 50)) })
	t.Run("5000", func(t *testing.T) {
		h := fullHost(t, 5000)
		a := startWithCards(h, 5000)
		many = cpuForEachJob(a)
		full = measureCrowd(h, a, anyCard)
	})
	table.add(row{what: "The executor's CPU for each job, 5,000 devices", unit: "ms", ours: many, baseline: "50 devices", theirs: few, ratio: 2})
	table.add(row{what: "1,000 tasks on 5,000 devices: CPU to launch", unit: "s", ours: full.launch, baseline: "no devices", theirs: bare.launch, ratio: 2})
	table.add(row{what: "Their shutdown", unit: "s", ours: full.shutdown, baseline: "no devices", theirs: bare.shutdown, most: mesosGrace.Seconds()})
	table.add(row{what: "Those that do not end cleanly", ours: full.unclean, none: true})
}
