package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor/internal/capacity"
	"github.com/hotbay/hotbay/executor/internal/link"
	"github.com/hotbay/hotbay/executor/internal/taskinfo"
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/nvidia"
	"github.com/hotbay/hotbay/internal/runner/power"
	"github.com/hotbay/hotbay/internal/runner/remote"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// firstLaunch is the least that an executor waits for the task that it was
	// started for, however short its idle timeout.
	firstLaunch = 5 * time.Second
	// afterKill is how long it stays when its last task was killed. With no
	// capacity task, that is the only sign that the agent may be draining.
	afterKill = 2 * time.Second
	// finalAckTimeout is how long an executor that was told to go waits for its
	// final updates to be acknowledged. After a teardown they never are.
	finalAckTimeout = time.Second
)

// Run serves the agent until it is told to shut down, ctx ends, the agent is
// gone for good, or it has been idle for too long. It ends its tasks before it
// returns. With the options that it requires, losing the agent is the only error.
func Run(ctx context.Context, opts Options) error {
	if opts.Registry == nil || opts.Host == nil {
		return errors.New("executor: Options.Registry and Options.Host are required")
	}
	client := mesos.NewClient(opts.Env)
	defer client.Close()
	e := newExecutor(opts, agentBehind(client, opts.Env))
	e.room.descriptors = descriptorLimit()
	folders := sandbox.New(opts.Env.Sandbox, func() sandbox.Limits {
		settings := opts.settings()
		return sandbox.Limits{MaxOutput: settings.MaxOutput, Keep: settings.KeepFolders}
	})
	defer runner.Background(ctx, func(ctx context.Context) { folders.Sweep(ctx, e.Log) })()
	machine := runner.Cgroups{Host: opts.Host}
	e.streams = remote.NewServer(remote.Options{
		Sandbox: folders, Directory: opts.Env.Directory, Machine: machine, Memory: e.memory.Load,
		Power: e.Registry.Upkeep().Power, Figures: e.Registry.Figures, Administer: opts.Administer, Log: e.Log,
	})
	defer runner.Background(ctx,
		func(ctx context.Context) { e.runChecks(ctx, machine) },
		func(ctx context.Context) { power.Restore(ctx, e.Registry) },
	)()
	defer runner.Background(context.WithoutCancel(ctx), e.streams.Run)() // a task's last output comes after the signal
	return e.runOn(ctx, machine, folders)
}

// runOn is Run on a machine that may be the simulation's.
func (e *executor) runOn(ctx context.Context, machine runner.Machine, folders sandbox.Maker) error {
	e.runner = &runner.Runner{Machine: machine, Registry: e.Registry, Allocator: e.allocator(), Log: e.Log}
	defer e.runner.Wait()
	e.folders = folders
	e.enforced = machine.Enforces()
	e.reporter = capacity.NewReporter(e.Registry.Snapshot, e.features(e.enforced))
	e.Registry.SetProblem("cgroups", missingLimits(e.enforced))
	return e.run(ctx)
}

// Refuse stands in for an executor that could not start. It fails the tasks
// that the agent has waiting, with fault as the reason, so that the framework
// learns more than that its executor has died.
func Refuse(ctx context.Context, env mesos.Environment, log *slog.Logger, fault error) {
	ctx, cancel := context.WithTimeout(ctx, firstLaunch)
	defer cancel()
	client := mesos.NewClient(env)
	defer client.Close()
	e := newExecutor(Options{Env: env, Log: log, Settings: func() Settings { return Settings{IdleTimeout: time.Second} }}, agentBehind(client, env))
	e.fault = fault
	_ = e.run(ctx) // the caller has a better error
}

type executor struct {
	Options
	runner   *runner.Runner
	folders  sandbox.Maker
	enforced cgroup.Enforcement
	agent    link.Agent
	link     *link.Link
	reporter *capacity.Reporter
	// streams is nil where there are no real tasks.
	streams *remote.Server
	// memory is the executor's own, in bytes.
	memory atomic.Int64
	// awaitedChecks keep an idle executor from exiting, since their devices wait for them.
	awaitedChecks atomic.Int32
	// firstSubscribed is closed once memory has been set.
	firstSubscribed chan struct{}
	noteSubscribed  func()
	// fault, if set, is the answer to every launch.
	fault error
	// ended carries each task once, when it is over.
	ended chan *task
	// leftovers is work that outlives the event that asked for it.
	leftovers sync.WaitGroup
	// leaving ends when a shutdown has no more time for Slurm.
	leaving context.Context
	leave   context.CancelFunc
	// describing is true while a description is on its way.
	describing atomic.Bool

	// These belong to the loop.
	subscribed mesos.Subscribed
	tasks      map[string]*task
	room       room
	// lastDemand is closed when the latest reclaim has been dealt with. It is nil before the first.
	lastDemand chan struct{}
	// draining is true if no more launches are expected: the capacity task was
	// killed, which is all that an executor sees of DRAIN_AGENT, or the executor
	// was started for one Marathon task. A launch ends it.
	draining bool
	// lastKilled is true if the latest task to end was killed on request.
	lastKilled bool
	// closing, if set, is why the executor is shutting down.
	closing string
}

func agentBehind(client *mesos.Client, env mesos.Environment) link.Agent {
	return link.Agent{
		Subscribe: func(ctx context.Context, missed mesos.Subscribe) (link.Stream, error) {
			return client.Subscribe(ctx, missed)
		},
		Send:            client.Send,
		RecoveryTimeout: env.RecoveryTimeout,
	}
}

func newExecutor(opts Options, agent link.Agent) *executor {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	e := &executor{Options: opts, agent: agent, link: link.New(agent, opts.Log), ended: make(chan *task), tasks: map[string]*task{}}
	e.firstSubscribed = make(chan struct{})
	e.noteSubscribed = sync.OnceFunc(func() { close(e.firstSubscribed) })
	e.leaving, e.leave = context.WithCancel(context.Background())
	return e
}

func (e *executor) run(signalled context.Context) (err error) {
	// The link and the tasks outlive the signal, which only starts the shutdown.
	ctx, stop := context.WithCancel(context.WithoutCancel(signalled))
	events := make(chan mesos.Event)
	lost := make(chan error, 1)
	var linking sync.WaitGroup
	linking.Go(func() { lost <- e.link.Run(ctx, events) })
	defer linking.Wait()
	defer e.leftovers.Wait()
	defer stop()

	signal := signalled.Done()
	var deadline <-chan time.Time
	idle := time.After(max(e.settings().IdleTimeout, firstLaunch))
	for idled := false; ; {
		// With no task left, the executor waits for a reason to leave, and then
		// for the agent to have its last updates.
		var acknowledged <-chan struct{}
		switch {
		case len(e.tasks) > 0:
		case e.closing == "" && !e.draining && !idled:
			if idle == nil && e.lastKilled {
				idle = time.After(min(e.settings().IdleTimeout, afterKill))
			} else if idle == nil {
				idle = time.After(e.settings().IdleTimeout)
			}
		default:
			acknowledged = e.link.Oldest()
			if acknowledged == nil || err != nil {
				e.Log.Info("exiting", "reason", cmp.Or(e.closing, "no task is left"))
				return err
			}
			if e.closing != "" && deadline == nil {
				deadline = time.After(finalAckTimeout)
			}
		}

		select {
		case event := <-events:
			e.handle(ctx, event)
			if len(event.Tasks()) > 0 {
				idle = nil
				idled = false
			}
		case t := <-e.ended:
			e.finish(t, t.result)
		case <-signal:
			signal = nil
			e.shutDown("the executor was told to stop")
		case gone := <-lost:
			if e.closing == "" {
				err = gone
			}
			e.shutDown("the executor lost its agent")
		case <-idle:
			idled = e.awaitedChecks.Load() == 0
			if !idled {
				idle = time.After(time.Second)
			}
		case <-acknowledged:
		case <-deadline:
			return err
		}
	}
}

func (e *executor) handle(ctx context.Context, event mesos.Event) {
	switch event.Type {
	case mesos.EventSubscribed:
		e.subscribed = event.Subscribed
		e.memory.Store(int64(mesos.Total(event.Subscribed.ExecutorInfo.Resources, "mem") * size.MiB))
		e.noteSubscribed()
		if e.fault == nil && mesos.Total(event.Subscribed.AgentInfo.Resources, "gpus") > 0 {
			e.Registry.Withhold(`the agent hands out NVIDIA GPUs itself, as "gpus": take gpu/nvidia out of its --isolation`, nvidia.IsGPU)
		}
		e.Log.Info("subscribed", "framework", event.Subscribed.FrameworkInfo.Name, "agent", event.Subscribed.AgentInfo.Hostname)
	case mesos.EventLaunch, mesos.EventLaunchGroup:
		e.launch(ctx, event)
	case mesos.EventKill:
		e.kill(event.Kill)
	case mesos.EventMessage:
		e.receive(ctx, event.Message.Data)
	case mesos.EventShutdown:
		e.shutDown("the agent shut the executor down")
	case mesos.EventError:
		e.Log.Error("the agent reported an error", "error", event.Error.Message)
	default:
		e.Log.Info("ignored an event", "type", event.Type)
	}
}

func (e *executor) kill(kill mesos.Kill) {
	t := e.tasks[kill.TaskID.Value]
	if t == nil {
		e.Log.Info("asked to kill a task that is not running", "task", kill.TaskID.Value)
		return
	}
	e.draining = e.draining || t.plan.Capacity
	t.Stop(runner.Killed.For(api.CauseKilled, "the task was killed on request"), taskinfo.GracePeriod(kill.KillPolicy, t.Grace))
}

// shutDown keeps back some of the agent's grace period for cleaning up.
func (e *executor) shutDown(reason string) {
	e.closing = cmp.Or(e.closing, reason)
	allowed := e.Env.ShutdownGracePeriod
	allowed -= min(allowed/2, time.Second)
	time.AfterFunc(allowed, e.leave)
	for _, t := range e.tasks {
		t.Stop(runner.Killed.For(api.CauseShutdown, e.closing), min(t.Grace, allowed))
	}
}

// finish sends a task's terminal status. Unless it has succeeded, its group ends too.
func (e *executor) finish(t *task, result runner.Result) {
	delete(e.tasks, t.ID)
	e.room.add(t.plan, -1)
	e.lastKilled = result.Cause == api.CauseKilled || result.Cause == api.CauseGroupFailed && e.lastKilled
	result.Message = withAdvice(result)
	t.send(t.terminalStatus(result))
	if len(t.Want.Requests) > 0 && e.reporter != nil {
		e.reporter.Hurry()
	}
	e.Log.Info("task ended", "task", t.ID, "state", result.State, "cause", result.Cause, "message", result.Message)
	if result.State != runner.Finished {
		for _, peer := range t.Peers {
			peer.Stop(runner.Killed.For(api.CauseGroupFailed, fmt.Sprintf("task %s of its group ended: %s", t.ID, result.Message)), peer.Grace)
		}
	}
}
