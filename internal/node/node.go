// Package node assembles a host from its config: the device registry, Slurm, the
// cgroups and the history.
//
// Each part is an fx module. Its constructor only appends hooks, and its start hook
// does the work. So the parts start after those that they depend on and stop in
// reverse order, also when one of them fails to start.
//
// A program picks the parts for its role:
//
//	                 claims   reaps   keeps the history
//	StartExecutor    yes      yes     yes
//	StartReaper      no       yes     yes                 hotbay provider, slurm sweep
//	StartMonitor     no       no      yes                 hotbay metrics
//	StartObserver    no       no      no                  the other commands
package node

import (
	"context"
	"log/slog"
	"syscall"

	"go.uber.org/fx"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/slurm"
)

// Node is a host that has been started. It follows edits of the config until it is closed.
type Node struct {
	Registry *devicemgr.Registry
	// Slurm is nil on a host without Slurm.
	Slurm *slurm.Site
	app   *fx.App
}

// OnEdit is called after each edit of the config, with what kept the edit from
// taking effect in full. It may be nil.
type OnEdit func(problem error)

// reaper is how processes clear up after each other. When this process dies, another
// passes ref to its own reap. An observer has neither, and writes nothing.
type reaper struct {
	ref  string
	reap func(ctx context.Context, ref string) error
}

// StartObserver starts a node that only looks at the host, and needs no privileges.
func StartObserver(live *config.Live) (*Node, error) {
	return start(live, slog.New(slog.DiscardHandler), fx.Supply(new(reaper)), registryModule(), slurmModule())
}

// StartHurriedObserver is StartObserver for a command that must not wait for a slow nvidia-smi.
func StartHurriedObserver(live *config.Live) (*Node, error) {
	return start(live, slog.New(slog.DiscardHandler), fx.Supply(new(reaper), hurried), registryModule(), slurmModule())
}

// StartMonitor starts an observer that also keeps the history of the devices.
func StartMonitor(live *config.Live, log *slog.Logger) (*Node, error) {
	return start(live, log, fx.Supply(new(reaper)), registryModule(), historyModule(), slurmModule())
}

// StartReaper starts a node that clears up after dead executors, and runs no task.
func StartReaper(live *config.Live, log *slog.Logger, onEdit OnEdit) (*Node, error) {
	syscall.Umask(0o022) // anyone may read the ledger and the polls, and only we may write them
	return start(live, log, fx.Supply(&reaper{cgroup.NoGroups, cgroup.Reap}, onEdit), registryModule(), historyModule(), slurmModule())
}

func start(live *config.Live, log *slog.Logger, modules ...fx.Option) (*Node, error) {
	var devices *registry
	var polls *site
	app := fx.New(fx.NopLogger, fx.Supply(live, log), fx.Options(modules...), fx.Populate(&devices, &polls))
	if err := app.Start(context.Background()); err != nil {
		return nil, err
	}
	return &Node{Registry: devices.Registry, Slurm: polls.Site, app: app}, nil
}

// Settle returns when Slurm and every plug-in have answered or failed, or ctx ends.
func (n *Node) Settle(ctx context.Context) {
	if n.Slurm != nil {
		n.Slurm.Settle(ctx)
	}
	n.Registry.Settle(ctx)
}

// Close stops the parts in reverse order, and waits for each. What it cannot clear
// up is left for the next reaper.
func (n *Node) Close() error { return n.app.Stop(context.Background()) }
