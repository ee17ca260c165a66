package config

import (
	"context"
	"log/slog"
	"sync"
	"syscall"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/slurm"
)

// Drive gives a registry the config's chain and problems: once before it
// returns, and again after each edit until stop is called. edited, which may be
// nil, is told of each edit. It also keeps the history of the registry's devices.
func (l *Live) Drive(registry *devicemgr.Registry, log *slog.Logger, edited func(problem error)) (stop func()) {
	c, stopwatch := l.Current(), new(history.Stopwatch)
	stopFollowing := l.follow(registry, stopwatch.Time, edited)
	stopRecording := history.Watch{StateDir: c.StateDir, Host: registry, Slurm: c.Slurm != nil, Stopwatch: stopwatch, Log: log}.Start()
	return func() {
		stopRecording()
		stopFollowing()
	}
}

// Observe is Drive for a program that writes nothing.
func (l *Live) Observe(registry *devicemgr.Registry) (stop func()) {
	return l.follow(registry, func(chain devicemgr.Chain) devicemgr.Chain { return chain }, nil)
}

func (l *Live) follow(registry *devicemgr.Registry, wrap func(devicemgr.Chain) devicemgr.Chain, edited func(problem error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	apply := func(config Config, problem error) {
		registry.RespectOffers(config.Offers != nil)
		registry.SetReservations(config.Reservations)
		registry.SetChain(ctx, wrap(config.Chain))
		registry.SetProblem("config", problem)
	}
	apply(l.Current(), l.Problem())

	var following sync.WaitGroup
	following.Go(func() {
		l.Follow(ctx, func(config Config, problem error) {
			if apply(config, problem); edited != nil {
				edited(problem)
			}
		})
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// Reaper is a look at the host that clears up after dead executors, and runs no task.
type Reaper struct {
	Registry *devicemgr.Registry
	// Slurm is nil on a host that has nothing to do with it.
	Slurm *slurm.Site
	stop  func()
}

// OpenReaper follows the config as Drive does, until the reaper is closed.
func (l *Live) OpenReaper(log *slog.Logger, edited func(problem error)) (*Reaper, error) {
	syscall.Umask(0o022) // anyone may read the ledger and the polls, and only we may write them
	c := l.Current()
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: c.RunDir, StateDir: c.StateDir, Ref: cgroup.NoGroups, Reap: cgroup.Reap})
	if err != nil {
		return nil, err
	}
	r := &Reaper{Registry: registry, stop: l.Drive(registry, log, edited)}
	if r.Slurm, err = c.OpenSlurm(slurm.Options{Registry: registry, Ref: cgroup.NoGroups, Reap: cgroup.Reap, Log: log}); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close leaves what is still owed to the next.
func (r *Reaper) Close() {
	if r.Slurm != nil {
		r.Slurm.Close()
	}
	r.stop()
	_ = r.Registry.Close() // what it cannot remove from the ledger is reaped
}
