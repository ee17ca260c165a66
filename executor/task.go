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
	output   output
	// exit is the value of [api.ExitLabel].
	exit   string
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
	if t.output.drain(patience); err != nil {
		t.quarantine(ctx, claim, group, err)
		result.message += "; its devices are withheld, because one of its processes cannot be killed"
		return result
	}
	if t.process != nil {
		t.exit = strconv.Itoa(exitCode(t.process.Status()))
	}
	if result.cause == api.CauseExited {
		result = t.explainExit(ctx, result, claim, group)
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

	folder, err := t.executor.machine.makeFolder(t.id, t.account.User, &t.output)
	if err != nil {
		return err
	}
	if t.plan.sole {
		if err := folder.takeFetched(t.account.User); err != nil {
			return fmt.Errorf("hand the fetched files to the task: %w", err)
		}
	}
	if !t.executor.machine.Enforces().Devices {
		if err := openSandbox(t.executor.Env.Sandbox, t.account.User); err != nil {
			return err
		}
	}
	site := t.onHost(folder.path)
	if t.plan.image != "" {
		if site, err = t.inImage(group, folder.path); err != nil {
			return err
		}
	}
	env := t.environment(site, group, grants, deviceEnv)
	command := site.command.in(site.dir, env)
	command.Stdout, command.Stderr = folder.stdout, folder.stderr
	if err := t.stopping.Err(); err != nil {
		return err
	}
	process, err := group.start(t.stopping, command)
	if err != nil {
		return err
	}
	t.process, t.started = process, true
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
		t.stop(exited(process.Status()), 0)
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

// explainExit looks for what made a command exit by itself. A process notices
// that its card is gone before the kernel has told anyone else.
func (t *task) explainExit(ctx context.Context, exit ending, claim *devicemgr.Claim, group group) ending {
	if isClosed(group.OutOfMemory()) {
		return outOfMemory(t.plan.limits.Memory)
	}
	if len(t.devices) == 0 {
		return exit
	}
	failed := exit.state == mesos.TaskFailed
	if failed {
		const driverDelay = 50 * time.Millisecond
		time.Sleep(driverDelay)
	}
	claim.Rescan(ctx)
	grants, _ := claim.Sync(ctx, func([]devicemgr.Grant) error { return nil })
	for _, grant := range grants {
		if grant.Away && (failed || grant.ReplugWait == 0) {
			result := unplugged(devicemgr.Grant{ID: grant.ID})
			result.message += ", and " + exit.message
			return result
		}
	}
	return exit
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
	label(api.ExitLabel, t.exit)
	label(api.SlurmJobLabel, t.slurmJob)
	label(api.BorrowedLabel, strings.Join(t.borrowed, ","))
	if status.Reason == mesos.ReasonPreempted {
		label(api.ReservationLabel, *t.preemptedFor.Load())
	}
	if t.started {
		label(api.OutputLabel, filepath.Join(t.executor.Env.Directory, outputFolder, t.id))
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
