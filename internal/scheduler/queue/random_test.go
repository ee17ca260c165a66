package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// Whatever is submitted, killed and lost, the table's indexes agree with its jobs, no quota or
// throttle is passed, and the queue drains.
func TestARandomQueueKeepsItsRulesAndDrains(t *testing.T) {
	for seed := range uint64(3) {
		inCluster(t, 2, func(t *testing.T, c *cluster) {
			c.random = rand.New(rand.NewPCG(seed, 0))
			c.setPolicy("{user_quota: {devices: {gpu: 10}}, projects: {p: {quota: {devices: {gpu: 9}, jobs: 4}}}, promote_after: 5m}")
			for range 300 {
				c.randomStep()
				c.start()
				c.checkRules()
			}
			for steps := 0; len(c.table.live) > 0; steps++ {
				if steps > 1000 {
					t.Fatalf("with seed %d, this is left: %+v", seed, c.view(c.table.liveList[0], ""))
				}
				for len(c.running) > 0 {
					c.exit(jobs.OfTask(c.running[0].TaskID.Value), "0")
				}
				time.Sleep(time.Second)
				c.start()
				c.checkRules()
			}
			if left := len(c.table.active) + len(c.table.alarms) + len(c.table.waiting.lines) + len(c.table.dependents) + len(c.table.users); left != 0 || c.table.totals() != (jobs.Totals{}) {
				t.Errorf("with seed %d, %d entries are left, and the totals are %+v", seed, left, c.table.totals())
			}
		})
	}
}

func (c *cluster) randomStep() {
	pick := c.random.IntN
	switch step := pick(10); {
	case step < 3:
		c.submitRandom()
	case step == 3 && len(c.table.live) > 0:
		c.kill(c.table.liveList[pick(len(c.table.live))])
	case step == 4:
		time.Sleep(time.Duration(pick(120)) * time.Second)
	case len(c.running) > 0:
		id := jobs.OfTask(c.running[pick(len(c.running))].TaskID.Value)
		if cause := []api.Cause{api.CauseHostFault, api.CauseShutdown, api.CausePreempted, "", "", ""}[pick(6)]; cause != "" {
			c.stop(id, mesos.TaskFailed, cause)
		} else {
			c.exit(id, fmt.Sprint(pick(2)))
		}
	}
}

func (c *cluster) submitRandom() {
	pick := c.random.IntN
	request := of(fmt.Sprint("user", pick(3)), []string{"", "p"}[pick(2)], gpus(1<<pick(4), time.Duration(pick(3))*time.Hour))
	request.Priority, request.Retries = pick(2), pick(3)
	if pick(4) == 0 {
		request.WaitTimeout, request.ClientTimeout = api.Duration(5*time.Minute), api.Duration(pick(2)*int(10*time.Minute))
	}
	if pick(3) == 0 && len(c.table.live) > 0 {
		request.After = []jobs.Dependency{{Job: c.table.liveList[pick(len(c.table.live))].ID, On: []jobs.Condition{jobs.OnSuccess, jobs.OnEither}[pick(2)]}}
	}
	if pick(3) == 0 {
		c.submitArray(fmt.Sprintf("0-%d%%%d", pick(6), 1+pick(3)), request)
		return
	}
	request.Service = pick(5) == 0
	c.submit(request)
}

func (c *cluster) checkRules() {
	c.tb.Helper()
	held, inLines := map[string]int{}, 0
	for _, j := range c.table.all {
		if j.hasTask() {
			held[j.User] += j.Devices[0].Size()
		}
		if j.kind != nil {
			inLines++
		}
		p := j.progress()
		filed := j.State.Ended() || j.kind != nil || c.table.active[j.ID] == j || !j.alarm.IsZero() || len(j.Awaits) > 0 || len(j.points) > 0
		if !filed || held[j.User] > 10 || p.Waiting+p.Running+p.Ended() != p.Total || j.Array != nil && p.Running > j.Array.Throttle() {
			c.tb.Fatalf("its user holds %d GPUs: %+v", held[j.User], j)
		}
	}
	for _, l := range c.table.waiting.lines {
		places := 0
		for _, k := range slices.Concat(l.possible, l.unmet) {
			inLines -= len(k.jobs)
			if k.couldRun() {
				places += len(k.jobs)
			}
		}
		if l.places() != places {
			c.tb.Fatalf("a line has %d places, want %d", l.places(), places)
		}
		if !slices.IsSortedFunc(l.jobs, byTurn) || !slices.IsSortedFunc(l.possible, byFirstJob) || len(l.possible)+len(l.unmet) != len(l.kinds) {
			c.tb.Fatalf("a line is out of order: %+v", l)
		}
	}
	if inLines != 0 {
		c.tb.Fatalf("%d jobs are in no line", inLines)
	}
}
