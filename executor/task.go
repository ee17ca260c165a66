package executor

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/executor/internal/sandbox"
	"github.com/hotbay/hotbay/mesos"
)

// killPatience is how long SIGKILL may take before the task is reported as
// ended all the same, and its devices as unhealthy.
const killPatience = 10 * time.Second

// task is one launched task.
type task struct {
	*stopper
	executor  *executor
	id        string
	framework mesos.FrameworkInfo
	plan      plan
	launched  time.Time
	// group is all the tasks of its launch, itself included.
	group []*task
	// interrupted is true if SIGINT is to take the place of SIGTERM.
	interrupted atomic.Bool
	// preemptedFor is the reservation that has first wanted it gone, or nil.
	preemptedFor atomic.Pointer[string]

	// These are set as it goes, and the loop reads them only once it has ended.
	account  account.Account
	devices  []string
	fence    *fence
	slurmJob string
	// borrowed are the reservations that it started on, which give it maxWait to go.
	borrowed []string
	maxWait  time.Duration
	started  bool
	process  process
	// folder is nil until it has been made.
	folder *sandbox.Folder
	// exit is the value of [api.ExitLabel], or nil.
	exit   *int
	result ending
}

// end hands the task back to the loop, which sends its terminal status.
func (t *task) end(result ending) {
	t.result = result
	t.executor.ended <- t
}

// run is the life of a task that has its claim. When it returns, the processes
// are gone and the devices are free, or else unhealthy. ctx ends only when
// the executor exits.
func (t *task) run(ctx context.Context, claim *devicemgr.Claim) ending {
	revoked := func() {
		t.stop(ending{mesos.TaskFailed, api.CauseSlurmRevoked, "", context.Cause(t.fence.Lost()).Error()}, 0)
	}
	defer context.AfterFunc(t.fence.Lost(), revoked)()
	defer t.heedEvictions(ctx, claim)()
	limits := t.plan.limits
	limits.Pids = t.executor.settings().MaxPids
	group, err := t.executor.machine.newGroup(t.account.User, limits)
	if err != nil {
		return t.release(claim, t.settle(endingOf(err)))
	}

	if err := t.execute(ctx, claim, group); err != nil {
		t.stop(endingOf(err), 0)
	}
	result := t.verdict()
	t.expire()

	patience, cancel := context.WithTimeout(ctx, killPatience)
	defer cancel()
	err = group.Destroy(patience)
	if t.folder != nil {
		defer t.folder.Close()
		t.folder.Drain(patience)
	}
	if err != nil {
		t.quarantine(ctx, claim, group, err)
		result.message += "; its devices are withheld, because one of its processes cannot be killed"
		return result
	}
	if t.started {
		t.exit = new(exitCode(t.process.Status()))
		if result.cause == api.CauseExited {
			result = t.explainExit(ctx, result, claim, group)
		}
		result = t.explainOutput(result)
		t.record(result, t.exit)
	}
	return t.release(claim, result)
}

// release leaves the task's state as it is: a card that cannot be wiped is no
// fault of the task's. Its placeholder then stays until a later try has succeeded.
func (t *task) release(claim *devicemgr.Claim, result ending) ending {
	defer t.fence.leave()
	if err := claim.Release(); err != nil {
		result.message += "; " + err.Error()
	}
	return result
}

// execute starts the command, and returns when it has exited or has used up its
// grace period. The task is then stopping, unless there is an error.
func (t *task) execute(ctx context.Context, claim *devicemgr.Claim, group group) error {
	guard := guard{task: t, claim: claim, group: group}
	stopGuard := background(ctx, guard.run) // an unplug must end a long prepare step
	deviceEnv, err := claim.Prepare(t.stopping)
	if stopGuard(); err != nil {
		return err
	}
	grants, err := guard.sync(ctx)
	if err != nil {
		return err
	}
	for _, grant := range grants {
		t.devices = append(t.devices, grant.ID)
		if grant.Away {
			return dropped(api.CauseDeviceUnavailable, fmt.Sprintf("device %s was unplugged before the task could start", grant.ID))
		}
	}
	defer background(ctx, guard.run)()

	if err := t.makeFolder(); err != nil {
		return err
	}
	if t.plan.sole {
		if err := t.folder.TakeFetched(t.account.User); err != nil {
			return fmt.Errorf("hand the fetched files to the task: %w", err)
		}
	}
	if !t.executor.machine.Enforces().Devices {
		if err := sandbox.LetPass(t.executor.Env.Sandbox, t.account.User); err != nil {
			return err
		}
	}
	site := t.onHost(t.folder.Path)
	if t.plan.image != "" {
		if site, err = t.inImage(group, t.folder.Path); err != nil {
			return err
		}
	}
	env := t.environment(site, group, grants, deviceEnv)
	command := site.command.in(site.dir, env)
	command.Stdout, command.Stderr = t.folder.Stdout, t.folder.Stderr
	if err := t.stopping.Err(); err != nil {
		return err
	}
	process, err := group.start(t.stopping, command)
	if err != nil {
		return err
	}
	t.process, t.started = process, true
	t.folder.Started()
	t.executor.Log.Info("task started", "task", t.id, "user", t.account.Name, "devices", t.devices)
	t.send(mesos.TaskStatus{State: mesos.TaskRunning})

	stopChecks := background(ctx, func(ctx context.Context) { t.checkHealth(ctx, group, site.dir, env) })
	var timeUp <-chan time.Time
	if t.plan.timeLimit != nil {
		timeUp = time.After(t.plan.timeLimit.Nanoseconds)
	}
	var graceful bool
	select {
	case <-process.Done():
		t.recordExit(t.settle(exited(process.Status())), process.Status())
	case <-group.OutOfMemory():
		t.stop(outOfMemory(t.plan.limits.Memory), 0)
	case <-timeUp:
		t.stop(outOfTime(t.plan.timeLimit.Nanoseconds), 0)
	case <-t.stopping.Done():
		graceful = true
	}
	stopChecks()
	if graceful {
		t.terminate(group)
	}
	return nil
}

func (t *task) makeFolder() (err error) {
	t.folder, err = t.executor.machine.MakeFolder(t.stopping, t.id, t.account.User, func(why error) { t.stop(tooMuchOutput(why), 0) })
	return err
}

// terminate gives every process its grace period, not only the first.
func (t *task) terminate(group group) {
	t.announceKill()
	signal := syscall.SIGTERM
	if t.interrupted.Load() {
		signal = syscall.SIGINT
	}
	if err := group.Signal(signal); err != nil {
		t.executor.Log.Warn("could not send a signal", "task", t.id, "signal", signal, "error", err)
	}
	_ = group.Wait(t.overdue) // whatever is left is killed next
}

func (t *task) announceKill() {
	if t.verdict().state == mesos.TaskKilled && t.framework.Has(mesos.TaskKillingState) {
		t.send(mesos.TaskStatus{State: mesos.TaskKilling})
	}
}

// quarantine keeps the claim until the group has been destroyed after all. If
// the executor exits first, the claim stays in the ledger for another to reap.
func (t *task) quarantine(ctx context.Context, claim *devicemgr.Claim, group group, why error) {
	t.executor.Log.Error("could not kill a task", "task", t.id, "error", why)
	claim.Quarantine("it has ended, but one of its processes cannot be killed")
	t.executor.leftovers.Go(func() {
		if group.Destroy(ctx) == nil {
			_ = claim.Release() // the reports show a failure
			t.fence.leave()
		}
	})
}

// report is the life of a capacity task.
func (t *task) report() ending {
	t.executor.reporter.Run(t.stopping, t.executor.settings().ReportBudget, func(data []byte) <-chan struct{} {
		return t.send(mesos.TaskStatus{State: mesos.TaskRunning, Data: data})
	})
	return t.settle(finished(api.CauseRotated, "the capacity task has used up its byte budget: launch the next"))
}

// send completes a status and queues it.
func (t *task) send(status mesos.TaskStatus) <-chan struct{} {
	status.TaskID, status.ExecutorID = mesos.ID{Value: t.id}, mesos.ID{Value: t.executor.Env.ExecutorID}
	status.Source, status.UUID = mesos.SourceExecutor, mesos.NewUUID()
	status.Timestamp = float64(time.Now().UnixMicro()) / 1e6
	status.Message = fmt.Sprintf("%.2000s", status.Message)
	if status.State == mesos.TaskDropped {
		status.State = t.framework.DroppedState()
	}
	label := func(key, value string) {
		if value != "" {
			status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: key, Value: value})
		}
	}
	label(api.DevicesLabel, strings.Join(t.devices, ","))
	if t.exit != nil {
		label(api.ExitLabel, strconv.Itoa(*t.exit))
	}
	label(api.SlurmJobLabel, t.slurmJob)
	label(api.BorrowedLabel, strings.Join(t.borrowed, ","))
	if status.Reason == mesos.ReasonPreempted {
		label(api.ReservationLabel, *t.preemptedFor.Load())
	}
	if t.started {
		label(api.OutputLabel, filepath.Join(t.executor.Env.Directory, sandbox.OutputFolder, t.id))
	}
	if observe := t.executor.Observe; observe != nil && !t.plan.capacity {
		observe(status, t.holder(), time.Since(t.launched))
	}
	return t.executor.link.Send(status)
}

func (t *task) holder() api.Holder {
	return api.Holder{Framework: t.executor.Env.FrameworkID, Executor: t.executor.Env.ExecutorID, Task: t.id, User: t.account.Name}
}

// background runs f, and returns a function that cancels it and waits for it.
func background(ctx context.Context, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { f(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
