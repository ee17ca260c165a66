package executor

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// simTask is a task as Mesos knows it, with what has really happened to it.
type simTask struct {
	info     mesos.TaskInfo
	executor *simExecutor
	state    mesos.TaskState
	// updates await the scheduler's acknowledgement. It has been sent only the first.
	updates []mesos.TaskStatus
	seen    map[string]bool

	// job is nil for a capacity task, and group until it has started.
	job   *simJob
	group *simGroup
	// scanned is that of its executor, at its launch.
	scanned        int
	exited, killed bool
}

func (t *simTask) id() string { return t.info.TaskID.Value }

func (t *simTask) status(state mesos.TaskState, reason mesos.Reason) mesos.TaskStatus {
	return mesos.TaskStatus{TaskID: t.info.TaskID, AgentID: t.info.AgentID, ExecutorID: t.executor.info.ExecutorID, State: state, Reason: reason, UUID: mesos.NewUUID()}
}

func (t *simTask) update(status mesos.TaskStatus) {
	if t.state, t.updates = status.State, append(t.updates, status); len(t.updates) == 1 {
		t.executor.scheduler.tellStatus(status)
	}
}

// simOffer is also a filter, once it has been declined.
type simOffer struct {
	mesos.Offer
	host      *simHost
	scheduler *simScheduler
	until     time.Time
}

func (w *world) rescind(match func(*simOffer) bool) {
	w.offers = slices.DeleteFunc(w.offers, func(o *simOffer) bool {
		if match(o) {
			o.scheduler.tell(scheduler.Event{Type: scheduler.EventRescind, Rescind: scheduler.Rescind{OfferID: o.ID}})
		}
		return match(o)
	})
}

func (h *simHost) unused() []mesos.Resource {
	var used []mesos.Resource
	for _, o := range h.offers {
		if o.host == h {
			used = append(used, o.Resources...)
		}
	}
	for _, e := range h.executors {
		used = append(used, e.info.Resources...)
		for _, t := range e.liveTasks() {
			used = append(used, t.info.Resources...)
		}
	}
	left, _ := mesos.Subtract(simResources, used)
	return left
}

func (w *world) allocate(s *simScheduler) {
	s.filters = slices.DeleteFunc(s.filters, func(o *simOffer) bool { return time.Now().After(o.until) })
	for _, h := range w.hosts {
		free := h.unused()
		if h.down || s.suppressed || mesos.Total(free, "cpus") == 0 || slices.ContainsFunc(s.filters, func(o *simOffer) bool {
			_, within := mesos.Subtract(o.Resources, free)
			return o.host == h && within
		}) {
			continue
		}
		w.counts["offers"]++
		o := &simOffer{host: h, scheduler: s, Offer: mesos.Offer{
			ID: mesos.ID{Value: fmt.Sprint(w.counts["offers"])}, AgentID: h.agentID(), Hostname: h.name, Resources: free, AllocationInfo: mesos.AllocationInfo{Role: s.role},
		}}
		for _, e := range h.executors {
			if e.scheduler == s {
				o.ExecutorIDs = append(o.ExecutorIDs, e.info.ExecutorID)
			}
		}
		w.offers = append(w.offers, o)
		s.tell(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: []mesos.Offer{o.Offer}}})
	}
}

// hear takes some of a scheduler's calls.
func (w *world) hear(s *simScheduler) {
	for more := true; more && len(s.calls) > 0; more = w.IntN(10) > 0 {
		call := s.calls[0]
		switch s.calls = s.calls[1:]; call.Type {
		case scheduler.CallAccept:
			w.accept(s, call.Accept.OfferIDs, call.Accept.Operations[0].Launch.TaskInfos, call.Accept.Filters)
		case scheduler.CallDecline:
			w.accept(s, call.Decline.OfferIDs, nil, call.Decline.Filters)
		case scheduler.CallAcknowledge:
			if t := w.tasks[call.Acknowledge.TaskID.Value]; t != nil && len(t.updates) > 0 && slices.Equal(t.updates[0].UUID, call.Acknowledge.UUID) {
				if t.updates = t.updates[1:]; len(t.updates) > 0 {
					s.tellStatus(t.updates[0])
				}
				s.launched = slices.DeleteFunc(s.launched, func(t *simTask) bool { return t.state.Terminal() && len(t.updates) == 0 })
			}
		case scheduler.CallKill:
			if t := w.tasks[call.Kill.TaskID.Value]; t == nil || !slices.Contains(s.launched, t) {
				w.reconcile(s, []scheduler.Task{{TaskID: call.Kill.TaskID, AgentID: call.Kill.AgentID}})
			} else if !t.executor.down {
				t.killed, t.executor.queue = true, append(t.executor.queue, mesos.Event{Type: mesos.EventKill, Kill: mesos.Kill{TaskID: t.info.TaskID}})
			}
		case scheduler.CallReconcile:
			w.reconcile(s, call.Reconcile.Tasks)
		case scheduler.CallMessage:
			if e := w.executor(call.Message.AgentID, call.Message.ExecutorID); e != nil && e.stream != nil && !w.oneIn(10) {
				e.queue = append(e.queue, mesos.Event{Type: mesos.EventMessage, Message: mesos.Message{Data: call.Message.Data}})
			}
		case scheduler.CallRevive:
			s.suppressed, s.filters = false, nil
			w.allocate(s)
		case scheduler.CallSuppress:
			s.suppressed = true
		}
	}
}

func (w *world) executor(agent, id mesos.ID) *simExecutor {
	for _, h := range w.hosts {
		if i := slices.IndexFunc(h.executors, func(e *simExecutor) bool { return e.info.ExecutorID == id }); i >= 0 && h.agentID() == agent {
			return h.executors[i]
		}
	}
	return nil
}

func (w *world) accept(s *simScheduler, ids []mesos.ID, tasks []mesos.TaskInfo, filters *scheduler.Filters) {
	rest := simOffer{until: time.Now().Add(time.Duration(filters.RefuseSeconds) * time.Second)}
	before := len(w.offers)
	w.offers = slices.DeleteFunc(w.offers, func(o *simOffer) bool {
		if slices.Contains(ids, o.ID) {
			rest.host, rest.Resources = o.host, mesos.Add(rest.Resources, o.Resources)
		}
		return slices.Contains(ids, o.ID)
	})
	for _, info := range tasks {
		refuse := func(state mesos.TaskState, reason mesos.Reason) {
			s.tellStatus(mesos.TaskStatus{TaskID: info.TaskID, AgentID: info.AgentID, State: state, Reason: reason})
		}
		e := w.executor(info.AgentID, info.Executor.ExecutorID)
		left, within := mesos.Subtract(rest.Resources, info.Resources)
		switch {
		case before-len(w.offers) != len(ids):
			refuse(mesos.TaskDropped, mesos.ReasonInvalidOffers)
			continue
		case !within:
			w.broken("%s takes what was not offered", info.TaskID.Value)
		case w.tasks[info.TaskID.Value] != nil:
			w.broken("%s is launched twice", info.TaskID.Value)
		case e != nil && !reflect.DeepEqual(e.info, *info.Executor):
			w.broken("%s has another ExecutorInfo than the running one", info.TaskID.Value)
		case e == nil && string(info.Data) != `{"version":1,"capacity":true}`, e == nil && s.hasHad(info.Executor.ExecutorID):
			refuse(mesos.TaskDropped, mesos.ReasonExecutorTerminated) // it has raced the executor's death
			continue
		case e == nil:
			if left, within = mesos.Subtract(left, info.Executor.Resources); !within {
				w.broken("the executor of %s takes what was not offered", info.TaskID.Value)
			}
			e, s.executors = rest.host.startExecutor(s, *info.Executor), append(s.executors, info.Executor.ExecutorID)
		}
		if e == nil {
			return
		}
		t := &simTask{info: info, executor: e, state: mesos.TaskStaging, seen: map[string]bool{}, job: s.jobOf(info.TaskID.Value), scanned: e.scanned}
		w.note("%s is launched on %s", t.id(), e)
		w.tasks[t.id()], s.launched, rest.Resources = t, append(s.launched, t), left
		e.queue = append(e.queue, mesos.Event{Type: mesos.EventLaunch, Launch: mesos.Launch{Task: info}})
	}
	s.filters = append(s.filters, &rest)
}

func (w *world) reconcile(s *simScheduler, asked []scheduler.Task) {
	for _, t := range s.launched {
		if len(asked) == 0 || slices.ContainsFunc(asked, func(a scheduler.Task) bool { return a.TaskID == t.info.TaskID }) {
			status := t.status(t.state, mesos.ReasonReconciliation)
			if status.UUID = nil; len(t.updates) > 0 {
				status.State = t.updates[0].State
			}
			s.tellStatus(status)
		}
	}
	for _, a := range asked {
		if !slices.Contains(s.launched, w.tasks[a.TaskID.Value]) {
			s.tellStatus(mesos.TaskStatus{TaskID: a.TaskID, AgentID: a.AgentID, State: mesos.TaskGone, Reason: mesos.ReasonReconciliation})
		}
	}
}
