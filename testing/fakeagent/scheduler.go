package fakeagent

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"syscall"

	"github.com/hotbay/hotbay/mesos"
)

// Launch launches a task, and starts the executor if none is running. The
// task's name, agent and executor are filled in if it has none. What a master
// would refuse ends as TASK_ERROR; the error is for a fault of the agent's own.
func (a *Agent) Launch(task mesos.TaskInfo) error {
	return a.launch(mesos.EventLaunch, []mesos.TaskInfo{task})
}

// LaunchGroup is Launch for a task group.
func (a *Agent) LaunchGroup(tasks ...mesos.TaskInfo) error {
	if len(tasks) == 0 {
		return errors.New("a task group needs a task")
	}
	return a.launch(mesos.EventLaunchGroup, slices.Clone(tasks))
}

func (a *Agent) launch(kind mesos.EventType, tasks []mesos.TaskInfo) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase == closed || a.draining {
		return errors.New("the agent takes no more tasks")
	}
	info := a.executorInfo(tasks[0])
	if refusal := a.validate(kind, tasks, info); refusal != "" {
		for _, task := range tasks {
			a.decide(task.TaskID, mesos.SourceMaster, mesos.TaskError, mesos.ReasonTaskInvalid, refusal)
		}
		return nil
	}
	if slices.ContainsFunc(tasks, func(t mesos.TaskInfo) bool { return !a.providers.has(t.Resources) }) {
		for _, task := range tasks {
			a.decide(task.TaskID, mesos.SourceMaster, a.framework.DroppedState(), mesos.ReasonInvalidOffers, "Task assumes outdated resource state")
		}
		return nil
	}
	if a.executor == nil {
		if err := a.startExecutor(info); err != nil {
			return fmt.Errorf("start the executor: %w", err)
		}
	}
	for i := range tasks {
		task := &tasks[i]
		if task.AgentID, task.Executor = a.id, &a.executor.info; task.Name == "" {
			task.Name = task.TaskID.Value
		}
		if a.executor.tasks[task.TaskID] = mesos.TaskStaging; slices.ContainsFunc(task.Resources, isProvided) {
			a.executor.provided[task.TaskID] = provided(task.Resources)
		}
	}
	if a.executor.stream != nil {
		a.publish()
	}
	event := mesos.Event{Type: kind}
	if kind == mesos.EventLaunch {
		event.Launch.Task = tasks[0]
	} else {
		event.LaunchGroup.TaskGroup.Tasks = tasks
	}
	a.send(event)
	return nil
}

func (a *Agent) executorInfo(task mesos.TaskInfo) mesos.ExecutorInfo {
	switch {
	case task.Executor != nil:
		return *task.Executor
	case a.executor != nil:
		return a.executor.info
	default:
		return mesos.ExecutorInfo{Type: "CUSTOM", ExecutorID: mesos.ID{Value: a.opts.ExecutorID}, FrameworkID: a.framework.ID}
	}
}

// validate returns the master's objection to a launch, or "".
func (a *Agent) validate(kind mesos.EventType, tasks []mesos.TaskInfo, info mesos.ExecutorInfo) string {
	if kind == mesos.EventLaunch && tasks[0].Command != nil {
		return "Task should have at least one (but not both) of CommandInfo or ExecutorInfo present"
	}
	e := a.executor
	if e != nil && !reflect.DeepEqual(info, e.info) {
		return "ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID."
	}
	for i, task := range tasks {
		if e != nil && e.isLive(task.TaskID) || slices.ContainsFunc(tasks[:i], func(t mesos.TaskInfo) bool { return t.TaskID == task.TaskID }) {
			return "Task has duplicate ID: " + task.TaskID.Value
		}
	}
	return ""
}

// Kill asks for a task to be killed. policy may be nil.
func (a *Agent) Kill(task string, policy *mesos.KillPolicy) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	id := mesos.ID{Value: task}
	if a.executor == nil || !a.executor.isLive(id) {
		return fmt.Errorf("task %q is not running", task)
	}
	a.kill(id, policy)
	return nil
}

// kill ends a task that the executor has not been given without telling it.
func (a *Agent) kill(id mesos.ID, policy *mesos.KillPolicy) {
	e := a.executor
	if i := e.queuedLaunch(id); i >= 0 && e.stream == nil {
		for _, task := range e.queue[i].Tasks() {
			a.decide(task.TaskID, mesos.SourceAgent, mesos.TaskKilled, mesos.ReasonKilledDuringLaunch, "Killed before delivery to the executor")
		}
		e.queue = slices.Delete(e.queue, i, i+1)
		return
	}
	a.send(mesos.Event{Type: mesos.EventKill, Kill: mesos.Kill{TaskID: id, KillPolicy: policy}})
}

// Message sends data to the executor. As in Mesos, it is lost if the executor
// is not subscribed.
func (a *Agent) Message(data []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.executor != nil && a.executor.stream != nil {
		a.send(mesos.Event{Type: mesos.EventMessage, Message: mesos.Message{Data: data}})
	}
}

// Drain kills every task and takes no more, as DRAIN_AGENT does. The executor
// is sent no SHUTDOWN: it has to leave by itself.
func (a *Agent) Drain() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.draining = true
	if e := a.executor; e != nil {
		for _, id := range e.liveTasks() {
			if e.isLive(id) { // killing one task of a group may have ended it
				a.kill(id, nil)
			}
		}
	}
}

// Shutdown tells the executor to shut down, and kills it after the grace period.
func (a *Agent) Shutdown() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shutDown()
}

func (a *Agent) shutDown() {
	e := a.executor
	if e == nil {
		return
	}
	if e.stream == nil && e.process != nil {
		_ = e.process.Signal(syscall.SIGTERM) // it may have exited
	}
	a.send(mesos.Event{Type: mesos.EventShutdown})
	a.later(a.opts.ShutdownGracePeriod, func() { a.destroy(e) })
}

// send queues an event for the executor.
func (a *Agent) send(event mesos.Event) {
	a.executor.queue = append(a.executor.queue, event)
	a.announce()
}
