package config

import (
	"context"
	"log/slog"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/history"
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
		var all func(api.Device) bool
		if config.Blind {
			all = func(api.Device) bool { return true }
		}
		registry.Withhold("the config has another run_dir or slurm.node than when this program started: "+restartAdvice, all)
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
