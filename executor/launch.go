package executor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/mesos"
)

// launch accepts a task, or all the tasks of a group. It runs on the loop.
func (e *executor) launch(ctx context.Context, event mesos.Event) {
	var batch []*task
	var culprit *task
	var objection error
	for _, info := range event.Tasks() {
		if e.tasks[info.TaskID.Value] != nil {
			// Any status would be taken for that of the task which is running.
			e.Log.Error("ignored a second launch of a task", "task", info.TaskID.Value)
			continue
		}
		t := &task{executor: e, stopper: newStopper(), id: info.TaskID.Value, framework: e.subscribed.FrameworkInfo, launched: time.Now()}
		var err error
		if t.plan, err = e.admit(event, info); err != nil && objection == nil {
			culprit, objection = t, err
		}
		e.tasks[t.id] = t
		batch = append(batch, t)
	}
	for _, t := range batch {
		t.group = batch
	}
	if objection == nil {
		culprit, objection = checkOfferedAlike(batch)
	}
	if objection == nil && slices.ContainsFunc(batch, func(t *task) bool { return t.plan.bestEffort != batch[0].plan.bestEffort }) {
		objection = invalid(api.CauseInvalidSpec, "the tasks of a group end together, so all must be best-effort or none")
	}
	e.draining = slices.ContainsFunc(event.Tasks(), isMarathonApp)

	switch {
	case len(batch) == 0:
	case objection != nil:
		refuse(batch, culprit, objection)
		for _, t := range batch {
			t.result = t.verdict()
			e.finish(t)
		}
	case batch[0].plan.capacity:
		for _, t := range e.tasks {
			if t.plan.capacity && t != batch[0] {
				t.stop(finished(api.CauseSuperseded, "task "+batch[0].id+" reports the capacity now"), 0)
			}
		}
		go func() { batch[0].end(batch[0].report()) }()
	case batch[0].plan.slurm != nil:
		go func() { batch[0].end(batch[0].runInSlurm()) }()
	default:
		e.machine.Expect()
		e.lastTurn = turnAfter(e.lastTurn)
		go e.start(ctx, batch, e.lastTurn)
	}
}

func (e *executor) admit(event mesos.Event, info mesos.TaskInfo) (plan, error) {
	switch {
	case e.fault != nil:
		return plan{}, fmt.Errorf("the executor cannot work on this host: %w", e.fault)
	case e.closing != "":
		return plan{}, dropped(api.CauseShutdown, e.closing)
	case event.Unreadable != nil:
		return plan{}, invalid(api.CauseInvalidSpec, "the launch cannot be read: "+event.Unreadable.Error())
	}
	p, err := makePlan(info, e.machine.Enforces())
	switch {
	case err != nil:
		return plan{}, err
	case p.capacity && event.Type == mesos.EventLaunchGroup:
		return plan{}, invalid(api.CauseInvalidSpec, "the capacity task cannot be in a task group")
	case p.slurm != nil && event.Type == mesos.EventLaunchGroup:
		return plan{}, invalid(api.CauseInvalidSpec, "a Slurm job cannot be in a task group")
	}
	if err := e.roomFor(p); err != nil {
		return plan{}, err
	}
	host, _ := e.Registry.Snapshot()
	err = p.addOffered(info.Resources, host)
	return p, err
}

// refuse stops all the tasks of a launch, so that they end in the same state.
// culprit is nil if it is no one task's doing.
func refuse(batch []*task, culprit *task, err error) {
	for _, t := range batch {
		why := endingOf(err)
		if culprit != nil && culprit != t {
			why.message = fmt.Sprintf("task %s of its group cannot start: %s", culprit.id, why.message)
		}
		t.stop(why, 0)
	}
}

// start claims for the whole batch, and lets each task go its own way.
func (e *executor) start(ctx context.Context, batch []*task, turn *turn) {
	claims, culprit, err := e.claim(ctx, batch, turn)
	if turn.end(); err != nil {
		refuse(batch, culprit, err)
	}
	for i, t := range batch {
		if err != nil {
			t.end(t.verdict())
		} else {
			go func() { t.end(t.run(ctx, claims[i])) }()
		}
	}
}

func (e *executor) claim(ctx context.Context, batch []*task, turn *turn) (claims []*devicemgr.Claim, culprit *task, err error) {
	wants := make([]devicemgr.Want, len(batch))
	for i, t := range batch {
		if err := t.lookUpUser(); err != nil {
			return nil, t, err
		}
		wants[i] = devicemgr.Want{Holder: t.holder(), Requests: t.plan.requests, Offered: t.plan.offered, Claimant: t.claimant(), CPUs: t.plan.cpus, Mem: t.plan.mem}
	}
	if slices.ContainsFunc(wants, func(w devicemgr.Want) bool { return len(w.Requests) > 0 }) {
		if err := turn.wait(batch[0].stopping); err != nil {
			return nil, batch[0], err
		}
	}
	try := func() (err error) {
		claims, err = e.claimBehindFence(ctx, batch, wants)
		return err
	}
	if err = try(); mayPass(err) {
		reclaiming := e.reclaimFor(ctx, batch, err)
		if wait := max(reclaiming, batch[0].plan.wait); wait > 0 {
			turn.end()
			err = batch[0].keepTrying(try, wait, err)
		}
		if reclaiming > 0 && err != nil {
			e.callOff(ctx, batch[0])
		}
	}
	return claims, nil, err
}

func (t *task) lookUpUser() (err error) {
	if t.account, err = account.Lookup(t.stopping, cmp.Or(t.plan.user, t.framework.User)); err != nil {
		return cmp.Or(context.Cause(t.stopping), err)
	}
	if uid := os.Geteuid(); uid != 0 && uid != t.account.UID {
		return invalid(api.CauseUnsupported, fmt.Sprintf(
			"the executor runs as uid %d and cannot become user %s: set ExecutorInfo.command.user to root", uid, t.account.Name))
	}
	return nil
}
