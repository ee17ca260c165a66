package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/internal/link"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

var (
	errAgentDown = errors.New("connection refused")
	simResources = []mesos.Resource{mesos.ScalarResource("cpus", 5), mesos.ScalarResource("mem", 4096)}
)

// simExecutor is a real executor with a real registry, as its agent knows it.
type simExecutor struct {
	*simHost
	scheduler *simScheduler
	info      mesos.ExecutorInfo
	// door is a link to the host's folder. It leads elsewhere once the executor is dead.
	door     string
	stop     context.CancelFunc
	dead     bool
	registry *devicemgr.Registry
	hint     func()
	// scanned is the step at which it last looked at the hardware.
	scanned int

	// queue is what it has yet to be sent, and stream is nil while it is not subscribed.
	queue  []mesos.Event
	stream *simStream
}

func (e *simExecutor) String() string { return e.name + "/" + e.info.ExecutorID.Value }

func (h *simHost) startExecutor(s *simScheduler, info mesos.ExecutorInfo) *simExecutor {
	e := &simExecutor{simHost: h, scheduler: s, info: info, door: filepath.Join(h.dir, info.ExecutorID.Value), scanned: h.step}
	if err := errors.Join(os.MkdirAll(filepath.Join(h.dir, h.name), 0o755), os.RemoveAll(e.door), os.Symlink(h.name, e.door)); err != nil {
		h.t.Error(err)
	}
	var ctx context.Context
	ctx, e.stop = context.WithCancel(context.Background())
	h.executors = append(h.executors, e)
	h.note("%s starts", e)
	h.running.Go(func() {
		if err := e.run(ctx); err != nil {
			h.t.Error(err)
		}
		h.Lock()
		defer h.Unlock()
		e.die()
	})
	return e
}

func (e *simExecutor) run(ctx context.Context) error {
	reap := func(ctx context.Context, ref string) error { return e.reap(ctx, ref) }
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: e.door + "/run", StateDir: e.door + "/state", Ref: e.String(), Reap: reap, Poll: time.Second})
	if err != nil {
		return err
	}
	defer registry.Close()
	if e.name == "lent" {
		registry.SetReservations([]api.Reservation{{ID: "labs", Class: "card", Roles: []string{"lab"}, Lend: true, MaxWait: api.Duration(time.Second)}})
	}
	e.Lock()
	e.registry = registry
	tell := e.tellOfSlurm()
	e.Unlock()
	tell()
	registry.SetChain(ctx, devicemgr.Chain{
		Classes: map[string]devicemgr.Class{"card": {Source: e}},
		Steps:   []devicemgr.Step{{Name: "wiper", Plugin: wiper{e}, Classes: []string{"card"}}},
	})
	opts := Options{
		Env:      mesos.Environment{FrameworkID: e.scheduler.role, ExecutorID: e.info.ExecutorID.Value, ShutdownGracePeriod: time.Second},
		Registry: registry, Log: slog.New(slog.DiscardHandler), Settings: func() Settings { return Settings{ReportBudget: 30_000} },
	}
	return newExecutor(opts, link.Agent{Subscribe: e.subscribe, Send: e.send, RecoveryTimeout: time.Hour}).runOn(ctx, e, e)
}

// die is kill -9. The code runs on for a moment, but is cut off from everything.
func (e *simExecutor) die() {
	if e.dead {
		return
	}
	e.note("%s is dead", e)
	if err := errors.Join(os.Remove(e.door), os.Mkdir(e.door, 0o755)); err != nil {
		e.t.Error(err)
	}
	e.dead, e.executors = true, slices.DeleteFunc(e.executors, func(other *simExecutor) bool { return other == e })
	e.hangUp()
	e.stop()
	for _, t := range e.liveTasks() {
		t.update(t.status(mesos.TaskFailed, mesos.ReasonExecutorTerminated))
	}
	e.scheduler.tell(scheduler.Event{Type: scheduler.EventFailure, Failure: scheduler.Failure{AgentID: e.agentID(), ExecutorID: e.info.ExecutorID}})
}

func (e *simExecutor) liveTasks() (live []*simTask) {
	for _, t := range e.scheduler.launched {
		if t.executor == e && !t.state.Terminal() {
			live = append(live, t)
		}
	}
	return live
}

// crashExecutor leaves its processes running, as the posix launcher may.
func (h *simHost) crashExecutor() {
	if e, ok := oneOf(h.world, h.executors); ok {
		h.counts["executor crash"]++
		e.die()
	}
}

func (h *simHost) crashOrRestart() {
	if h.down = !h.down && h.oneIn(4); !h.down {
		return
	}
	h.counts["agent crash"]++
	h.note("%s: the agent crashes", h.name)
	h.rescind(func(o *simOffer) bool { return o.host == h })
	for _, e := range h.executors {
		e.queue = nil
		e.hangUp()
	}
}

func (h *simHost) agentID() mesos.ID { return mesos.ID{Value: h.name} }

type simStream struct {
	ctx    context.Context
	cut    context.CancelFunc
	events chan mesos.Event
}

func (s *simStream) Next() (mesos.Event, error) {
	select {
	case event := <-s.events:
		return event, nil
	case <-s.ctx.Done():
		return mesos.Event{}, errAgentDown
	}
}

func (s *simStream) Close() error { return nil }

func (e *simExecutor) hangUp() {
	if e.stream != nil {
		e.stream.cut()
		e.stream = nil
	}
}

func (e *simExecutor) subscribe(ctx context.Context, missed mesos.Subscribe) (link.Stream, error) {
	e.Lock()
	defer e.Unlock()
	if e.down || e.dead {
		return nil, errAgentDown
	}
	e.stream = &simStream{events: make(chan mesos.Event, 1000)}
	e.stream.ctx, e.stream.cut = context.WithCancel(ctx)
	e.stream.events <- mesos.Event{Type: mesos.EventSubscribed, Subscribed: mesos.Subscribed{
		ExecutorInfo: e.info, FrameworkInfo: e.scheduler.info, AgentInfo: mesos.AgentInfo{ID: e.agentID(), Hostname: e.name, Resources: simResources},
	}}
	for _, u := range missed.UnacknowledgedUpdates {
		e.take(u.Status)
	}
	for _, t := range e.liveTasks() {
		isIt := func(info mesos.TaskInfo) bool { return info.TaskID == t.info.TaskID }
		queued := slices.ContainsFunc(e.queue, func(event mesos.Event) bool { return isIt(event.Launch.Task) })
		if t.state == mesos.TaskStaging && !queued && !slices.ContainsFunc(missed.UnacknowledgedTasks, isIt) {
			t.update(t.status(mesos.TaskDropped, mesos.ReasonAgentRestarted))
		}
	}
	return e.stream, nil
}

func (e *simExecutor) send(_ context.Context, call mesos.Call) error {
	e.Lock()
	defer e.Unlock()
	switch {
	case e.down || e.dead:
		return errAgentDown
	case call.Update != nil:
		e.take(call.Update.Status)
	case call.Message != nil && !e.oneIn(10):
		e.scheduler.tell(scheduler.Event{Type: scheduler.EventMessage, Message: scheduler.Message{AgentID: e.agentID(), ExecutorID: e.info.ExecutorID, Data: call.Message.Data}})
	}
	return nil
}

// take checks an update against what has really happened to its task.
func (e *simExecutor) take(status mesos.TaskStatus) {
	e.queue = append(e.queue, mesos.Event{Type: mesos.EventAcknowledged, Acknowledged: mesos.Acknowledged{TaskID: status.TaskID, UUID: status.UUID}})
	t, cause := e.tasks[status.TaskID.Value], api.Cause(status.Labels.Get(api.CauseLabel))
	if t.seen[string(status.UUID)] {
		return
	}
	t.seen[string(status.UUID)] = true
	e.counts["updates"]++
	e.counts[string(cause)]++
	unkillable := strings.Contains(status.Message, "cannot be killed")
	if unkillable {
		e.counts["unkillable"]++
	}
	if status.Data == nil {
		e.note("%s is %s: %s", t.id(), status.State, status.Message)
	}
	switch g := t.group; {
	case t.state.Terminal():
		e.broken("rule 3: %s is %s after it was %s", t.id(), status.State, t.state)
	case !status.State.Terminal():
	case g != nil && slices.Contains(e.groups, g) && !unkillable:
		e.broken("rule 3: %s is %s, and its cgroup is still there", t.id(), status.State)
	case e.faultless && cause == api.CauseDeviceUnavailable:
		e.broken("the scheduler has raced against itself: %s is dropped: %s", t.id(), status.Message)
	case !t.deserves(cause):
		e.broken("rule 4: nothing has happened to %s that would end it as %s", t.id(), cause)
	}
	status.AgentID = e.agentID()
	t.update(status)
}

func (t *simTask) deserves(cause api.Cause) bool {
	switch g := t.group; cause {
	case api.CauseExited:
		return t.exited
	case api.CauseKilled:
		return t.killed
	case api.CauseRotated, api.CauseSuperseded:
		return t.job == nil
	case api.CausePreempted:
		return t.job.spec.BestEffort && t.job.role != "lab" && t.executor.name == "lent" && t.job.cards > 0
	case api.CauseReserved: // during a reclaim, the whole node is
		return g == nil && t.job.role != "lab" && t.executor.name == "lent"
	case api.CauseDeviceUnavailable, api.CausePrepareFailed:
		return g == nil && t.job.cards > 0
	case api.CauseDeviceRemoved:
		return g == nil || slices.ContainsFunc(g.numbers, func(n uint32) bool { return t.executor.pulled[n] >= t.scanned })
	default:
		return false
	}
}

func (h *simHost) deliver() {
	if e, ok := oneOf(h.world, h.executors); ok {
		for more := true; more; {
			more = e.deliver() && h.IntN(4) > 0
		}
	}
}

func (e *simExecutor) deliver() bool {
	if e.stream == nil || len(e.queue) == 0 {
		return false
	}
	e.stream.events <- e.queue[0]
	e.queue = e.queue[1:]
	return true
}

// leftovers is what should be gone from a host that has no more jobs.
func (h *simHost) leftovers() (text string) {
	if len(h.groups) > 0 {
		text = fmt.Sprintf("%s has %q; ", h.name, h.groups)
	}
	return text
}
