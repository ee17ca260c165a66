package framework

import (
	"cmp"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// resendEvery is the pause before a KILL or a RECONCILE is sent again.
	resendEvery = 10 * time.Second
	// reconcileEvery is the pause before asking about a task that seems well.
	reconcileEvery = 5 * time.Minute
)

// tracker follows the framework's tasks, capacity tasks included, until they end.
// It reconciles them with the master, and repeats kills.
type tracker struct {
	byID    map[string]*launch
	byAgent map[mesos.ID]map[*launch]bool
	// reconcileAt is when to ask the master for all tasks.
	reconcileAt time.Time
}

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
	// timeLimit is zero for none. It counts from began, when the task was first seen running.
	timeLimit time.Duration
	began     time.Time
	// submitting is the Slurm partition to which it is on its way, until it is heard of.
	submitting string

	// started is true once Mesos has shown it beyond TASK_STAGING.
	started bool
	// unreachable is since when its agent has been so, or zero.
	unreachable         time.Time
	reconcileAt, killAt time.Time
	kill, interrupt     bool
	// kills counts the KILLs that have been sent.
	kills int
}

// endsBy is the latest that the task will end, if its time limit tells. For a task from
// before a failover that counts from when it was first heard of, which errs late.
func (t *launch) endsBy() (end time.Time, known bool) {
	return cmp.Or(t.began, time.Now()).Add(t.timeLimit), t.timeLimit > 0
}

func (tr *tracker) findOrAdd(id string, agent mesos.ID) *launch {
	if tr.byID[id] == nil {
		tr.byID[id] = &launch{id: id, agent: agent, since: time.Now()}
		if tr.byAgent[agent] == nil {
			tr.byAgent[agent] = map[*launch]bool{}
		}
		tr.byAgent[agent][tr.byID[id]] = true
	}
	return tr.byID[id]
}

// add takes a task that the next flush launches.
func (tr *tracker) add(info mesos.TaskInfo) *launch {
	t := tr.findOrAdd(info.TaskID.Value, info.AgentID)
	t.placedHere = true
	t.executor, t.resources = info.Executor.ExecutorID, info.Resources
	t.reconcileAt = time.Now().Add(resendEvery)
	return t
}

func (tr *tracker) resume(task Task, agent mesos.ID) {
	t := tr.findOrAdd(task.ID, agent)
	t.timeLimit = time.Duration(task.Spec.TimeLimit)
	t.resources = nil
	for name, amount := range task.Need.Amounts {
		t.resources = append(t.resources, mesos.ScalarResource(name, amount)) // near enough for backfill
	}
}

func (tr *tracker) kill(id string, interrupt bool) {
	if t := tr.byID[id]; t != nil {
		t.interrupt = t.interrupt || interrupt
		if !t.kill {
			t.kill, t.killAt = true, time.Time{}
		}
	}
}

// observeStatus returns the task, and forgets it if it has ended.
func (tr *tracker) observeStatus(status mesos.TaskStatus) *launch {
	t := tr.findOrAdd(status.TaskID.Value, status.AgentID)
	t.executor = cmp.Or(t.executor, status.ExecutorID)
	t.submitting = ""
	t.setState(status.State)
	if ids := status.Labels.Get(api.DevicesLabel); ids != "" {
		t.devices = strings.Split(ids, ",")
	}
	if status.State.Terminal() {
		delete(tr.byID, t.id)
		delete(tr.byAgent[t.agent], t)
		if len(tr.byAgent[t.agent]) == 0 {
			delete(tr.byAgent, t.agent)
		}
	}
	return t
}

// setState sets when to ask again. Old masters do not say when an agent is back.
func (t *launch) setState(state mesos.TaskState) {
	now := time.Now()
	if state == mesos.TaskUnreachable {
		t.unreachable = cmp.Or(t.unreachable, now)
		t.reconcileAt = now.Add(min(resendEvery+now.Sub(t.unreachable)/10, reconcileEvery))
		t.killAt = t.reconcileAt
		return
	}
	if !t.unreachable.IsZero() {
		t.unreachable, t.killAt = time.Time{}, time.Time{}
	}
	if state == mesos.TaskRunning {
		t.began = cmp.Or(t.began, now)
	}
	t.started = state != mesos.TaskStaging
	t.reconcileAt = now.Add(resendEvery)
	if t.started {
		t.reconcileAt = now.Add(reconcileEvery)
	}
}

// recheckAll makes every reconciliation and every kill due.
func (tr *tracker) recheckAll() {
	tr.reconcileAt = time.Time{}
	for _, t := range tr.byID {
		t.reconcileAt, t.killAt = time.Time{}, time.Time{}
	}
}

// flush sends the calls that are due. It returns the tasks whose launch or kill has had no answer.
func (tr *tracker) flush(s *session) (overdue []*launch) {
	now := time.Now()
	var ask []scheduler.Task
	for _, t := range tr.byID {
		id := mesos.ID{Value: t.id}
		killDue, reconcileDue := t.kill && !now.Before(t.killAt), !now.Before(t.reconcileAt)
		if killDue {
			if t.interrupt && t.executor.Value != "" {
				s.sendMessage(t.agent, t.executor, api.Message{Type: api.MessageInterrupt, Task: t.id})
			}
			s.send(scheduler.Call{Type: scheduler.CallKill, Kill: &scheduler.Kill{TaskID: id, AgentID: t.agent}})
			t.killAt = now.Add(resendEvery)
			t.kills++
		}
		if reconcileDue {
			ask = append(ask, scheduler.Task{TaskID: id, AgentID: t.agent})
			t.reconcileAt = now.Add(resendEvery)
		}
		if killDue && t.kills > 1 || reconcileDue && !t.started {
			overdue = append(overdue, t)
		}
	}
	// Asking for all finds the tasks that we do not know, and asking by name
	// those that the master does not.
	if !now.Before(tr.reconcileAt) {
		s.send(scheduler.Call{Type: scheduler.CallReconcile, Reconcile: &scheduler.Reconcile{}})
		tr.reconcileAt = now.Add(reconcileEvery)
	}
	if ask != nil {
		s.send(scheduler.Call{Type: scheduler.CallReconcile, Reconcile: &scheduler.Reconcile{Tasks: ask}})
	}
	return overdue
}
