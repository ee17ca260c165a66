package framework

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	executorPrefix = "hotbay-"
	capacityPrefix = "hotbay-capacity-"
	// askEvery is the pause between MESSAGEs that have had no answer.
	askEvery = time.Second
	// describePatience is how long an executor from before a failover has to
	// answer, before another takes its place.
	describePatience = 30 * time.Second
	// The pause before a capacity task is tried again doubles with each failure,
	// until one has lasted for longestPause.
	shortestPause = 250 * time.Millisecond
	longestPause  = time.Minute
)

// deployment is Hotbay's presence on one agent. Of any other executor there,
// the capacity task is killed, so that it exits after its last task.
type deployment struct {
	// executor takes the new tasks. It is nil if there is none.
	executor *executor
	// capacity is the task whose reports count, or nil.
	capacity *launch
	// dismissed are the latest executors that offers may still list.
	dismissed []mesos.ID

	// fault is why there is no capacity task, if that is known.
	fault string
	pause time.Duration
	// retryAt is the earliest for the next one, and overdue asks for an offer then.
	retryAt time.Time
	overdue bool
	// askAt is the earliest for the next MESSAGE.
	askAt time.Time
}

type executor struct {
	id mesos.ID
	// info is nil for one from before a failover, until it has described itself.
	info      *mesos.ExecutorInfo
	described bool
	// offers is from its description.
	offers bool
	// since is when it was first asked to.
	since time.Time
}

func isCapacity(task string) bool { return strings.HasPrefix(task, capacityPrefix) }

// newID never repeats, so a launch cannot meet what is left of an executor or a
// task that has ended.
func newID(prefix string) mesos.ID {
	return mesos.ID{Value: prefix + strings.ToLower(rand.Text()[:10])}
}

func (f *Fleet) capacityNeed() Need {
	return Need{Amounts: map[string]float64{"cpus": 0.01, "mem": 1}, Revocable: f.config.Executor.Need.Revocable}
}

// adopt takes over an executor that was running before the fleet was.
func (f *Fleet) adopt(a *agent, id mesos.ID) {
	if a.executor == nil && !a.unwanted && strings.HasPrefix(id.Value, f.prefix) && !slices.Contains(a.dismissed, id) {
		a.executor = &executor{id: id}
	}
}

// dismiss stops using the agent's executor.
func (a *agent) dismiss() {
	const remembered = 8
	if a.executor != nil {
		a.dismissed = append(a.dismissed[max(0, len(a.dismissed)-remembered):], a.executor.id)
	}
	if a.capacity != nil {
		a.capacity.kill = true
	}
	a.executor, a.fresh, a.overdue = nil, false, true
}

// deploy has the first pick of each offer.
func (f *Fleet) deploy(a *agent, o *offer, running []mesos.ID) {
	for _, id := range running {
		f.adopt(a, id)
	}
	if a.capacity != nil || time.Now().Before(a.retryAt) {
		return
	}
	if a.executor != nil && !slices.Contains(running, a.executor.id) {
		a.dismiss()
	}
	e, rest, err := a.executor, o.resources, error(nil)
	switch {
	case e == nil:
		var share []mesos.Resource
		share, rest, err = Take(rest, f.config.Executor.need(), nil)
		e = &executor{id: newID(f.prefix)}
		e.info = new(f.config.Executor.Info(f.config.ID, e.id, share))
	case e.info == nil:
		return
	case f.exposed(a) && !isGuarded(rest):
		// It cannot take the guard, but the offer is rescinded when the provider goes.
		a.fault, a.retryAt, a.overdue = errNoGuard.Error(), time.Now().Add(askEvery), true
		return
	}
	taken, rest, short := Take(rest, f.capacityNeed(), e.info.Resources)
	if err = cmp.Or(err, short); err != nil {
		a.fault = "it has no room for the executor: " + err.Error()
		return
	}
	a.executor, a.overdue = e, false
	a.capacity = f.launch(a, o, rest, mesos.TaskInfo{
		Name: "hotbay capacity", TaskID: newID(capacityPrefix), Resources: taken, Data: []byte(api.CapacitySpec),
	})
	a.askAt = time.Now().Add(askEvery) // it starts with a full report
}

// followCapacity takes an update of a capacity task, whichever executor's.
func (f *Fleet) followCapacity(t *launch, status mesos.TaskStatus) {
	a := f.agents[t.agent]
	switch gone := status.State.Terminal(); {
	case status.State == mesos.TaskUnreachable:
		f.lose(t.agent)
	case gone && a != nil && a.capacity == t:
		f.capacityEnded(a, status)
	case !gone:
		a = f.agent(t.agent)
		if f.adopt(a, t.executor); a.executor == nil || a.executor.id != t.executor {
			t.kill = true
		} else if a.capacity = cmp.Or(a.capacity, t); a.capacity == t && len(status.Data) > 0 {
			f.applyReport(a, status.Data)
		}
	}
}

func (f *Fleet) capacityEnded(a *agent, status mesos.TaskStatus) {
	t := a.capacity
	a.capacity, a.fresh, a.overdue = nil, false, true
	// Neither a rescinded offer nor a provider that has gone says that the next will fail.
	if status.State == mesos.TaskFinished || status.Reason == mesos.ReasonInvalidOffers || status.Reason == mesos.ReasonUpdateFailed || a.unwanted {
		return
	}
	if time.Since(t.since) > longestPause {
		a.pause = 0
	}
	a.pause = min(max(2*a.pause, shortestPause), longestPause)
	a.retryAt = time.Now().Add(a.pause)
	a.fault = fmt.Sprintf("its capacity task ended as %s: %.300s", status.State, status.Message)
	f.config.Log.Warn("a capacity task has ended", "agent", a.name(), "executor", t.executor.Value,
		"state", status.State, "message", status.Message, "retry_in", a.pause)
}

func (f *Fleet) applyReport(a *agent, data []byte) {
	next, err := api.ParseReport(data)
	if err != nil {
		a.fresh, a.fault = false, err.Error()
		return
	}
	before := a.report
	a.devices = nil
	if a.report, err = before.Apply(next); err != nil {
		a.fresh = false
	} else if next.Full && (next.Epoch != before.Epoch || next.Generation > before.Generation) {
		a.fresh, a.fault, a.askAt = true, "", time.Time{}
	}
}

// describedBy takes an executor's MESSAGE.
func (f *Fleet) describedBy(a *agent, data []byte) {
	var description api.Description
	var share []mesos.Resource
	var info mesos.AgentInfo
	if json.Unmarshal(data, &description) != nil || description.Version != api.Version || description.Type != api.MessageDescribe ||
		json.Unmarshal(description.Resources, &share) != nil || json.Unmarshal(description.Agent, &info) != nil {
		return
	}
	e := a.executor
	e.offers, a.provider.expected = description.Offers, a.provider.expected || description.Offers
	if e.described = true; e.info == nil {
		e.info, a.overdue = new(f.config.Executor.Info(f.config.ID, e.id, share)), true
	}
	f.learn(a, info.Hostname, info.Attributes)
	a.resources = usable(info.Resources, f.config.Roles, f.config.Executor.need(), f.capacityNeed())
}

// tend returns the MESSAGEs that are due for the agent's executor.
func (f *Fleet) tend(a *agent) (calls []scheduler.Call) {
	now, e := time.Now(), a.executor
	if a.overdue && !now.Before(a.retryAt) {
		a.overdue = false
		f.demand.revive = f.demand.revive || a.capacity == nil && !a.unwanted
	}
	if e == nil || now.Before(a.askAt) {
		return nil
	}
	if e.since.IsZero() {
		e.since = now
	} else if e.info == nil && now.Sub(e.since) > describePatience {
		f.config.Log.Warn("an executor does not answer, and is replaced", "agent", a.name(), "executor", e.id.Value)
		a.liveness.doubt(e.id).silent = true
		a.dismiss()
		a.capacity = nil // it may never end
		return nil
	}
	if !e.described {
		calls = append(calls, message(a.id, e.id, api.Message{Type: api.MessageDescribe}))
	}
	if !a.fresh && a.capacity != nil {
		calls = append(calls, message(a.id, e.id, api.Message{Type: api.MessageResync}))
	}
	if calls != nil {
		a.askAt = now.Add(askEvery)
	}
	return calls
}

func message(agent, executor mesos.ID, m api.Message) scheduler.Call {
	m.Version = api.Version
	data, _ := json.Marshal(m) // plain data always encodes
	return scheduler.Call{Type: scheduler.CallMessage, Message: &scheduler.Message{AgentID: agent, ExecutorID: executor, Data: data}}
}
