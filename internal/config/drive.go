package config

import (
	"context"
	"sync"

	"github.com/hotbay/hotbay/devicemgr"
)

// Drive gives a registry the config's chain and problems: once before it
// returns, and again after each edit until stop is called. edited, which may be
// nil, is told of each edit.
func (l *Live) Drive(registry *devicemgr.Registry, edited func(problem error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	apply := func(config Config, problem error) {
		registry.RespectOffers(config.Offers != nil)
		registry.SetChain(ctx, config.Chain)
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
