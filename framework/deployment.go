package framework

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

const (
	executorPrefix = "hotbay-"
	capacityPrefix = "hotbay-capacity-"
	// askEvery is the pause between MESSAGEs that have had no answer.
	askEvery = time.Second
	// describeTimeout is how long an executor from before a failover has to
	// answer, before another takes its place.
	describeTimeout = 30 * time.Second
	// The pause before a capacity task is tried again doubles with each failure,
	// until one has lasted for longestPause.
	shortestPause = 250 * time.Millisecond
	longestPause  = time.Minute
)

// deployment keeps one executor and its capacity task on an agent, and follows their reports.
// Of any other executor there, the capacity task is killed, so that it exits after its last task.
type deployment struct {
	config   *Config
	idPrefix string
	// unwanted is true if [Config.Where] rules the agent out.
	unwanted bool

	// executor takes the new tasks. It is nil if there is none.
	executor *executor
	// capacity is the task whose reports count, or nil.
	capacity *launch
	// retired are the latest executors that offers may still list.
	retired []mesos.ID
	report  api.Report
	// synced is false from when the report may be stale until the next full one.
	synced bool

	// fault is why there is no capacity task, if that is known.
	fault string
	pause time.Duration
	// retryAt is the earliest for the next one, and wantsOffer revives offers then.
	retryAt    time.Time
	wantsOffer bool
	// askAt is the earliest for the next MESSAGE.
	askAt time.Time
}

type executor struct {
	id mesos.ID
	// info is nil for one from before a failover, until it has described itself.
	info *mesos.ExecutorInfo
	// askedAt is when it was first asked to, and hasProvider is from its answer.
	askedAt                time.Time
	described, hasProvider bool
}

func isCapacity(task string) bool { return strings.HasPrefix(task, capacityPrefix) }

// newID never repeats, so a launch cannot meet what is left of an executor or a
// task that has ended.
func newID(prefix string) mesos.ID {
	return mesos.ID{Value: prefix + strings.ToLower(rand.Text()[:10])}
}

func (d *deployment) usesExecutor(id mesos.ID) bool { return d.executor != nil && d.executor.id == id }

func (d *deployment) needsCapacityTask() bool {
	return !d.unwanted && d.capacity == nil && !time.Now().Before(d.retryAt)
}

var capacityAmounts = map[string]float64{"cpus": 0.01, "mem": 1}

func (d *deployment) capacityNeed() Need {
	return Need{Amounts: capacityAmounts, Revocable: d.config.Executor.Need.Revocable}
}

// adopt takes over an executor that was running before the fleet was.
func (d *deployment) adopt(running ...mesos.ID) {
	for _, id := range running {
		if d.executor == nil && !d.unwanted && strings.HasPrefix(id.Value, d.idPrefix) && !slices.Contains(d.retired, id) {
			d.executor = &executor{id: id}
		}
	}
}

// retireExecutor gives it no more tasks, and asks for an offer to start the next.
func (d *deployment) retireExecutor() {
	const remembered = 8
	if d.executor != nil {
		d.retired = append(d.retired[max(0, len(d.retired)-remembered):], d.executor.id)
	}
	if d.capacity != nil {
		d.capacity.kill = true
	}
	d.executor = nil
	d.synced = false
	d.wantsOffer = true
}

// prepareCapacityTask returns the task to launch on the offered resources, and what is
// left of them. It pays for a new executor too, unless the current one is running.
func (d *deployment) prepareCapacityTask(offered []mesos.Resource, running []mesos.ID, needsGuard bool) (info mesos.TaskInfo, rest []mesos.Resource, ok bool) {
	if d.executor != nil && !slices.Contains(running, d.executor.id) {
		d.retireExecutor()
	}
	var err error
	e := d.executor
	switch {
	case e == nil:
		var share []mesos.Resource
		share, offered, err = Take(offered, d.config.Executor.need(), nil)
		e = &executor{id: newID(d.idPrefix)}
		e.info = new(d.config.Executor.Info(d.config.ID, e.id, share))
	case e.info == nil:
		return info, nil, false
	case needsGuard && !isGuarded(offered):
		// It cannot take the guard, but the offer is rescinded when the provider goes.
		d.fault = errNoGuard.Error()
		d.retryAt, d.wantsOffer = time.Now().Add(askEvery), true
		return info, nil, false
	}
	taken, rest, short := Take(offered, d.capacityNeed(), e.info.Resources)
	if err = cmp.Or(err, short); err != nil {
		d.fault = "it has no room for the executor: " + err.Error()
		return info, nil, false
	}
	d.executor = e
	d.wantsOffer = false
	d.askAt = time.Now().Add(askEvery) // it starts with a full report
	return mesos.TaskInfo{Name: "hotbay capacity", TaskID: newID(capacityPrefix), Resources: taken, Data: []byte(api.CapacitySpec)}, rest, true
}

// observeCapacity takes an update of a capacity task, whichever executor's.
func (d *deployment) observeCapacity(t *launch, status mesos.TaskStatus, agentName string) {
	if status.State.Terminal() {
		if d.capacity == t {
			d.capacityEnded(t, status, agentName)
		}
		return
	}
	d.adopt(t.executor)
	if !d.usesExecutor(t.executor) {
		t.kill = true
		return
	}
	d.capacity = cmp.Or(d.capacity, t)
	if d.capacity == t && len(status.Data) > 0 {
		d.applyReport(status.Data)
	}
}

func (d *deployment) capacityEnded(t *launch, status mesos.TaskStatus, agentName string) {
	d.capacity = nil
	d.synced = false
	d.wantsOffer = true
	// Neither a rescinded offer nor a provider that has gone says that the next will fail.
	if status.State == mesos.TaskFinished || status.Reason == mesos.ReasonInvalidOffers || status.Reason == mesos.ReasonUpdateFailed || d.unwanted {
		return
	}
	if time.Since(t.since) > longestPause {
		d.pause = 0
	}
	d.pause = min(max(2*d.pause, shortestPause), longestPause)
	d.retryAt = time.Now().Add(d.pause)
	d.fault = fmt.Sprintf("its capacity task ended as %s: %.300s", status.State, status.Message)
	d.config.Log.Warn("a capacity task has ended", "agent", agentName, "executor", t.executor.Value,
		"state", status.State, "message", status.Message, "retry_in", d.pause)
}

func (d *deployment) applyReport(data []byte) {
	next, err := api.ParseReport(data)
	if err != nil {
		d.synced, d.fault = false, err.Error()
		return
	}
	before := d.report
	if d.report, err = before.Apply(next); err != nil {
		d.synced = false
	} else if next.Full && (next.Epoch != before.Epoch || next.Generation > before.Generation) {
		d.synced, d.fault = true, ""
		d.askAt = time.Time{}
	}
}

// markDescribed rebuilds an adopted executor's info from its share of resources.
func (d *deployment) markDescribed(hasProvider bool, share []mesos.Resource) {
	e := d.executor
	e.described, e.hasProvider = true, hasProvider
	if e.info == nil {
		e.info = new(d.config.Executor.Info(d.config.ID, e.id, share))
		d.wantsOffer = true
	}
}

// resync asks for a full report at once, and gives the executor its whole timeout again.
func (d *deployment) resync() {
	d.synced = false
	d.askAt = time.Time{}
	if d.executor != nil {
		d.executor.askedAt = time.Time{}
	}
}

// flush sends the MESSAGEs that are due. It returns the executor if it has retired
// that for want of an answer.
func (d *deployment) flush(s *session, agent mesos.ID) (timedOut *executor) {
	now, e := time.Now(), d.executor
	if d.wantsOffer && !now.Before(d.retryAt) {
		d.wantsOffer = false
		if d.needsCapacityTask() {
			s.reviveOffers()
		}
	}
	if e == nil || now.Before(d.askAt) {
		return nil
	}
	e.askedAt = cmp.Or(e.askedAt, now)
	if e.info == nil && now.Sub(e.askedAt) > describeTimeout {
		d.retireExecutor()
		d.capacity = nil // it may never end
		return e
	}
	if !e.described {
		s.sendMessage(agent, e.id, api.Message{Type: api.MessageDescribe})
		d.askAt = now.Add(askEvery)
	}
	if !d.synced && d.capacity != nil {
		s.sendMessage(agent, e.id, api.Message{Type: api.MessageResync})
		d.askAt = now.Add(askEvery)
	}
	return nil
}
