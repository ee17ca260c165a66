package agent

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// executor is one run of the executor: its tasks, and what it has yet to be sent.
type executor struct {
	opts       *Options
	events     *eventLog
	providers  *providers
	checkpoint *checkpoint
	info       mesos.ExecutorInfo
	// process is nil if the agent did not start it.
	process *os.Process
	exited  chan struct{}

	tasks    map[mesos.ID]mesos.TaskState
	draining bool
	// seen has the UUID of each update that was passed on, by task.
	seen map[mesos.ID]map[string]bool
	// queue is what the executor has not been sent yet.
	queue         []mesos.Event
	subscribed    bool
	subscriptions int
	// changed wakes its stream.
	changed signal

	// provided is what live tasks have from a resource provider.
	provided map[mesos.ID][]mesos.Resource
	// publishing counts the launches that wait for it, and publishErr is why one has failed.
	publishing int
	publishErr error
}

func (e *executor) launch(kind mesos.EventType, tasks []mesos.TaskInfo) {
	for i := range tasks {
		task := &tasks[i]
		task.Name = cmp.Or(task.Name, task.TaskID.Value)
		task.AgentID = e.opts.Info.ID
		task.Executor = &e.info
		if resources := provided(task.Resources); len(resources) > 0 {
			e.provided[task.TaskID] = resources
		}
		e.setState(task.TaskID, mesos.TaskStaging)
	}
	if err := e.checkpoint.launch(tasks); err != nil {
		for _, task := range tasks {
			e.endTask(task.TaskID, e.opts.Framework.DroppedState(), "", "The launch cannot be recorded: "+err.Error())
		}
		return
	}
	event := mesos.Event{Type: kind}
	if kind == mesos.EventLaunch {
		event.Launch.Task = tasks[0]
	} else {
		event.LaunchGroup.TaskGroup.Tasks = tasks
	}
	e.send(event)
}

func (e *executor) send(event mesos.Event) {
	e.queue = append(e.queue, event)
	e.changed.notify()
}

// setState also notes which of a provider's resources the executor and its tasks now have.
func (e *executor) setState(task mesos.ID, state mesos.TaskState) {
	e.tasks[task] = state
	if state.Terminal() {
		delete(e.provided, task)
	}
	var allocations []provider.Allocation
	if own := provided(e.info.Resources); len(own) > 0 {
		allocations = append(allocations, provider.Allocation{Resources: own})
	}
	for id, resources := range e.provided {
		allocations = append(allocations, provider.Allocation{Resources: resources, State: e.tasks[id]})
	}
	e.providers.allocate(e, allocations)
}

// subscribe replaces the executor's stream, and catches up on what it brings.
func (e *executor) subscribe(missed mesos.Subscribe) {
	e.subscribed = true
	e.subscriptions++
	e.changed.notify()
	e.queue = slices.Insert(e.queue, 0, mesos.Event{Type: mesos.EventSubscribed, Subscribed: mesos.Subscribed{
		ExecutorInfo: e.info, FrameworkInfo: *e.opts.Framework, AgentInfo: e.opts.Info,
	}})
	repeated := map[mesos.ID]bool{}
	for _, u := range missed.UnacknowledgedUpdates {
		// A real agent forwards each task's first at once, and again when it
		// has found the master.
		if status := e.update(u.Status); status != nil && !repeated[status.TaskID] {
			repeated[status.TaskID] = true
			e.events.add(Event{Update: status})
		}
	}
	for _, id := range e.liveTasks() {
		if e.tasks[id] == mesos.TaskStaging && e.queuedLaunch(id) < 0 && !hasTask(missed.UnacknowledgedTasks, id) {
			e.endTask(id, e.opts.Framework.DroppedState(), mesos.ReasonAgentRestarted, "Task launched during agent restart")
		}
	}
}

func (e *executor) unsubscribe() {
	e.subscribed = false
	e.changed.notify()
}

// update acknowledges a status, unless its task was never launched, and passes
// it on, unless it has done so before. It returns what it passed on.
func (e *executor) update(status mesos.TaskStatus) *mesos.TaskStatus {
	if _, known := e.tasks[status.TaskID]; known && e.subscribed {
		e.send(mesos.Event{Type: mesos.EventAcknowledged, Acknowledged: mesos.Acknowledged{TaskID: status.TaskID, UUID: status.UUID}})
	}
	if !e.noteSeen(status) {
		return nil
	}
	if e.isLive(status.TaskID) {
		e.setState(status.TaskID, status.State)
	}
	if e.draining && (status.State == mesos.TaskKilling || status.State == mesos.TaskKilled) {
		status.Reason = mesos.ReasonAgentDraining
	}
	status = e.sign(status)
	e.events.add(Event{Update: &status})
	return &status
}

func (e *executor) sign(status mesos.TaskStatus) mesos.TaskStatus {
	status.AgentID, status.ExecutorID = e.opts.Info.ID, mesos.ID{Value: e.opts.ExecutorID}
	return status
}

// record stores the new updates in a call. The executor drops one that is acknowledged, so
// the call must be refused if this fails.
func (e *executor) record(call mesos.Call) error {
	updates := cmp.Or(call.Subscribe, new(mesos.Subscribe)).UnacknowledgedUpdates
	if call.Update != nil {
		updates = []mesos.Update{*call.Update}
	}
	for _, u := range updates {
		if e.seen[u.Status.TaskID][string(u.Status.UUID)] {
			continue
		} else if err := e.checkpoint.update(e.sign(u.Status)); err != nil {
			return err
		}
	}
	return nil
}

// noteSeen reports whether the update is new.
func (e *executor) noteSeen(status mesos.TaskStatus) bool {
	if e.seen[status.TaskID] == nil {
		e.seen[status.TaskID] = map[string]bool{}
	}
	before := e.seen[status.TaskID][string(status.UUID)]
	e.seen[status.TaskID][string(status.UUID)] = true
	return !before
}

// report passes on an update of the agent's own. If that cannot be recorded, the next agent
// comes to the same.
func (e *executor) report(event Event) {
	_ = e.checkpoint.update(*event.Update)
	e.events.add(event)
}

func (e *executor) forget(task mesos.ID) {
	if !e.isLive(task) {
		delete(e.tasks, task)
		delete(e.seen, task)
	}
}

// kill sends a KILL. If the executor has not been given the task, the agent ends it alone.
func (e *executor) kill(id mesos.ID, policy *mesos.KillPolicy) {
	if i := e.queuedLaunch(id); i >= 0 && !e.subscribed {
		for _, task := range e.queue[i].Tasks() {
			e.endTask(task.TaskID, mesos.TaskKilled, mesos.ReasonKilledDuringLaunch, "Killed before delivery to the executor")
		}
		e.queue = slices.Delete(e.queue, i, i+1)
		return
	}
	e.send(mesos.Event{Type: mesos.EventKill, Kill: mesos.Kill{TaskID: id, KillPolicy: policy}})
}

func (e *executor) drain() {
	e.draining = true
	for _, id := range e.liveTasks() {
		if e.isLive(id) { // killing one task of a group may have ended it
			e.kill(id, nil)
		}
	}
}

// endTask ends a task on the agent's own word.
func (e *executor) endTask(id mesos.ID, state mesos.TaskState, reason mesos.Reason, message string) {
	e.setState(id, state)
	e.report(ownUpdate(e.opts, id, mesos.SourceAgent, state, reason, message))
}

// exit gives the resources back, and reports the end of the executor and of its tasks.
func (e *executor) exit(status syscall.WaitStatus) {
	e.unsubscribe()
	e.providers.allocate(e, nil)
	e.events.add(Event{Failure: &Failure{status}})
	state, reason, message := mesos.TaskFailed, mesos.ReasonExecutorTerminated, "Executor terminated"
	if e.publishErr != nil {
		state, reason, message = mesos.TaskGone, mesos.ReasonUpdateFailed, "Failed to update resources for container: Failed to publish resources: "+e.publishErr.Error()
	}
	if state == mesos.TaskGone && !e.opts.Framework.Has(mesos.PartitionAware) {
		state = mesos.TaskLost
	}
	for _, id := range e.liveTasks() {
		e.report(ownUpdate(e.opts, id, mesos.SourceAgent, state, reason, message))
	}
	e.checkpoint.exit()
	close(e.exited)
}

func (e *executor) isLive(task mesos.ID) bool {
	state, known := e.tasks[task]
	return known && !state.Terminal()
}

func (e *executor) liveTasks() []mesos.ID {
	var live []mesos.ID
	for id := range e.tasks {
		if e.isLive(id) {
			live = append(live, id)
		}
	}
	slices.SortFunc(live, func(a, b mesos.ID) int { return strings.Compare(a.Value, b.Value) })
	return live
}

// queuedLaunch is the place in the queue of the task's launch, or -1.
func (e *executor) queuedLaunch(task mesos.ID) int {
	return slices.IndexFunc(e.queue, func(event mesos.Event) bool { return hasTask(event.Tasks(), task) })
}

func hasTask(tasks []mesos.TaskInfo, id mesos.ID) bool {
	return slices.ContainsFunc(tasks, func(t mesos.TaskInfo) bool { return t.TaskID == id })
}

// stream is one subscription of an executor, with the lock that guards that.
type stream struct {
	mu     *sync.Mutex
	e      *executor
	number int
}

func (s *stream) isCurrent() bool { return s.e.subscribed && s.e.subscriptions == s.number }

// next takes the executor's queue, for writeStream.
func (s *stream) next() (events []mesos.Event, more <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isCurrent() {
		return nil, nil
	} else if s.e.publishing == 0 {
		events, s.e.queue = s.e.queue, nil
	}
	return events, s.e.changed.next()
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isCurrent() {
		s.e.unsubscribe()
	}
}
