package master

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// framework is a scheduler's subscription, and its tasks with their updates.
type framework struct {
	info mesos.FrameworkInfo
	// stream is nil while it has no scheduler.
	stream       *stream
	disconnected time.Time
	tasks        map[mesos.ID]*task
}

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

func (f *framework) roles() []string {
	if f.info.Has(mesos.MultiRole) {
		return f.info.Roles
	}
	return []string{cmp.Or(f.info.Role, mesos.Unreserved)}
}

// connect repeats the updates that have not been acknowledged.
func (f *framework) connect(info mesos.FrameworkInfo, s *stream) {
	f.info, f.stream = info, s
	s.send(scheduler.Event{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: info.ID, HeartbeatIntervalSeconds: heartbeat.Seconds()}})
	s.send(scheduler.Event{Type: scheduler.EventHeartbeat})
	for _, t := range f.tasks {
		f.deliver(t)
	}
}

func (f *framework) disconnect() {
	if f.stream != nil {
		f.stream.close()
		f.stream, f.disconnected = nil, time.Now()
	}
}

// launch gives tasks to their executor, and keeps them if it has taken them.
func (f *framework) launch(x *executor, l launch) (err error) {
	for i := range l.tasks {
		l.tasks[i].Executor = &x.info
	}
	if l.group {
		err = x.agent.LaunchGroup(l.tasks...)
	} else {
		err = x.agent.Launch(l.tasks[0])
	}
	if err != nil {
		return err
	}
	for _, t := range l.tasks {
		f.tasks[t.TaskID] = &task{id: t.TaskID, executor: x, resources: newFormat(t.Resources), latest: mesos.TaskStaging, told: mesos.TaskStaging}
	}
	return nil
}

func (f *framework) update(status mesos.TaskStatus) {
	if t := f.tasks[status.TaskID]; t != nil && !t.latest.Terminal() {
		t.latest = status.State
		t.updates = append(t.updates, status)
		if len(t.updates) == 1 {
			f.deliver(t)
		}
	}
}

func (f *framework) deliver(t *task) {
	if len(t.updates) > 0 && !t.executor.node.unreachable {
		t.told = t.updates[0].State
		f.tell(t.updates[0])
		if t.told.Terminal() && t.updates[0].UUID == nil { // it is not acknowledged
			delete(f.tasks, t.id)
		}
	}
}

func (f *framework) acknowledge(call scheduler.Acknowledge) {
	t := f.tasks[call.TaskID]
	if t == nil || len(t.updates) == 0 || !bytes.Equal(t.updates[0].UUID, call.UUID) || t.executor.node.unreachable {
		return
	}
	t.executor.agent.Acknowledge(t.updates[0])
	t.updates = t.updates[1:]
	if len(t.updates) == 0 && t.latest.Terminal() {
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

func (f *framework) tellOperation(status mesos.OperationStatus) {
	f.stream.send(scheduler.Event{Type: scheduler.EventOperation, Operation: scheduler.OperationUpdate{Status: status}})
}

// mastersStatus is a status of the master's own, which is sent only once.
func mastersStatus(task, agent mesos.ID, state mesos.TaskState, reason mesos.Reason, message string) mesos.TaskStatus {
	return mesos.TaskStatus{
		TaskID: task, AgentID: agent, State: state, Source: mesos.SourceMaster, Reason: reason, Message: message,
		Timestamp: float64(time.Now().UnixMicro()) / 1e6,
	}
}

func (f *framework) reconcile(asked []scheduler.Task, nodes map[mesos.ID]*node) {
	if len(asked) == 0 {
		for _, t := range f.tasks {
			if n := t.executor.node; !n.unreachable {
				asked = append(asked, scheduler.Task{TaskID: t.id, AgentID: n.info.ID})
			}
		}
	}
	for _, ask := range asked {
		status := mastersStatus(ask.TaskID, ask.AgentID, mesos.TaskUnknown, mesos.ReasonReconciliation, "Reconciliation: Task is unknown")
		switch t, n := f.tasks[ask.TaskID], nodes[ask.AgentID]; {
		case t != nil && !t.executor.node.unreachable:
			status.AgentID, status.ExecutorID = t.executor.node.info.ID, t.executor.info.ExecutorID
			status.State, status.Message = t.told, "Reconciliation: Latest task state"
		case n != nil && n.unreachable:
			status.State, status.Message = mesos.TaskUnreachable, "Reconciliation: Task is unreachable"
		case n != nil && !n.isLegacy():
			status.State, status.Message = mesos.TaskGone, "Reconciliation: Task is unknown to the agent"
		}
		f.tell(status)
	}
}

func (f *framework) kill(call scheduler.Kill, nodes map[mesos.ID]*node) {
	if t := f.tasks[call.TaskID]; t != nil && !t.executor.node.unreachable {
		_ = t.executor.agent.Kill(t.id.Value, call.KillPolicy) // it may have ended
	} else {
		f.reconcile([]scheduler.Task{{TaskID: call.TaskID, AgentID: call.AgentID}}, nodes)
	}
}
