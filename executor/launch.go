package executor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/internal/account"
	"github.com/hotbay/hotbay/mesos"
)

// turnPatience is how long a launch waits for the one before it to claim, so
// that the first come is the first served but a slow one holds up nobody.
const turnPatience = 500 * time.Millisecond

// launch accepts a task, or all the tasks of a group. It runs on the loop.
func (e *executor) launch(ctx context.Context, event mesos.Event) {
	var batch []*task
	var refusal *refusal
	for _, info := range event.Tasks() {
		if e.tasks[info.TaskID.Value] != nil {
			// Any status would be taken for that of the task which is running.
			e.Log.Error("ignored a second launch of a task", "task", info.TaskID.Value)
			continue
		}
		t := &task{executor: e, stopper: newStopper(), id: info.TaskID.Value, framework: e.framework}
		var err error
		if t.plan, err = e.admit(event, info); err != nil && refusal == nil {
			refusal = refuse(t, err)
		}
		e.tasks[t.id] = t
		batch = append(batch, t)
	}
	for _, t := range batch {
		t.group = batch
	}
	e.draining = false

	switch {
	case len(batch) == 0:
	case refusal != nil:
		for _, t := range batch {
			t.result = refusal.endingFor(t)
			e.finish(t)
		}
	case batch[0].plan.capacity:
		for _, t := range e.tasks {
			if t.plan.capacity && t != batch[0] {
				t.stop(finished(api.CauseSuperseded, "task "+batch[0].id+" reports the capacity now"), 0)
			}
		}
		go func() { batch[0].end(batch[0].report()) }()
	default:
		previous, claimed := e.lastClaim, make(chan struct{})
		e.lastClaim = claimed
		go e.start(ctx, batch, previous, claimed)
	}
}

func (e *executor) admit(event mesos.Event, info mesos.TaskInfo) (plan, error) {
	switch {
	case e.fault != nil:
		return plan{}, fmt.Errorf("the executor cannot work on this host: %w", e.fault)
	case e.closing != "":
		return plan{}, dropped(api.CauseShutdown, e.closing)
	case event.Oversized:
		return plan{}, invalid(api.CauseInvalidSpec, fmt.Sprintf(
			"the launch is too large: it exceeds %d bytes, and the limit for a spec is %d", mesos.MaxFrameSize, api.MaxSpecSize))
	}
	p, err := makePlan(info, e.Host.Enforces())
	if p.capacity && event.Type == mesos.EventLaunchGroup {
		return plan{}, invalid(api.CauseInvalidSpec, "the capacity task cannot be in a task group")
	}
	return p, err
}

// refusal is why no task of a launch starts. They all end in the same state.
type refusal struct {
	ending
	// culprit is nil if it is no one task's doing.
	culprit *task
}

func refuse(culprit *task, err error) *refusal { return &refusal{endingOf(err), culprit} }

func (r *refusal) endingFor(t *task) ending {
	e := r.ending
	if r.culprit != nil && r.culprit != t {
		e.message = fmt.Sprintf("task %s of its group cannot start: %s", r.culprit.id, e.message)
	}
	return t.settle(e)
}

// start claims for the whole batch, and lets each task go its own way.
func (e *executor) start(ctx context.Context, batch []*task, previous <-chan struct{}, claimed chan<- struct{}) {
	claims, refusal := e.claim(ctx, batch, previous)
	close(claimed)
	for i, t := range batch {
		if refusal != nil {
			t.end(refusal.endingFor(t))
		} else {
			go func() { t.end(t.run(ctx, claims[i])) }()
		}
	}
}

func (e *executor) claim(ctx context.Context, batch []*task, previous <-chan struct{}) ([]*devicemgr.Claim, *refusal) {
	wants := make([]devicemgr.Want, len(batch))
	for i, t := range batch {
		var err error
		if t.account, err = account.Lookup(t.stopping, cmp.Or(t.plan.user, t.framework.User)); err != nil {
			return nil, refuse(t, err)
		}
		if uid := os.Geteuid(); uid != 0 && uid != t.account.UID {
			return nil, refuse(t, invalid(api.CauseUnsupported, fmt.Sprintf(
				"the executor runs as uid %d and cannot become user %s: set ExecutorInfo.command.user to root", uid, t.account.Name)))
		}
		holder := api.Holder{Framework: e.Env.FrameworkID, Executor: e.Env.ExecutorID, Task: t.id, User: t.account.Name}
		wants[i] = devicemgr.Want{Holder: holder, Requests: t.plan.requests}
	}
	if previous != nil {
		select {
		case <-previous:
		case <-time.After(turnPatience):
		}
	}
	claims, err := e.Registry.Claim(ctx, wants...)
	if err != nil {
		return nil, refuse(nil, err)
	}
	return claims, nil
}
