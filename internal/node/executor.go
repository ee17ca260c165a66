package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"

	"go.uber.org/fx"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/hostadmin"
	"github.com/hotbay/hotbay/internal/incontainer"
	"github.com/hotbay/hotbay/mesos"
)

// StartExecutor starts a node that can run tasks, and returns the options for [executor.Run].
func StartExecutor(configPath string, env mesos.Environment, log *slog.Logger) (*Node, executor.Options, error) {
	live, err := config.Open(configPath)
	if err != nil {
		return nil, executor.Options{}, err
	}
	var tasks *journal
	var groups *cgroups
	executorModule := fx.Module("executor",
		fx.Supply(env), fx.Provide(newJournal, newCgroups, newEditHandler), fx.Populate(&tasks, &groups), fx.Invoke(reportContainers))
	n, err := start(live, log, executorModule, registryModule(), historyModule(), slurmModule())
	if err != nil {
		return nil, executor.Options{}, err
	}
	return n, executor.Options{
		Env: env, Log: log, Host: groups.Host, Registry: n.Registry, Slurm: n.Slurm, Observe: tasks.Observe,
		Settings:   func() executor.Settings { return live.Current().Executor },
		Administer: hostadmin.Remote{Host: hostadmin.Host{Config: live, Registry: n.Registry}, Log: log}.Serve,
	}, nil
}

// journal records the executor's tasks in the history.
type journal struct{ *history.Journal }

func newJournal(life fx.Lifecycle, live *config.Live, log *slog.Logger) *journal {
	j := new(journal)
	life.Append(fx.StartStopHook(func() { j.Journal = history.OpenJournal(live.Current().StateDir, log) }, func() { j.Close() }))
	return j
}

// cgroups are where the executor's tasks run.
type cgroups struct {
	*cgroup.Host
	// runtimeErr says why tasks cannot have images. Other tasks still run.
	runtimeErr error
}

func newCgroups(life fx.Lifecycle, live *config.Live, env mesos.Environment, log *slog.Logger) (*cgroups, *reaper) {
	g := new(cgroups)
	r := &reaper{reap: cgroup.Reap}
	life.Append(fx.StartStopHook(func() (err error) {
		if g.Host, err = openCgroups(live, env, log); err != nil {
			return err
		}
		if configured := live.Current().Containers; configured != nil {
			containers := *configured
			containers.Log = log
			g.runtimeErr = g.UseContainers(containers)
		}
		r.ref = g.Ref() // only now, since the ref names the runtime
		return nil
	}, func() { g.Close() }))
	return g, r
}

func openCgroups(live *config.Live, env mesos.Environment, log *slog.Logger) (*cgroup.Host, error) {
	c := live.Current()
	container := incontainer.FindMesosContainer()
	container.AwaitFirstUpdate()
	if !c.Isolation {
		log.Warn("isolation is off: a task can open any device that its user can, and has no limits")
		return cgroup.OpenUnconfined(c.RunDir)
	}
	host, err := cgroup.Open(c.RunDir)
	if err != nil {
		advice := "run the executor as root, or set isolation: none"
		if errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOSPC) {
			advice = "mend that disk, or set another run_dir"
		}
		err = fmt.Errorf("cannot isolate tasks: %w (%s in %s)", err, advice, live.Path())
		return nil, errors.Join(err, missingFlags(c, env))
	}
	host.UseOwnTmpfs(c.OwnTmpfs()...)
	if err := container.LiftLimits(); err != nil {
		return nil, fmt.Errorf("cannot make room for tasks in the executor's container: %w", err)
	}
	return host, nil
}

// missingFlags says what is wrong with the container that the executor runs in, if any.
func missingFlags(c config.Config, env mesos.Environment) error {
	needs := incontainer.Needs{RunDir: c.RunDir, StateDir: c.StateDir, Isolation: c.Isolation}
	// Otherwise Mesos has mounted the sandbox, where it saw fit.
	if env.Sandbox == env.Directory {
		needs.WorkDir = incontainer.WorkDirOf(env.Sandbox)
	}
	return errors.Join(incontainer.Check(needs)...)
}

// reportContainers reports problems with the tasks' runtime, and with the executor's own container.
func reportContainers(life fx.Lifecycle, live *config.Live, env mesos.Environment, g *cgroups, r *registry, log *slog.Logger) {
	life.Append(fx.StartHook(func() {
		r.SetProblem("containers", g.runtimeErr)
		if err := missingFlags(live.Current(), env); err != nil {
			log.Warn("the executor's container lacks flags", "problem", err)
			r.SetProblem("own container", err)
		}
	}))
}

// newEditHandler admits the config's owners at the start and after each edit, and logs the edit.
func newEditHandler(life fx.Lifecycle, live *config.Live, r *registry, log *slog.Logger) OnEdit {
	admit := func() { r.SetProblem("owners", AdmitOwners(context.Background(), live.Current())) }
	life.Append(fx.StartHook(admit))
	return func(problem error) {
		admit()
		if problem != nil {
			log.Error("the config was edited", "problem", problem)
		} else {
			log.Info("the config was edited")
		}
	}
}
