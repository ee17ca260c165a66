package queue

import (
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

func gpus(count int, limit time.Duration) jobs.Request {
	return jobs.Request{Devices: []api.Request{{Class: "gpu", Count: &count}}, Time: api.Duration(limit)}
}

func (c *cluster) check(err error) {
	c.tb.Helper()
	if err != nil {
		c.tb.Fatal(err)
	}
}

func (c *cluster) submitArray(text string, request jobs.Request) *job {
	c.tb.Helper()
	var err error
	request.Array, err = jobs.ParseArray(text)
	c.check(err)
	return c.submit(request)
}

func (c *cluster) setPolicy(text string) {
	c.tb.Helper()
	policy, err := config.ParsePolicy("policy", []byte(text))
	c.check(err)
	c.opts.Policy = func() config.Policy { return policy }
}

// start has rounds until nothing more is launched. It runs the tasks, which must want GPUs, and returns their jobs.
func (c *cluster) start() (started []jobs.ID) {
	c.tb.Helper()
	for {
		launched := c.turn()
		for _, task := range launched {
			c.launch(task)
			started = append(started, jobs.OfTask(task.TaskID.Value))
		}
		if len(launched) == 0 {
			return started
		}
	}
}

// exit ends a job's task with that status.
func (c *cluster) exit(id jobs.ID, code string) {
	state := mesos.TaskFailed
	if code == "0" {
		state = mesos.TaskFinished
	}
	c.stop(id, state, api.CauseExited, mesos.Label{Key: api.ExitLabel, Value: code})
}

func (c *cluster) stop(id jobs.ID, state mesos.TaskState, cause api.Cause, labels ...mesos.Label) {
	i := slices.IndexFunc(c.running, func(task mesos.TaskInfo) bool { return jobs.OfTask(task.TaskID.Value) == id })
	task := c.running[i]
	c.running = slices.Delete(c.running, i, i+1)
	task.Labels.Labels = slices.Concat(task.Labels.Labels, labels, []mesos.Label{{Key: api.CauseLabel, Value: string(cause)}})
	n := c.nodes[task.AgentID]
	n.unused = mesos.Add(n.unused, task.Resources)
	c.change(task, state, api.Free, nil)
}

func (c *cluster) kill(j *job) {
	c.tb.Helper()
	c.check(c.Kill(j.ID, store.Kill{By: j.User}, false))
}

func (c *cluster) wantStarts(want ...jobs.ID) {
	c.tb.Helper()
	got := c.start()
	if len(c.nodes) > 1 { // agents are answered in any order
		slices.Sort(got)
		want = slices.Sorted(slices.Values(want))
	}
	if !slices.Equal(got, want) {
		c.tb.Fatalf("jobs %v have started, want %v", got, want)
	}
}

func (c *cluster) wantJob(j *job, state jobs.State, reason string) jobs.Job {
	c.tb.Helper()
	view := c.view(c.table.all[j.ID], j.User)
	if view.State != state || !strings.Contains(view.Reason, reason) {
		c.tb.Errorf("job %d is %s (%s), want %s (%s)", j.ID, view.State, view.Reason, state, reason)
	}
	return view
}

// reopen reads the queue from its file again. The new one has no Mesos.
func (c *cluster) reopen() {
	c.tb.Helper()
	c.check(c.Close())
	next, err := Open(c.opts)
	c.check(err)
	c.tb.Cleanup(func() { c.check(next.Close()) })
	c.Queue = next
}
