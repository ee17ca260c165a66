// Hotbay-executor is the executor that a Mesos agent starts. It takes its
// settings from the agent's environment and from Hotbay's config file.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/dig"
	"go.uber.org/fx"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/incontainer"
	"github.com/hotbay/hotbay/internal/version"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/slurm"
)

func main() {
	cgroup.RunShim()

	syscall.Umask(0o022) // anyone may read the ledger, and only we may write it

	configPath := flag.String("config", "", "config `file` (default $HOTBAY_CONFIG, else /etc/hotbay/config.yaml)")
	printVersion := flag.Bool("version", false, "print the release")
	if flag.Parse(); *printVersion {
		fmt.Println("hotbay-executor", version.String())
	} else if err := run(*configPath); err != nil {
		fmt.Fprintln(os.Stderr, "hotbay-executor:", err)
		os.Exit(1)
	}
}

func run(configPath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	// Marathon puts the app's cmd here. The task brings it too.
	if flag.NArg() > 0 && os.Getenv("MARATHON_APP_ID") == "" {
		return fmt.Errorf("unexpected argument %q; the commands for people are in hotbay", flag.Arg(0))
	}
	env, err := mesos.ParseEnvironment(os.Getenv)
	if err != nil {
		return err
	}

	opts := executor.Options{Env: env, Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	var live *config.Live
	app := fx.New(
		fx.NopLogger,
		fx.Supply(opts.Log, env),
		fx.Provide(func() (*config.Live, error) { return config.Open(configPath) }, openHost, openRegistry, openSlurm),
		fx.Populate(&live, &opts.Host, &opts.Registry, &opts.Slurm),
	)
	if err := app.Start(context.Background()); err != nil {
		err = dig.RootCause(err)
		executor.Refuse(ctx, env, opts.Log, err)
		return err
	}
	journal := history.OpenJournal(live.Current().StateDir, opts.Log)
	defer journal.Close()
	opts.Observe = journal.Observe
	opts.Settings = func() executor.Settings { return live.Current().Executor }
	err = executor.Run(ctx, opts)
	return errors.Join(err, app.Stop(context.Background()))
}

func openHost(live *config.Live, env mesos.Environment, log *slog.Logger) (*cgroup.Host, error) {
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

// missingFlags says what is wrong with the container that this runs in, if any.
func missingFlags(c config.Config, env mesos.Environment) error {
	needs := incontainer.Needs{RunDir: c.RunDir, StateDir: c.StateDir, Isolation: c.Isolation}
	// Otherwise Mesos has mounted the sandbox, where it saw fit.
	if env.Sandbox == env.Directory {
		needs.WorkDir = incontainer.WorkDirOf(env.Sandbox)
	}
	return errors.Join(incontainer.Check(needs)...)
}

func openRegistry(life fx.Lifecycle, live *config.Live, env mesos.Environment, host *cgroup.Host, log *slog.Logger) (*devicemgr.Registry, error) {
	c := live.Current()
	noImages := useContainers(c, host, log) // the host's ref names the runtime
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: c.RunDir, StateDir: c.StateDir, Ref: host.Ref(), Reap: cgroup.Reap})
	if err != nil {
		return nil, err
	}
	life.Append(fx.StopHook(registry.Close))
	registry.SetProblem("containers", noImages)
	if err := missingFlags(c, env); err != nil {
		log.Warn("the executor's container lacks flags", "problem", err)
		registry.SetProblem("own container", err)
	}
	admitOwners := func() { registry.SetProblem("owners", live.Current().AdmitOwners(context.Background())) }
	admitOwners()
	life.Append(fx.StopHook(live.Drive(registry, log, func(problem error) {
		if admitOwners(); problem != nil {
			log.Error("the config was edited", "problem", problem)
		} else {
			log.Info("the config was edited")
		}
	})))
	return registry, nil
}

func useContainers(c config.Config, host *cgroup.Host, log *slog.Logger) error {
	if c.Containers == nil {
		return nil
	}
	containers := *c.Containers
	containers.Log = log
	return host.UseContainers(containers)
}

func openSlurm(life fx.Lifecycle, live *config.Live, host *cgroup.Host, registry *devicemgr.Registry, log *slog.Logger) (*slurm.Site, error) {
	site, err := live.Current().OpenSlurm(slurm.Options{Registry: registry, Ref: host.Ref(), Reap: cgroup.Reap, Log: log})
	if site != nil {
		life.Append(fx.StopHook(site.Close))
	}
	return site, err
}
