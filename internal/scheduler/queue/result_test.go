package queue

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/results"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// agentFiles is an agent that is away until a time, and then serves these files.
type agentFiles struct {
	files map[string]string
	back  time.Time
}

func (a agentFiles) ReadFile(_ context.Context, _ mesos.URL, file string, _ int64) ([]byte, error) {
	if time.Now().Before(a.back) {
		return nil, errors.New("connection refused")
	}
	if text, exists := a.files[file]; exists {
		return []byte(text), nil
	}
	return nil, &scheduler.Refusal{StatusCode: http.StatusNotFound}
}

const (
	resultPath  = "/sandbox/output/task/result"
	resultExit3 = `{"version":1,"state":"TASK_FAILED","cause":"exited","message":"status 3","exit":3,"later":true}`
)

// loseExecutor launches a job that has one retry, and has Mesos end its task.
func (c *cluster) loseExecutor(running bool, files func(sandbox string) agentFiles) *job {
	r := c.submit(jobs.Request{Retries: 1})
	task := c.turn()[0]
	r.Outputs[0].Agent.Address.Hostname = "node0"
	c.lifecycle.results.Close()
	c.lifecycle.results = results.NewReader(files("/frameworks/ours/executors/"+task.Executor.ExecutorID.Value+"/runs/latest"), c.opts.Log)
	if running {
		c.answer(task, afterRunning(mesos.TaskRunning, ""))
	}
	lost := mesos.TaskStatus{State: mesos.TaskFailed, Source: mesos.SourceAgent, Reason: mesos.ReasonExecutorTerminated}
	c.answer(task, lost)
	c.answer(task, lost) // delivery is at least once
	c.turn()
	return r
}

// fate has rounds until the job has ended or has been launched again.
func (c *cluster) fate(r *job) string {
	for !r.State.Ended() && r.Launches == 1 {
		c.turn()
	}
	switch {
	case !r.State.Ended():
		return fmt.Sprint("again, retries used: ", r.tries()-1)
	case r.ExitCode != nil:
		return fmt.Sprint(r.State, " ", r.Cause, " ", *r.ExitCode)
	default:
		return fmt.Sprint(r.State, " ", r.Cause)
	}
}

func TestAResultOnTheAgentIsConsultedBeforeARetry(t *testing.T) {
	const retried = "again, retries used: 1"
	for _, c := range []struct {
		name, result string
		away         time.Duration
		want         string
	}{
		{"finished", `{"version":1,"state":"TASK_FINISHED","cause":"exited","exit":0}`, 0, "finished exited 0"},
		{"failed", resultExit3, 0, "failed exited 3"},
		{"about to be killed", `{"version":1,"state":"TASK_FAILED","cause":"output-limit"}`, 0, "failed output-limit"},
		{"preempted", `{"version":1,"state":"TASK_KILLED","cause":"preempted"}`, 0, "again, retries used: 0"},
		{"unplugged", `{"version":1,"state":"TASK_FAILED","cause":"device-removed"}`, 0, retried},
		{"drained", `{"version":1,"state":"TASK_KILLED","cause":"killed"}`, 0, retried},
		{"none", "", 0, retried},
		{"cut short", resultExit3[:30], 0, retried},
		{"not terminal", `{"version":1,"state":"TASK_RUNNING","cause":"exited"}`, 0, retried},
		{"of a later version", `{"version":2,"state":"TASK_FINISHED","cause":"exited"}`, 0, retried},
		{"the agent restarts", resultExit3, results.Timeout / 2, "failed exited 3"},
		{"the agent is gone", resultExit3, 2 * results.Timeout, retried},
	} {
		t.Run(c.name, func(t *testing.T) {
			inCluster(t, 1, func(t *testing.T, cluster *cluster) {
				agent := agentFiles{map[string]string{}, time.Now().Add(c.away)}
				if c.result != "" {
					agent.files[resultPath] = c.result
				}
				if got := cluster.fate(cluster.loseExecutor(true, func(string) agentFiles { return agent })); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestAnAttemptEndsWhenItsResultSays(t *testing.T) {
	for _, c := range []struct{ ended, want time.Duration }{{-time.Hour, time.Hour}, {-3 * time.Hour, 0}} {
		inCluster(t, 1, func(t *testing.T, cluster *cluster) {
			now := time.Now().Truncate(time.Second)
			result := fmt.Sprintf(`{"version":1,"state":"TASK_FINISHED","cause":"exited","ended":%q}`, now.Add(c.ended).Format(time.RFC3339))
			agent := agentFiles{map[string]string{resultPath: result}, now.Add(results.Timeout / 2)}
			r := cluster.loseExecutor(true, func(string) agentFiles { return agent })
			r.attempt().Started = now.Add(-2 * time.Hour)
			cluster.fate(r)
			if got := r.Last().Ended.Sub(r.Last().Started); got != c.want {
				t.Errorf("it has run for %s, want %s", got, c.want)
			}
		})
	}
}

func TestATaskThatWasNeverSeenRunningIsLookedForInTheSandbox(t *testing.T) {
	for want, names := range map[string][]string{
		"failed exited 3":        {"stdout", "output/job-1.1/stdout", "output/job-1.1/" + api.ResultFile},
		"again, retries used: 0": {"stdout"},
		"again, retries used: 1": nil, // Mesos 1.3 does not serve the sandbox under that name
	} {
		inCluster(t, 1, func(t *testing.T, c *cluster) {
			r := c.loseExecutor(false, func(sandbox string) agentFiles {
				agent := agentFiles{files: map[string]string{}}
				for _, name := range names {
					agent.files[sandbox+"/"+name] = resultExit3
				}
				return agent
			})
			if got := c.fate(r); got != want {
				t.Errorf("with %q: got %q, want %q", names, got, want)
			}
			if r.State.Ended() && (r.Outputs[0].Folder == "" || r.Last().Started.IsZero()) {
				t.Errorf("its output cannot be read: %+v", r)
			}
		})
	}
}

func TestTheQuestionForAResultOutlivesTheScheduler(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		r := c.loseExecutor(true, func(string) agentFiles { return agentFiles{back: time.Now().Add(time.Hour)} })
		must(t, c.Close())

		next, err := openWith(c.opts, agentFiles{files: map[string]string{resultPath: resultExit3}})
		must(t, err)
		defer next.Close()
		c.Queue = next
		if got := c.fate(next.table.all[r.ID]); got != "failed exited 3" {
			t.Errorf("got %q", got)
		}
	})
}
