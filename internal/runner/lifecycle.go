package runner

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// KillTimeout is how long SIGKILL may take before the task is reported as ended all
// the same, and its devices as unhealthy.
const KillTimeout = 10 * time.Second

// Runner runs tasks. All its exported fields are required.
type Runner struct {
	Machine   Machine
	Registry  *devicemgr.Registry
	Allocator Allocator
	Log       *slog.Logger

	// lastTurn is that of the latest launch.
	lastTurn *turn
	// reapers go on killing the processes that have outlived their tasks.
	reapers sync.WaitGroup
}

// Launch starts tasks that get their devices together or not at all, and returns at
// once. Launches are served in order, so call it from one goroutine. ctx must outlive
// the tasks: it does not stop them.
func (r *Runner) Launch(ctx context.Context, tasks []*Task) {
	for _, t := range tasks {
		t.Peers = tasks
	}
	r.Machine.Expect()
	turn := turnAfter(r.lastTurn)
	r.lastTurn = turn
	go func() {
		allocations, culprit, err := r.claim(ctx, tasks, turn)
		if err != nil {
			Refuse(tasks, culprit, err)
			for _, t := range tasks {
				t.Ended(t.Result())
			}
			return
		}
		for i, t := range tasks {
			e := &Execution{Task: t, Allocation: allocations[i], runner: r}
			go func() { t.Ended(e.run(ctx)) }()
		}
	}()
}

// Wait returns when the runner has no work left. Call it once the launches' ctx has ended.
func (r *Runner) Wait() { r.reapers.Wait() }

// claim gets the devices. culprit is the task that an error is due to, if there is one.
func (r *Runner) claim(ctx context.Context, tasks []*Task, turn *turn) (_ []Allocation, culprit *Task, _ error) {
	defer turn.end()
	for _, t := range tasks {
		if err := t.LookUpUser(); err != nil {
			return nil, t, err
		}
	}
	if slices.ContainsFunc(tasks, func(t *Task) bool { return len(t.Want.Requests) > 0 }) {
		r.awaitDiscovery(tasks, turn)
		if err := turn.wait(tasks[0].Stopping); err != nil {
			return nil, tasks[0], err
		}
	}
	allocations, err := r.Allocator.Allocate(ctx, newRequest(tasks, false))
	if mayPass(err) {
		turn.end()
		allocations, err = r.awaitDevices(ctx, tasks, err)
	}
	return allocations, nil, err
}

// run takes a task from its claim to the release of that.
func (e *Execution) run(ctx context.Context) Result {
	defer e.startHooks(ctx, Hook.Claimed)()
	defer func() {
		for _, hook := range e.Hooks {
			hook.Finished(e)
		}
	}()
	group, err := e.runner.Machine.NewGroup(e.Account.User, e.Limits)
	if err != nil {
		return e.release(e.Abort(err))
	}
	e.Group = group

	if err := e.execute(ctx); err != nil {
		e.Stop(ResultOf(err), 0)
	}
	result, err := e.destroy(ctx)
	if err != nil {
		return e.quarantine(ctx, result, err)
	}
	return e.release(result)
}

// execute returns when the command has exited or has used up its grace period. The
// task is then stopping, unless there is an error.
func (e *Execution) execute(ctx context.Context) error {
	guard := guard{e}
	deviceEnv, err := e.grantDevices(ctx, guard)
	if err != nil {
		return err
	}
	defer Background(ctx, guard.run)()
	if err := e.start(deviceEnv); err != nil {
		return err
	}
	stopHooks := e.startHooks(ctx, Hook.Running)
	graceful := e.wait()
	stopHooks()
	if graceful {
		e.terminate()
	}
	return nil
}

// grantDevices prepares the devices and lets the task's cgroup open them. It returns the
// variables that the prepare steps have set. A step gets the task's grace period, so that a
// kill does not leave a device switched off.
func (e *Execution) grantDevices(ctx context.Context, guard guard) (deviceEnv map[string]string, err error) {
	if err := context.Cause(e.Stopping); err != nil {
		return nil, err
	}
	defer context.AfterFunc(e.Stopping, e.Allocation.Abandon)()
	stopGuard := Background(ctx, guard.run) // an unplug that lasts must end a long prepare step
	deviceEnv, err = e.Allocation.Prepare(e.overdue)
	stopGuard()
	if err := cmp.Or(err, context.Cause(e.Stopping)); err != nil {
		return nil, err
	}
	if e.Grants, err = guard.sync(ctx); err != nil {
		return nil, err
	}
	e.Labels[api.DevicesLabel] = strings.Join(e.deviceIDs(), ",")
	if names := e.deviceNames(); !slices.Equal(names, e.deviceIDs()) {
		e.Labels[api.NamesLabel] = strings.Join(names, ",")
	}
	for _, grant := range e.Grants {
		if grant.Away {
			return nil, UnpluggedEarly(grant.ID)
		}
	}
	return deviceEnv, nil
}

// start lets the hooks set the task up, and starts its command.
func (e *Execution) start(deviceEnv map[string]string) error {
	e.Dir = "/"
	e.Env = hostVariables(e.Account.Home)
	for _, hook := range e.Hooks {
		if err := hook.Prestart(e); err != nil {
			return err
		}
	}
	if end := e.Allocation.Deadline; !end.IsZero() && (e.TimeLimit == nil || time.Until(end)-e.Grace < *e.TimeLimit) {
		e.Labels[api.DeadlineLabel] = end.UTC().Format(time.RFC3339)
	}
	e.addOwnVariables(deviceEnv)
	for _, hook := range e.Hooks {
		hook.Variables(e)
	}
	command := e.CommandFor(e.Command)
	command.Stdin, command.Stdout, command.Stderr = e.Stdin, e.Stdout, e.Stderr
	command.Terminal = e.Terminal
	if err := e.Stopping.Err(); err != nil {
		return err
	}
	process, err := e.Group.Start(e.Stopping, command)
	if err != nil {
		return err
	}
	e.process = process
	e.Started = true
	e.runner.Log.Info("task started", "task", e.ID, "user", e.Account.Name, "devices", e.deviceIDs())
	e.Notify(Update{State: Running})
	return nil
}

// wait returns when the task is stopping. graceful is true if it gets a grace period.
func (e *Execution) wait() (graceful bool) {
	var timeout <-chan time.Time
	if e.TimeLimit != nil && e.OwnGrace {
		timeout = time.After(*e.TimeLimit - e.Grace)
	} else if e.TimeLimit != nil {
		timeout = time.After(*e.TimeLimit)
	}
	select {
	case <-e.process.Done():
		if e.process.Status().Signal() == syscall.SIGTERM {
			e.awaitShutdown()
		}
		e.Stop(Exited(e.process.Status()), 0)
		e.Used = Totals(e.Group.Usage())
		for _, hook := range e.Hooks {
			hook.Exited(e, e.process.Status())
		}
	case <-e.Group.OutOfMemory():
		e.Stop(OutOfMemory(e.Limits.Memory), 0)
	case <-timeout:
		if e.OwnGrace {
			e.Stop(nearlyOutOfTime(*e.TimeLimit, e.Grace), e.Grace)
			return true
		}
		e.Stop(outOfTime(*e.TimeLimit), 0)
	case <-e.Stopping.Done():
		return true
	}
	return false
}

// awaitShutdown is for a command that SIGTERM has ended. A host that goes down sends that
// to every process at once, and the task is then not at fault.
func (e *Execution) awaitShutdown() {
	const signalDelay = 200 * time.Millisecond
	wake.Sleep(e.Stopping, signalDelay)
}

// terminate gives every process its grace period, not only the first.
func (e *Execution) terminate() {
	e.AnnounceKill()
	signal := e.signal()
	if err := e.Group.Signal(signal); err != nil {
		e.runner.Log.Warn("could not send a signal", "task", e.ID, "signal", signal, "error", err)
	}
	_ = e.Group.Wait(e.overdue) // whatever is left is killed next
}

// destroy kills what is left of the task, and works out its result. An error means
// that a process is still there.
func (e *Execution) destroy(ctx context.Context) (Result, error) {
	e.expire()
	result := e.Result()
	unmeasured := e.Started && e.Used == api.Usage{}
	if unmeasured {
		e.Group.Usage() // the cgroups are about to go
	}
	began := time.Now()
	killing, cancel := context.WithTimeout(ctx, KillTimeout)
	defer cancel()
	e.entering.Lock() // a process that is being started must not outlive the group
	err := e.Group.Destroy(killing)
	e.entering.Unlock()
	timeLeft := KillTimeout - time.Since(began)
	if err == nil && e.Started {
		exit := ExitCode(e.process.Status())
		if unmeasured {
			e.Used = Totals(e.Group.Usage())
		}
		if result.Cause == api.CauseExited {
			result = e.explainExit(ctx, result)
		}
		result.Exit, result.Usage = exit, e.Used
	}
	cleaning, cancel := context.WithTimeout(ctx, timeLeft)
	defer cancel()
	for _, hook := range e.Hooks {
		result = hook.Destroyed(cleaning, e, result)
	}
	return result, err
}

// explainExit looks for what made a command exit by itself. A process notices that
// its card is gone before the kernel has told anyone else.
func (e *Execution) explainExit(ctx context.Context, exit Result) Result {
	select {
	case <-e.Group.OutOfMemory():
		return OutOfMemory(e.Limits.Memory)
	default:
	}
	if len(e.Grants) == 0 {
		return exit
	}
	failed := exit.State == Failed
	if failed {
		const driverDelay = 50 * time.Millisecond
		time.Sleep(driverDelay)
	}
	e.Allocation.Rescan(ctx)
	grants, _ := e.Allocation.Sync(ctx, func([]devicemgr.Grant) error { return nil })
	for _, grant := range grants {
		if grant.Away && !grant.Switched && (failed || grant.ReplugWait == 0) {
			result := unplugged(grant, 0)
			result.Message += ", and " + exit.Message
			return result
		}
	}
	return exit
}

// release frees the devices. It leaves the task's state as it is, since a card that
// cannot be wiped is no fault of the task's.
func (e *Execution) release(result Result) Result {
	if err := e.Allocation.release(); err != nil {
		result.Message += "; " + err.Error()
	}
	return result
}

// quarantine keeps the claim until the group has been destroyed after all. If this
// process exits first, the claim stays in the ledger for another to reap.
func (e *Execution) quarantine(ctx context.Context, result Result, why error) Result {
	e.runner.Log.Error("could not kill a task", "task", e.ID, "error", why)
	e.Allocation.Quarantine("it has ended, but one of its processes cannot be killed")
	e.runner.reapers.Go(func() {
		if e.Group.Destroy(ctx) == nil {
			_ = e.Allocation.release() // the reports show a failure
		}
	})
	result.Message += "; its devices are withheld, because one of its processes cannot be killed"
	return result
}
