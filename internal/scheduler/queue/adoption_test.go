package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/results"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// asHeads has every agent report one partition, and those features.
func (c *cluster) asHeads(closed string, features ...api.Feature) {
	for _, n := range c.nodes {
		n.report.Full, n.report.Features = true, features
		n.report.Slurm = &api.SlurmLoad{Partitions: []api.SlurmPartition{{Name: "main", State: "up", Closed: closed}}}
		c.report(n, n.report.Devices)
	}
}

// nextLaunch returns that with its slurm section.
func (c *cluster) nextLaunch() (mesos.TaskInfo, api.SlurmJob) {
	c.tb.Helper()
	for range 200 {
		if launched := c.turn(); len(launched) > 0 {
			spec, err := api.ParseSpec(launched[0].Data)
			if err != nil {
				c.tb.Fatal(err)
			}
			return launched[0], *spec.Slurm
		}
	}
	c.tb.Fatal("nothing was launched")
	return mesos.TaskInfo{}, api.SlurmJob{}
}

func inSlurm() mesos.TaskStatus {
	status := mesos.TaskStatus{State: mesos.TaskStarting, Source: mesos.SourceExecutor}
	status.Labels.Labels = []mesos.Label{{Key: api.SlurmJobLabel, Value: "7"}}
	return status
}

func slurmRequest(retries int) jobs.Request {
	return jobs.Request{Retries: retries, WaitTimeout: api.Duration(time.Second), Slurm: &api.SlurmJob{Partition: "main"}}
}

func TestASlurmJobIsAdoptedOnItsOwnHeadAtNoCost(t *testing.T) {
	for name, loss := range map[string]mesos.TaskStatus{
		"shut down": executors(mesos.TaskKilled, api.CauseShutdown),
		"died":      {State: mesos.TaskFailed, Source: mesos.SourceAgent, Reason: mesos.ReasonExecutorTerminated},
		"unknown":   {State: mesos.TaskDropped, Source: mesos.SourceMaster},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				c.asHeads("", api.FeatureSlurmAdoption)
				j := c.submit(slurmRequest(0))
				first, submitted := c.nextLaunch()
				c.answer(first, inSlurm())
				c.answer(first, loss)
				c.asHeads("it is full", api.FeatureSlurmAdoption)
				for _, answer := range []mesos.TaskStatus{
					executors(mesos.TaskDropped, api.CauseSlurmBusy), executors(mesos.TaskFailed, api.CauseHostFault),
					executors(mesos.TaskError, api.CauseUnknownUser), loss, exitedWell,
				} {
					task, job := c.nextLaunch()
					if task.AgentID != first.AgentID || job.Key != submitted.Key || !job.AdoptOnly {
						t.Fatalf("got %+v on %s, after %+v on %s", job, task.AgentID, submitted, first.AgentID)
					}
					c.answer(task, answer)
				}
				c.turn()
				if j.State != jobs.Finished || len(j.Attempts) != 2 || !j.Attempts[0].Orphaned {
					t.Errorf("got %+v", j.Job)
				}
			})
		})
	}
}

func TestARetryOfASlurmJobAdoptsNothing(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.asHeads("", api.FeatureSlurmAdoption)
		c.submit(slurmRequest(1))
		task, first := c.nextLaunch()
		c.answer(task, inSlurm())
		c.answer(task, afterRunning(mesos.TaskFailed, api.CauseNodeFailure))
		if _, second := c.nextLaunch(); second.Key == "" || second.Key == first.Key || second.AdoptOnly {
			t.Errorf("got %+v after %+v", second, first)
		}
	})
}

func TestAnOldExecutorGetsNoKeyAndNoOptions(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.asHeads("")
		picky := c.submit(jobs.Request{Slurm: &api.SlurmJob{Partition: "main", Options: map[string]string{"qos": "high"}}})
		j := c.submit(slurmRequest(0))
		task, job := c.nextLaunch()
		c.answer(task, inSlurm())
		c.answer(task, afterRunning(mesos.TaskKilled, api.CauseShutdown))
		c.turn()
		if job.Key != "" || j.State != jobs.Failed || !c.table.status(picky).Unmet {
			t.Errorf("got %+v, %+v and %+v", job, j.Job, picky.Job)
		}
	})
}

func TestAnOrphanThatIsKilledIsAdoptedFirst(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.asHeads("", api.FeatureSlurmAdoption)
		j := c.submit(slurmRequest(0))
		task, _ := c.nextLaunch()
		if err := c.Kill(j.ID, store.Kill{By: j.User}, false); err != nil {
			t.Fatal(err)
		}
		c.answer(task, executors(mesos.TaskKilled, api.CauseShutdown))
		task, job := c.nextLaunch()
		c.answer(task, executors(mesos.TaskFailed, api.CauseSlurmCancelled))
		c.turn()
		if !job.AdoptOnly || j.State != jobs.Killed {
			t.Errorf("got %+v and %+v", job, j.Job)
		}
	})
}

func TestAnOrphanThatNobodyAdoptsIsNotRunAgain(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.asHeads("", api.FeatureSlurmAdoption)
		j := c.submit(slurmRequest(5))
		task, _ := c.nextLaunch()
		c.answer(task, inSlurm())
		c.answer(task, executors(mesos.TaskKilled, api.CauseShutdown))
		c.asHeads("", api.FeatureStreams)
		c.turn()
		time.Sleep(c.opts.Policy().LostAfter)
		c.turn()
		if j.State != jobs.Failed || j.Cause != jobs.CauseLost || j.Launches != 1 {
			t.Errorf("got %+v", j.Record)
		}
	})
}

func TestAHeadThatIsBackUnderAnotherIDAdopts(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.asHeads("", api.FeatureSlurmAdoption)
		j := c.submit(slurmRequest(0))
		before, _ := c.nextLaunch()
		c.answer(before, inSlurm())
		c.turn()
		for _, a := range c.Agents() {
			if a.ID != before.AgentID {
				j.attempt().Hostname = a.Hostname
			}
		}
		c.answer(before, mesos.TaskStatus{State: mesos.TaskUnreachable, Source: mesos.SourceMaster})
		if after, job := c.nextLaunch(); after.AgentID == before.AgentID || !job.AdoptOnly {
			t.Errorf("got %+v on %s", job, after.AgentID)
		}
	})
}

var (
	executorDied = mesos.TaskStatus{State: mesos.TaskFailed, Source: mesos.SourceAgent, Reason: mesos.ReasonExecutorTerminated}
	agentGone    = mesos.TaskStatus{State: mesos.TaskGone, Source: mesos.SourceMaster}
	staleOffer   = mesos.TaskStatus{State: mesos.TaskDropped, Source: mesos.SourceMaster, Reason: mesos.ReasonInvalidOffers}
)

// withURL lets the agent of the job's attempt be asked for a result. It says after that long that it has none.
func (c *cluster) withURL(j *job, away time.Duration) {
	j.output().Agent.Address.Hostname = "node0"
	c.lifecycle.results.Close()
	c.lifecycle.results = results.NewReader(agentFiles{back: time.Now().Add(away)}, c.opts.Log)
}

func TestAStaleOfferDoesNotEndAnAdoption(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.asHeads("", api.FeatureSlurmAdoption)
		j := c.submit(slurmRequest(0))
		task, first := c.nextLaunch()
		c.answer(task, inSlurm())
		c.answer(task, executorDied)
		task, _ = c.nextLaunch()
		c.withURL(j, 0)
		c.answer(task, staleOffer)
		if _, next := c.nextLaunch(); next.Key != first.Key || !next.AdoptOnly {
			t.Errorf("got %+v after %+v", next, first)
		}
	})
}

func TestAJobThatWasNeverHeardOfIsSubmittedAgainForFreeOnlyIfItCannotHaveRun(t *testing.T) {
	const free, retried, failed = "waiting, retries used: 0", "waiting, retries used: 1", "failed, retries used: 1"
	for name, test := range map[string]struct {
		losses  []mesos.TaskStatus
		retries int
		want    string
	}{
		"the executor died":            {[]mesos.TaskStatus{executorDied}, 0, free},
		"and then an offer was stale":  {[]mesos.TaskStatus{executorDied, staleOffer}, 0, free},
		"and then the agent went":      {[]mesos.TaskStatus{executorDied, agentGone}, 0, failed},
		"the agent went":               {[]mesos.TaskStatus{agentGone}, 0, failed},
		"the agent went, with a retry": {[]mesos.TaskStatus{agentGone, executorDied}, 1, retried},
		"the framework was removed":    {[]mesos.TaskStatus{{State: mesos.TaskGone}}, 0, failed},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(t *testing.T, c *cluster) {
				c.asHeads("", api.FeatureSlurmAdoption)
				j := c.submit(jobs.Request{Retries: test.retries, Slurm: &api.SlurmJob{Partition: "main"}})
				task, _ := c.nextLaunch()
				c.asHeads("it is full", api.FeatureSlurmAdoption)
				for _, loss := range test.losses {
					c.answer(task, loss)
					var next api.SlurmJob
					if task, next = c.nextLaunch(); !next.AdoptOnly {
						t.Fatalf("got %+v", next)
					}
				}
				c.answer(task, executors(mesos.TaskFailed, api.CauseSlurmCancelled))
				c.turn()
				if got := fmt.Sprint(j.State, ", retries used: ", j.tries()); got != test.want || j.Adoption != nil {
					t.Errorf("got %q and %+v, want %q", got, j.Adoption, test.want)
				}
			})
		})
	}
}

func TestAnOrphanThatWasNeverHeardOfUsesARetryIfItsHeadStaysAway(t *testing.T) {
	for retries, want := range []jobs.State{jobs.Failed, jobs.Starting} {
		inCluster(t, 2, func(t *testing.T, c *cluster) {
			c.asHeads("", api.FeatureSlurmAdoption)
			j := c.submit(jobs.Request{Retries: retries, Slurm: &api.SlurmJob{Partition: "main"}})
			task, _ := c.nextLaunch()
			j.attempt().Hostname = "away"
			c.answer(task, executorDied)
			c.turn()
			time.Sleep(c.opts.Policy().LostAfter)
			for range 20 {
				c.turn()
			}
			if j.State != want || j.Attempts[0].Orphaned {
				t.Errorf("with %d retries: got %+v", retries, j.Record)
			}
		})
	}
}

func TestTheBacklogLeavesAnOrphanItsRoom(t *testing.T) {
	for name, lose := range map[string]func(*cluster, *job, mesos.TaskInfo){
		"its agent is being asked": func(c *cluster, j *job, task mesos.TaskInfo) {
			c.withURL(j, time.Second)
			c.answer(task, executorDied)
		},
		"it pauses between launches": func(c *cluster, _ *job, task mesos.TaskInfo) {
			c.answer(task, executorDied)
			task, _ = c.nextLaunch()
			c.answer(task, executors(mesos.TaskError, api.CauseUnknownUser))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(t *testing.T, c *cluster) {
				c.asHeads("", api.FeatureSlurmAdoption)
				j := c.submit(slurmRequest(0))
				task, _ := c.nextLaunch()
				c.answer(task, inSlurm())
				lose(c, j, task)
				c.nodes[task.AgentID].unused = []mesos.Resource{mesos.ScalarResource("cpus", 1), mesos.ScalarResource("mem", 64)} // for one job
				c.submit(jobs.Request{Slurm: &api.SlurmJob{Partition: "main"}})
				if task, next := c.nextLaunch(); !next.AdoptOnly {
					t.Errorf("%s has taken the room", task.TaskID.Value)
				}
			})
		})
	}
}
