package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/internal/taskinfo"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/checks"
	"github.com/hotbay/hotbay/internal/runner/image"
	"github.com/hotbay/hotbay/internal/runner/nvidia"
	"github.com/hotbay/hotbay/internal/runner/owners"
	"github.com/hotbay/hotbay/internal/runner/power"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/internal/runner/slurmtask"
	"github.com/hotbay/hotbay/mesos"
)

// launch accepts a task, or all the tasks of a group. It runs on the loop.
func (e *executor) launch(ctx context.Context, event mesos.Event) {
	e.draining = slices.ContainsFunc(event.Tasks(), taskinfo.IsMarathonApp)
	group, culprit, err := e.admitGroup(event)
	if len(group) == 0 {
		return
	}
	switch first := e.tasks[group[0].ID]; {
	case err != nil:
		runner.Refuse(group, culprit, err)
		for _, t := range group {
			e.finish(e.tasks[t.ID], t.Result())
		}
	case first.plan.Capacity:
		e.reportThrough(first)
	case first.plan.Slurm != nil:
		job := slurmtask.Job{
			SlurmJob: *first.plan.Slurm, Site: e.Slurm, Folders: e.folders,
			Framework: first.framework.Name, Env: map[string]string{taskIDVariable: first.ID},
		}
		go func() { first.Ended(job.Run(e.leaving, first.Task)) }()
	default:
		e.runner.Launch(ctx, group)
	}
}

// admitGroup adds a launch's tasks to the executor's, also if it then refuses them.
// culprit is the task that the error is due to, if there is one.
func (e *executor) admitGroup(event mesos.Event) (group []*runner.Task, culprit *runner.Task, err error) {
	var plans []taskinfo.Plan
	for _, info := range event.Tasks() {
		id := info.TaskID.Value
		if e.tasks[id] != nil {
			// Any status would be taken for that of the task which is running.
			e.Log.Error("ignored a second launch of a task", "task", id)
			continue
		}
		plan, refused := e.admit(event, info)
		t := e.newTask(id, plan)
		if refused != nil && err == nil {
			culprit, err = t.Task, refused
		}
		e.tasks[id] = t
		e.room.add(plan, 1)
		e.connect(plan.Streams.Endpoint)
		plans = append(plans, plan)
		group = append(group, t.Task)
	}
	if err != nil {
		return group, culprit, err
	}
	i, err := taskinfo.CheckGroup(plans)
	if i >= 0 {
		culprit = group[i]
	}
	return group, culprit, err
}

// admit reads one task, and checks that this executor can take it now.
func (e *executor) admit(event mesos.Event, info mesos.TaskInfo) (taskinfo.Plan, error) {
	var none taskinfo.Plan
	switch {
	case e.fault != nil:
		return none, fmt.Errorf("the executor cannot work on this host: %w", e.fault)
	case e.closing != "":
		return none, runner.Dropped.For(api.CauseShutdown, e.closing)
	case event.Unreadable != nil:
		return none, runner.Invalid.For(api.CauseInvalidSpec, "the launch cannot be read: "+event.Unreadable.Error())
	}
	plan, err := taskinfo.Read(info, e.enforced)
	switch {
	case err != nil:
		return none, err
	case plan.Capacity && event.Type == mesos.EventLaunchGroup:
		return none, runner.Invalid.For(api.CauseInvalidSpec, "the capacity task cannot be in a task group")
	case plan.Slurm != nil && event.Type == mesos.EventLaunchGroup:
		return none, runner.Invalid.For(api.CauseInvalidSpec, "a Slurm job cannot be in a task group")
	}
	if err := e.room.check(plan); err != nil {
		return none, err
	}
	host, _ := e.Registry.Snapshot()
	err = plan.AddOffered(info.Resources, host)
	return plan, err
}

// newTask completes a plan with what the framework says, and with its hooks.
func (e *executor) newTask(id string, plan taskinfo.Plan) *task {
	framework := e.subscribed.FrameworkInfo
	spec := plan.Spec
	spec.ID = id
	spec.User = cmp.Or(spec.User, framework.User)
	spec.Want.Holder = api.Holder{Framework: e.Env.FrameworkID, Executor: e.Env.ExecutorID, Task: id}
	if roles := rolesOf(framework); spec.Want.Claimant.Role == "" && len(roles) == 1 {
		spec.Want.Claimant.Role = roles[0]
	}
	spec.Hooks = e.hooks(plan)
	t := &task{executor: e, plan: plan, framework: framework, launched: time.Now()}
	t.Task = runner.NewTask(spec, t)
	return t
}

// hooks lists the optional features of one task, in the order in which they act.
func (e *executor) hooks(plan taskinfo.Plan) []runner.Hook {
	folder := &sandbox.Hook{Maker: e.folders, TakeFetched: plan.Sole, Streams: plan.Streams}
	if !e.enforced.Devices {
		folder.LetPass = e.Env.Sandbox
	}
	hooks := []runner.Hook{folder}
	if plan.Image != "" {
		cdiDirs := func() []string { return e.settings().CDIDirs }
		hooks = append(hooks, image.Hook{Name: plan.Image, Registry: e.Registry, CDIDirs: cdiDirs})
	}
	hooks = append(hooks, basics{options: &e.Options}, nvidia.Hook{Confined: e.enforced.Devices})
	if plan.Want.Claimant.BestEffort {
		hooks = append(hooks, new(owners.Borrower))
	}
	if len(plan.Want.Requests) > 0 {
		hooks = append(hooks, checks.Results{Upkeep: e.Registry.Upkeep()}, &power.Hook{Upkeep: e.Registry.Upkeep()})
	}
	if plan.Health != nil {
		hooks = append(hooks, plan.Health)
	}
	if e.streams != nil {
		hooks = append(hooks, e.streams.Hook(plan.Streams, folder.Input))
	}
	return hooks
}

// allocator is the registry, behind Slurm's fence if the host has one, behind the owners.
func (o Options) allocator() owners.Allocator {
	var next runner.Allocator = runner.Registry{Registry: o.Registry}
	if o.Slurm != nil {
		next = slurmtask.Fence{Next: next, Site: o.Slurm, Registry: o.Registry}
	}
	return owners.Allocator{Next: next, Registry: o.Registry}
}

// runChecks waits until the agent has said how much memory the executor has. A check
// preempts nobody.
func (e *executor) runChecks(ctx context.Context, machine runner.Machine) {
	select {
	case <-e.firstSubscribed:
	case <-ctx.Done():
		return
	}
	checks.Checker{
		Runner: &runner.Runner{Machine: machine, Registry: e.Registry, Allocator: e.allocator().Next, Log: e.Log},
		Holder: api.Holder{Framework: e.Env.FrameworkID, Executor: e.Env.ExecutorID}, Memory: e.memory.Load(), Awaited: &e.awaitedChecks,
	}.Run(ctx)
}

const taskIDVariable = "MESOS_TASK_ID"

// basics is a hook for what every task of this executor gets.
type basics struct {
	runner.NopHook
	options *Options
}

// Claimed reads the setting only now, since the task may have waited for long.
func (b basics) Claimed(e *runner.Execution) runner.Work {
	e.Limits.Pids = b.options.settings().MaxPids
	return nil
}

// Prestart sets the variables that Mesos' own executors do.
func (basics) Prestart(e *runner.Execution) error {
	e.Env["MESOS_SANDBOX"] = e.Folder
	e.Env[taskIDVariable] = e.ID
	return nil
}

func rolesOf(f mesos.FrameworkInfo) []string {
	if f.Has(mesos.MultiRole) {
		return f.Roles
	}
	return []string{cmp.Or(f.Role, mesos.Unreserved)}
}
