package queue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

func TestAnArrayIsOneRecordUntilItsPointsRun(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		array := c.submitArray("10-40:10%2", gpus(1, 0))
		if len(c.table.all) != 1 || c.table.LastID != 5 {
			t.Fatalf("there are %d records, and the last id is %d", len(c.table.all), c.table.LastID)
		}
		c.wantStarts(2, 3)
		if got := c.wantJob(array, jobs.Running, "at most 2 at once").Progress; got != (jobs.Progress{Total: 4, Running: 2, Waiting: 2}) {
			t.Errorf("got %+v", got)
		}
		if _, err := c.table.find(5, "alice", false); err == nil || !strings.Contains(err.Error(), "index 40 of array 1, and has not started") {
			t.Errorf("got %v", err)
		}
		c.exit(3, "7")
		c.wantStarts(4)
		if spec, err := api.ParseSpec(c.running[1].Data); err != nil || spec.Env[jobs.EnvArrayIndex] != "30" {
			t.Errorf("got %+v, %v", spec, err)
		}
		c.exit(2, "0")
		c.exit(4, "3")
		c.wantStarts(5)
		c.exit(5, "0")
		c.wantStarts()
		c.reopen()
		if got := c.wantJob(array, jobs.Failed, "2 of 4 finished, 2 failed"); *got.ExitCode != 7 {
			t.Errorf("the exit code is %d", *got.ExitCode)
		}
	})
}

func TestAnArrayFillsTheClusterInOneRoundAndSharesIt(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.submitArray("1-100", gpus(1, 0))
		bobs := gpus(1, 0)
		bobs.User = "bob"
		c.submitArray("1-100", bobs)
		var got []jobs.ID
		for _, task := range c.turn() {
			got = append(got, jobs.OfTask(task.TaskID.Value))
		}
		if fmt.Sprint(got) != "[2 103 3 104 4 105 5 106]" {
			t.Errorf("got %v", got)
		}
		c.reopen()
		if got := c.view(c.table.all[1], "").Progress; got != (jobs.Progress{Total: 100, Running: 4, Waiting: 96}) || c.table.totals() != (jobs.Totals{Waiting: 192, Running: 8}) {
			t.Errorf("after a restart: %+v, %+v", got, c.table.totals())
		}
	})
}

func TestAPointThatIsPlacedAgainGoesBeforeTheRestOfItsArray(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		request := gpus(8, 0)
		request.Retries = 1
		c.submitArray("1-3", request)
		c.wantStarts(2)
		c.stop(2, mesos.TaskKilled, api.CauseShutdown)
		c.wantStarts(2)
	})
}

func TestKillingAnArrayEndsAllItsPoints(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		array := c.submitArray("1-1000", gpus(4, 0))
		c.wantStarts(2, 3)
		if count, err := c.KillAll(jobs.Filter{Array: 1, States: []jobs.State{jobs.Waiting}}, "alice", false); err != nil || count != 998 {
			t.Fatalf("got %d, %v", count, err)
		}
		c.exit(2, "0")
		c.wantStarts()
		if c.wantJob(array, jobs.Running, ""); c.table.all[3].Kill != nil {
			t.Error("a point that runs is being killed with those that wait")
		}
		c.kill(array)
		c.wantStarts()
		if c.table.all[3].Kill == nil {
			t.Fatal("the point that runs is not being killed")
		}
		c.stop(3, mesos.TaskKilled, api.CauseKilled)
		c.wantStarts()
		c.wantJob(array, jobs.Killed, "1 of 1000 finished, 999 killed")
	})
}

func TestAnArraysWaitTimeoutDoesNotCountItsThrottle(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		request := gpus(4, 0)
		request.WaitTimeout = api.Duration(time.Minute)
		array := c.submitArray("1-3%1", request)
		c.wantStarts(2)
		time.Sleep(time.Hour)
		c.wantStarts()
		urgent := gpus(8, 0)
		urgent.Priority = 1
		c.submit(urgent)
		c.exit(2, "0")
		c.wantStarts(5)
		c.wantJob(array, jobs.Running, "")
		time.Sleep(time.Minute)
		c.wantStarts()
		c.wantJob(array, jobs.Failed, "it has waited for 1m0s")
	})
}

func after(on jobs.Condition, others ...*job) jobs.Request {
	request := gpus(1, 0)
	for _, other := range others {
		request.After = append(request.After, jobs.Dependency{Job: other.ID, On: on})
	}
	return request
}

func TestAJobStartsOrEndsByHowItsDependenciesEnd(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		good, bad := c.submit(gpus(1, 0)), c.submitArray("1-2", gpus(1, 0))
		both, rescue, always := c.submit(after("", good, bad)), c.submit(after(jobs.OnFailure, bad)), c.submit(after(jobs.OnEither, good, bad))
		needless, chained := c.submit(after(jobs.OnFailure, good)), c.submitArray("1-5", after(jobs.OnSuccess, both))
		c.wantStarts(1, 3, 4)
		c.wantJob(both, jobs.Waiting, "it starts once job 1 has succeeded, and after 1 more")
		c.exit(good.ID, "0")
		c.exit(3, "1")
		c.wantStarts()
		c.wantJob(needless, jobs.Failed, "it was to start once job 1 has failed, and that job has ended as finished")
		c.wantJob(both, jobs.Waiting, "it starts once job 2 has succeeded")
		c.exit(4, "0")
		c.wantStarts(rescue.ID, always.ID)
		c.wantJob(both, jobs.Failed, "that job has ended as failed")
		if got := c.wantJob(chained, jobs.Failed, "0 of 5 finished, 5 failed"); got.Cause != jobs.CauseDependency {
			t.Errorf("the cause is %q", got.Cause)
		}

		late, tooLate := c.submit(after("", good)), c.submit(after("", bad))
		c.wantStarts(late.ID)
		c.wantJob(tooLate, jobs.Failed, "has ended as failed")
		if _, err := c.Submit(jobs.Request{User: "alice", After: []jobs.Dependency{{Job: 999}}}, 1); err == nil || err.Error() != "after: there is no job 999" {
			t.Errorf("got %v", err)
		}
	})
}

func TestDependenciesOutliveTheSchedulerAndTheJobsThatHaveMetThem(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		first, second := c.submit(gpus(1, 0)), c.submit(gpus(9, 0))
		last := c.submit(after(jobs.OnEither, first, second))
		c.wantStarts(first.ID)
		c.exit(first.ID, "0")
		c.wantStarts()
		must(t, c.table.write([]jobs.ID{first.ID}))
		c.reopen()
		must(t, c.round(nil))
		c.wantJob(last, jobs.Waiting, "it starts once job 2 has ended")
		c.kill(second)
		must(t, c.round(nil))
		c.wantJob(last, jobs.Waiting, "no connection to Mesos")
	})
}
