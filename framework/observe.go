package framework

import (
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// restTime is how long an agent gets no task after Slurm or a reservation has turned one
// away. That costs no retry, and there may be rules that no report shows.
const restTime = time.Second

// Observe takes each event from the master, in order. If it is an update of one
// of your tasks, Observe returns that, and the next Flush acknowledges it. An
// update may come more than once. TASK_UNKNOWN comes as TASK_GONE where that is
// certain, and else as TASK_UNREACHABLE. So does the state of a task whose
// executor does not answer.
func (f *Fleet) Observe(event scheduler.Event) (status mesos.TaskStatus, yours bool) {
	f.forgetRankings()
	switch event.Type {
	case scheduler.EventSubscribed:
		f.subscribed(event.Subscribed.FrameworkID)
	case scheduler.EventOffers:
		for _, o := range event.Offers.Offers {
			f.offered(o)
		}
	case scheduler.EventRescind:
		for _, a := range f.agents {
			a.rescind(event.Rescind.OfferID)
		}
	case scheduler.EventUpdate:
		status = f.resolveUnknown(event.Update.Status)
		if a := f.agents[status.AgentID]; a != nil {
			status = a.liveness.resolve(status)
		}
		return status, f.updated(status)
	case scheduler.EventMessage:
		if a := f.agents[event.Message.AgentID]; a != nil {
			a.liveness.hear(event.Message.ExecutorID)
		}
		if a := f.servedBy(event.Message.AgentID, event.Message.ExecutorID); a != nil {
			f.describedBy(a, event.Message.Data)
		}
	case scheduler.EventFailure:
		if event.Failure.ExecutorID.Value == "" {
			f.lose(event.Failure.AgentID)
		} else if a := f.servedBy(event.Failure.AgentID, event.Failure.ExecutorID); a != nil {
			a.dismiss()
		}
	}
	return mesos.TaskStatus{}, false
}

// servedBy returns the agent, if that is its current executor.
func (f *Fleet) servedBy(agent, executor mesos.ID) *agent {
	if a := f.agents[agent]; a != nil && a.executor != nil && a.executor.id == executor {
		return a
	}
	return nil
}

// lose forgets an agent. If it comes back, it is met as after a failover.
func (f *Fleet) lose(id mesos.ID) {
	delete(f.registered, id)
	if a := f.agents[id]; a != nil {
		f.config.Log.Warn("an agent is lost", "agent", a.name())
		for _, o := range a.offers {
			f.answers = append(f.answers, o.answer())
		}
		delete(f.agents, id)
		f.sorted = nil
	}
}

// subscribed doubts everything, since calls and events may have been lost.
func (f *Fleet) subscribed(id mesos.ID) {
	f.Disconnected(nil)
	f.config.ID, f.down, f.reconcileAt, f.demand = id, nil, time.Time{}, demand{revive: true}
	for _, t := range f.tasks {
		t.checkAt, t.killAt = time.Time{}, time.Time{}
	}
	for _, a := range f.agents {
		a.liveness.recount()
		if a.fresh, a.askAt, a.seen = false, (time.Time{}), time.Now(); a.executor != nil {
			a.executor.since = time.Time{}
		}
	}
}

func (f *Fleet) offered(part mesos.Offer) {
	a := f.agent(part.AgentID)
	f.learn(a, part.Hostname, part.Attributes)
	f.registered[a.id], a.url, a.seen = true, part.URL, time.Now()
	o := a.take(part)
	if a.provider.note(o.resources); slices.ContainsFunc(a.report.Devices, func(d api.Device) bool { return d.State == api.Mesos }) {
		a.devices = nil
	}
	if f.needsShelter(a, o.resources) {
		f.config.Log.Warn("the provider is away, so new tasks get a new executor", "agent", a.name())
		a.dismiss()
	}
	if !a.unwanted {
		f.deploy(a, o, part.ExecutorIDs)
	}
}

// resolveUnknown matters because TASK_UNKNOWN has two meanings. Mesos 1.3 gives
// it for a task that a registered agent does not have. Every master gives it
// for one whose agent it has no record of, and which may still be running.
func (f *Fleet) resolveUnknown(status mesos.TaskStatus) mesos.TaskStatus {
	if status.State == mesos.TaskUnknown {
		if status.State = mesos.TaskUnreachable; f.registered[status.AgentID] {
			status.State = mesos.TaskGone
		}
	}
	return status
}

func (f *Fleet) updated(status mesos.TaskStatus) (yours bool) {
	if status.UUID != nil {
		f.answers = append(f.answers, scheduler.Call{Type: scheduler.CallAcknowledge,
			Acknowledge: &scheduler.Acknowledge{AgentID: status.AgentID, TaskID: status.TaskID, UUID: status.UUID}})
	}
	if status.ExecutorID.Value != "" && status.State != mesos.TaskUnreachable {
		f.registered[status.AgentID] = true
	}
	ended := status.State.Terminal()
	secondHand := status.Reason == mesos.ReasonReconciliation || status.Reason == mesos.ReasonAgentReregistered
	if ended && secondHand && status.ExecutorID.Value != "" {
		// The master still has the task, so the agent will repeat the real
		// update, which has the cause and the exit status.
		return false
	}
	t := f.track(status.TaskID.Value, status.AgentID)
	t.hear(status)
	if ids := status.Labels.Get(api.DevicesLabel); ids != "" {
		t.devices = strings.Split(ids, ",")
	}
	if a := f.agents[t.agent]; a != nil {
		if a.devices = nil; ended {
			f.freed(a, t, status)
		}
	}
	if ended {
		f.forget(t)
	}
	if isCapacity(t.id) {
		f.followCapacity(t, status)
		return false
	}
	return true
}

func (f *Fleet) freed(a *agent, t *launch, status mesos.TaskStatus) {
	for _, role := range f.config.Roles {
		a.spare[role] = mesos.Add(a.spare[role], t.resources)
	}
	// The report may be behind the task, and would send its retry the same way.
	switch api.Cause(status.Labels.Get(api.CauseLabel)) {
	case api.CauseDeviceUnavailable, api.CauseDeviceRemoved, api.CauseUnknownClass, api.CauseSlurmRevoked, api.CausePreempted:
		a.fresh = false
	case api.CauseReserved:
		a.fresh = false
		fallthrough
	case api.CauseSlurmBusy:
		a.restUntil, a.restReason = time.Now().Add(restTime), status.Message
	}
}
