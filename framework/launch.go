package framework

import (
	"cmp"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// chaseEvery is the pause before a KILL or a RECONCILE is sent again.
	chaseEvery = 10 * time.Second
	// checkEvery is the pause before asking about a task that seems well.
	checkEvery = 5 * time.Minute
)

// launch is a task that has not been heard to end.
type launch struct {
	id              string
	agent, executor mesos.ID
	since           time.Time
	resources       []mesos.Resource
	// placedHere is false for one from before a failover, whose resources are not known.
	placedHere bool
	// devices are those that it has or, until it says, those that it should get.
	devices []string

	// submitting is the Slurm partition to which it is on its way, until it is heard of.
	submitting string
	// unreachable is since when its agent has been so, or zero.
	unreachable     time.Time
	checkAt         time.Time
	kill, interrupt bool
	killAt          time.Time
	// kills counts the KILLs that have been sent.
	kills int
	// taken is true once Mesos has shown it beyond TASK_STAGING.
	taken bool
}

// launch puts a task on an offer, of which rest is then left.
func (f *Fleet) launch(a *agent, o *offer, rest []mesos.Resource, info mesos.TaskInfo) *launch {
	info.AgentID, info.Executor = a.id, a.executor.info
	o.tasks, o.resources, a.spare[o.role] = append(o.tasks, info), rest, rest
	t := f.track(info.TaskID.Value, a.id)
	t.placedHere = true
	t.executor, t.resources, t.checkAt = a.executor.id, info.Resources, time.Now().Add(chaseEvery)
	return t
}

func (f *Fleet) track(id string, agent mesos.ID) *launch {
	if f.tasks[id] == nil {
		f.tasks[id] = &launch{id: id, agent: agent, since: time.Now()}
		if f.tasksOn[agent] == nil {
			f.tasksOn[agent] = map[*launch]bool{}
		}
		f.tasksOn[agent][f.tasks[id]] = true
	}
	return f.tasks[id]
}

func (f *Fleet) forget(t *launch) {
	delete(f.tasks, t.id)
	if delete(f.tasksOn[t.agent], t); len(f.tasksOn[t.agent]) == 0 {
		delete(f.tasksOn, t.agent)
	}
}

// hear sets when to ask again. Old masters do not say when an agent is back.
func (t *launch) hear(status mesos.TaskStatus) {
	now := time.Now()
	t.executor, t.checkAt, t.submitting = cmp.Or(t.executor, status.ExecutorID), now.Add(checkEvery), ""
	if status.State == mesos.TaskUnreachable {
		t.unreachable = cmp.Or(t.unreachable, now)
		t.checkAt = now.Add(min(chaseEvery+now.Sub(t.unreachable)/10, checkEvery))
		t.killAt = t.checkAt
		return
	}
	if !t.unreachable.IsZero() {
		t.unreachable, t.killAt = time.Time{}, time.Time{}
	}
	t.taken = status.State != mesos.TaskStaging
	if !t.taken {
		t.checkAt = now.Add(chaseEvery)
	}
}

// Resume tells a new fleet of a task that was placed before a restart, and may
// or may not have been launched. An update will say what has become of it.
func (f *Fleet) Resume(task Task, agent mesos.ID) {
	f.forgetRankings()
	t := f.track(task.ID, agent)
	t.resources = nil
	for name, amount := range task.Need.Amounts {
		t.resources = append(t.resources, mesos.ScalarResource(name, amount)) // near enough for earmarks
	}
}

// Kill ends a task with SIGTERM and then SIGKILL. The fleet repeats the call
// until the task has ended. It ignores one that it does not know.
func (f *Fleet) Kill(id string) {
	if t := f.tasks[id]; t != nil && !t.kill {
		t.kill, t.killAt = true, time.Time{}
	}
}

// Interrupt is Kill with SIGINT for SIGTERM, unless Mesos loses the message.
func (f *Fleet) Interrupt(id string) {
	if f.Kill(id); f.tasks[id] != nil {
		f.tasks[id].interrupt = true
	}
}

// chase returns the calls that are due for tasks.
func (f *Fleet) chase() (calls []scheduler.Call) {
	now := time.Now()
	var doubtful []scheduler.Task
	for _, t := range f.tasks {
		id, overdue := mesos.ID{Value: t.id}, false
		if t.kill && !now.Before(t.killAt) {
			if t.interrupt && t.executor.Value != "" {
				calls = append(calls, message(t.agent, t.executor, api.Message{Type: api.MessageInterrupt, Task: t.id}))
			}
			calls = append(calls, scheduler.Call{Type: scheduler.CallKill, Kill: &scheduler.Kill{TaskID: id, AgentID: t.agent}})
			t.killAt = now.Add(chaseEvery)
			t.kills++
			overdue = t.kills > 1
		}
		if !now.Before(t.checkAt) {
			overdue = overdue || !t.taken
			doubtful, t.checkAt = append(doubtful, scheduler.Task{TaskID: id, AgentID: t.agent}), now.Add(chaseEvery)
		}
		if overdue {
			f.doubtExecutorOf(t)
		}
	}
	// Asking for all finds the tasks that we do not know, and asking by name
	// those that the master does not.
	if !now.Before(f.reconcileAt) {
		calls = append(calls, scheduler.Call{Type: scheduler.CallReconcile, Reconcile: &scheduler.Reconcile{}})
		f.reconcileAt = now.Add(checkEvery)
	}
	if doubtful != nil {
		calls = append(calls, scheduler.Call{Type: scheduler.CallReconcile, Reconcile: &scheduler.Reconcile{Tasks: doubtful}})
	}
	return calls
}
