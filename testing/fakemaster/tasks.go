package fakemaster

import (
	"bytes"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// task is known until its terminal update has been acknowledged.
type task struct {
	id        mesos.ID
	executor  *executor
	resources []mesos.Resource
	// latest is its state, and told the one that the scheduler has been sent.
	latest, told mesos.TaskState
	// updates await acknowledgement. Only the first has been sent.
	updates []mesos.TaskStatus
}

func (f *framework) update(status mesos.TaskStatus) {
	if t := f.tasks[status.TaskID]; t != nil && !t.latest.Terminal() {
		if t.latest, t.updates = status.State, append(t.updates, status); len(t.updates) == 1 {
			f.deliver(t)
		}
	}
}

func (f *framework) deliver(t *task) {
	if len(t.updates) > 0 && !t.executor.node.unreachable {
		t.told = t.updates[0].State
		f.tell(t.updates[0])
	}
}

func (f *framework) acknowledge(call scheduler.Acknowledge) {
	t := f.tasks[call.TaskID]
	if t == nil || len(t.updates) == 0 || !bytes.Equal(t.updates[0].UUID, call.UUID) || t.executor.node.unreachable {
		return
	}
	if t.updates = t.updates[1:]; len(t.updates) == 0 && t.latest.Terminal() {
		delete(f.tasks, t.id)
	}
	f.deliver(t)
}

func (f *framework) tell(status mesos.TaskStatus) {
	partitionStates := []mesos.TaskState{mesos.TaskDropped, mesos.TaskGone, mesos.TaskUnreachable, mesos.TaskUnknown}
	if !f.info.Has(mesos.PartitionAware) && status.Source == mesos.SourceMaster && slices.Contains(partitionStates, status.State) {
		status.State = mesos.TaskLost
	}
	f.stream.send(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: status}})
}

// decide sends a status of the master's own, which is sent only once.
func (f *framework) decide(task, agent mesos.ID, state mesos.TaskState, reason mesos.Reason, message string) {
	f.tell(mastersStatus(task, agent, state, reason, message))
}

func mastersStatus(task, agent mesos.ID, state mesos.TaskState, reason mesos.Reason, message string) mesos.TaskStatus {
	return mesos.TaskStatus{
		TaskID: task, AgentID: agent, State: state, Source: mesos.SourceMaster, Reason: reason, Message: message,
		Timestamp: float64(time.Now().UnixMicro()) / 1e6,
	}
}

func (m *Master) reconcile(f *framework, asked []scheduler.Task) {
	if len(asked) == 0 {
		for _, t := range f.tasks {
			if n := t.executor.node; !n.unreachable {
				asked = append(asked, scheduler.Task{TaskID: t.id, AgentID: n.info.ID})
			}
		}
	}
	for _, ask := range asked {
		status := mastersStatus(ask.TaskID, ask.AgentID, mesos.TaskUnknown, mesos.ReasonReconciliation, "Reconciliation: Task is unknown")
		switch t, n := f.tasks[ask.TaskID], m.node(ask.AgentID); {
		case t != nil && !t.executor.node.unreachable:
			status.AgentID, status.ExecutorID = t.executor.node.info.ID, t.executor.info.ExecutorID
			status.State, status.Message = t.told, "Reconciliation: Latest task state"
		case n != nil && n.unreachable:
			status.State, status.Message = mesos.TaskUnreachable, "Reconciliation: Task is unreachable"
		case n != nil && !m.opts.Mesos13:
			status.State, status.Message = mesos.TaskGone, "Reconciliation: Task is unknown to the agent"
		}
		f.tell(status)
	}
}

func (m *Master) kill(f *framework, call scheduler.Kill) {
	if t := f.tasks[call.TaskID]; t != nil && !t.executor.node.unreachable {
		_ = t.executor.agent.Kill(t.id.Value, call.KillPolicy) // it may have ended
	} else {
		m.reconcile(f, []scheduler.Task{{TaskID: call.TaskID, AgentID: call.AgentID}})
	}
}
