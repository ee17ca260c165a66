package queue

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func inCluster(t *testing.T, agents int, test func(*testing.T, *cluster)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) { test(t, newCluster(t, agents)) })
}

func (c *cluster) submit(request jobs.Request) *job {
	c.tb.Helper()
	request.User, request.CPUs, request.Mem = cmp.Or(request.User, "alice"), cmp.Or(request.CPUs, 1), 64
	request.Command = []string{"true"}
	id, err := c.Submit(request, 100)
	if err != nil {
		c.tb.Fatal(err)
	}
	return c.table.all[id]
}

// turn offers every agent, has one round, and returns what that has launched.
func (c *cluster) turn() (launched []mesos.TaskInfo) {
	c.tb.Helper()
	for _, n := range c.nodes {
		n.offerable = true
	}
	c.allocate()
	var updates []mesos.TaskStatus
	for _, event := range c.events {
		if status, ours := c.lifecycle.fleet.Observe(event); ours {
			updates = append(updates, status)
		}
	}
	c.events = nil
	if err := c.round(updates); err != nil {
		c.tb.Fatal(err)
	}
	for _, call := range c.lifecycle.fleet.Flush() {
		if call.Type == scheduler.CallAccept {
			launched = append(launched, call.Accept.Operations[0].Launch.TaskInfos...)
		} else if call.Type == scheduler.CallMessage && string(call.Message.Data) == api.ResyncMessage {
			n := c.nodes[call.Message.AgentID]
			n.report.Full = true
			c.report(n, n.report.Devices)
		}
	}
	time.Sleep(100 * time.Millisecond)
	return launched
}

// answer queues an update of a task.
func (c *cluster) answer(task mesos.TaskInfo, status mesos.TaskStatus) {
	status.TaskID, status.AgentID, status.ExecutorID = task.TaskID, task.AgentID, task.Executor.ExecutorID
	c.events = append(c.events, scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: status}})
}

// drive answers each launch until the job has ended, and returns the agents of those launches.
func (c *cluster) drive(r *job, answer func(agent string) mesos.TaskStatus) (agents []string) {
	c.tb.Helper()
	for giveUp := time.Now().Add(time.Hour); !r.State.Ended(); {
		if time.Now().After(giveUp) {
			c.tb.Fatalf("the job is %s: %s", r.State, r.Reason)
		}
		for _, task := range c.turn() {
			agents = append(agents, task.AgentID.Value)
			c.answer(task, answer(task.AgentID.Value))
		}
	}
	return agents
}

func executors(state mesos.TaskState, cause api.Cause) mesos.TaskStatus {
	status := mesos.TaskStatus{State: state, Source: mesos.SourceExecutor, Message: string(cause)}
	status.Labels.Labels = []mesos.Label{{Key: api.CauseLabel, Value: string(cause)}}
	return status
}

func afterRunning(state mesos.TaskState, cause api.Cause) mesos.TaskStatus {
	status := executors(state, cause)
	status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: api.OutputLabel, Value: "/sandbox/output/task"})
	return status
}

var exitedWell = afterRunning(mesos.TaskFinished, api.CauseExited)

func TestALaunchThatNeverRanCostsNoRetry(t *testing.T) {
	for name, refusal := range map[string]mesos.TaskStatus{
		"the agent restarted":     {State: mesos.TaskDropped, Source: mesos.SourceAgent, Reason: mesos.ReasonAgentRestarted},
		"the executor was ending": {State: mesos.TaskDropped, Source: mesos.SourceAgent, Reason: mesos.ReasonExecutorTerminated},
		"the agent was away":      {State: mesos.TaskDropped, Source: mesos.SourceMaster, Reason: "REASON_AGENT_DISCONNECTED"},
		"the offer was stale":     {State: mesos.TaskError, Source: mesos.SourceMaster, Reason: mesos.ReasonTaskInvalid},
		"the card was taken":      executors(mesos.TaskDropped, api.CauseDeviceUnavailable),
		"the card was pulled":     executors(mesos.TaskFailed, api.CauseDeviceRemoved),
		"the executor shut down":  executors(mesos.TaskKilled, api.CauseShutdown),
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(t *testing.T, c *cluster) {
				r := c.submit(jobs.Request{Retries: 0})
				c.drive(r, func(string) mesos.TaskStatus {
					if r.Launches <= 3 {
						return refusal
					}
					return exitedWell
				})
				if r.State != jobs.Finished || len(r.Attempts) != 1 {
					t.Errorf("the job is %s after %d attempts: %s", r.State, len(r.Attempts), r.Reason)
				}
			})
		})
	}
}

func TestLaunchesThatNeverRunAreSpacedOutAndComeToAnEnd(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		r := c.submit(jobs.Request{})
		agents := c.drive(r, func(string) mesos.TaskStatus {
			return mesos.TaskStatus{State: mesos.TaskDropped, Source: mesos.SourceAgent, Message: "no room for a sandbox"}
		})
		if took := r.Ended.Sub(r.Submitted); len(agents) != maxRefusals || took < 15*time.Minute || !strings.Contains(r.Reason, "no room for a sandbox") {
			t.Errorf("after %d launches in %s, the job is %s: %s", len(agents), took, r.State, r.Reason)
		}
	})
}

func TestAJobRemembersEveryAgentThatHasFailedIt(t *testing.T) {
	for _, retries := range []int{0, 5} {
		for _, delay := range []time.Duration{0, 2 * longestPause} {
			inCluster(t, 3, func(t *testing.T, c *cluster) {
				r := c.submit(jobs.Request{Retries: retries})
				agents := c.drive(r, func(agent string) mesos.TaskStatus {
					if agent == "node2" {
						return exitedWell
					}
					time.Sleep(delay)
					return executors(mesos.TaskFailed, api.CausePrepareFailed)
				})
				if got := fmt.Sprint(r.State, agents, r.tries()); got != "finished[node0 node1 node2] 1" {
					t.Errorf("with %d retries and failures that take %s: got %s", retries, delay, got)
				}
			})
		}
	}
}

func TestAJobFailsOnceEveryAgentThatFitsHasBeenGivenUp(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		r := c.submit(jobs.Request{Retries: 2})
		agents := c.drive(r, func(string) mesos.TaskStatus { return executors(mesos.TaskFailed, api.CauseHostFault) })
		if took := r.Ended.Sub(r.Submitted); len(agents) != 6 || took < 2*longestPause || r.State != jobs.Failed || r.Cause != api.CauseHostFault {
			t.Errorf("after %v in %s, the job is %s as %s", agents, took, r.State, r.Cause)
		}
	})
}

func TestAJobThatHasRunUsesItsRetriesUnlessItIsAtFault(t *testing.T) {
	for cause, want := range map[api.Cause]int{api.CauseDeviceRemoved: 3, api.CauseHostFault: 3, api.CauseOutputLimit: 1, api.CauseOutOfMemory: 1} {
		inCluster(t, 1, func(t *testing.T, c *cluster) {
			r := c.submit(jobs.Request{Retries: 2})
			agents := c.drive(r, func(string) mesos.TaskStatus { return afterRunning(mesos.TaskFailed, cause) })
			if len(agents) != want || r.State != jobs.Failed || r.Cause != cause {
				t.Errorf("%s: after %d launches, the job is %s as %s", cause, len(agents), r.State, r.Cause)
			}
		})
	}
}

func TestAJobThatWaitsForAnImageRuntimeHoldsNoPlainJobUp(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		image, plain := c.submit(jobs.Request{Image: "debian"}), c.submit(jobs.Request{})
		c.turn()
		if image := c.table.status(image); !image.Unmet || plain.State != jobs.Starting {
			t.Errorf("the job with an image is %s (%s), and the plain one is %s (%s)", image.State, image.Reason, plain.State, plain.Reason)
		}
	})
}

func TestAJobWaitsForSlurmForAsLongAsItTakes(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		r, launches := c.submit(jobs.Request{}), 0
		c.drive(r, func(string) mesos.TaskStatus {
			if launches++; launches > maxRefusals+10 {
				return exitedWell
			}
			return executors(mesos.TaskDropped, api.CauseSlurmBusy)
		})
		if r.State != jobs.Finished {
			t.Errorf("after %d launches, the job is %s: %s", launches, r.State, r.Reason)
		}
	})
}

func TestAnAttemptStartsWhenItsExecutorSaysAndNotWhenTheMasterIsAsked(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		r := c.submit(jobs.Request{})
		task := c.turn()[0]
		running := executors(mesos.TaskRunning, "")
		running.Timestamp = float64(time.Now().Unix())
		time.Sleep(time.Hour)
		c.answer(task, mesos.TaskStatus{State: mesos.TaskRunning, Source: mesos.SourceMaster, Reason: mesos.ReasonReconciliation, Timestamp: float64(time.Now().Unix())})
		c.answer(task, running)
		c.turn()
		if ran := time.Since(r.Last().Started); ran < time.Hour {
			t.Errorf("it has run for %s", ran)
		}
	})
}
