package node

import (
	"context"
	"log/slog"
	"sync"

	"go.uber.org/fx"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/slurm"
)

// registry and site are empty until their start hooks have run.
type (
	registry struct{ *devicemgr.Registry }
	site     struct{ *slurm.Site }
)

// registryModule opens the registry, and keeps it in step with the config.
func registryModule() fx.Option {
	return fx.Module("registry", fx.Provide(newRegistry), fx.Invoke(followConfig))
}

func newRegistry(life fx.Lifecycle, live *config.Live, reaper *reaper) *registry {
	r := new(registry)
	open := func() (err error) {
		c := live.Current()
		if reaper.reap == nil {
			r.Registry = devicemgr.Observe(c.RunDir, c.StateDir)
			return nil
		}
		r.Registry, err = devicemgr.Open(devicemgr.Options{RunDir: c.RunDir, StateDir: c.StateDir, Ref: reaper.ref, Reap: reaper.reap})
		return err
	}
	life.Append(fx.StartStopHook(open, func() error { return r.Close() }))
	return r
}

// follower gives the registry the config: at the start, and after each edit.
type follower struct {
	fx.In
	Live      *config.Live
	Registry  *registry
	GPUs      gpuRole            `optional:"true"`
	OnEdit    OnEdit             `optional:"true"`
	Stopwatch *history.Stopwatch `optional:"true"`
}

func followConfig(life fx.Lifecycle, f follower) {
	ctx, cancel := context.WithCancel(context.Background())
	edited := func(c config.Config, problem error) {
		f.apply(ctx, c, problem)
		if f.OnEdit != nil {
			f.OnEdit(problem)
		}
	}
	var following sync.WaitGroup
	life.Append(fx.StartStopHook(func() {
		f.apply(ctx, f.Live.Current(), f.Live.Problem())
		following.Go(func() { f.Live.Follow(ctx, edited) })
	}, func() {
		cancel()
		following.Wait()
	}))
}

func (f follower) apply(ctx context.Context, c config.Config, problem error) {
	var withheld func(api.Device) bool
	if c.MustRestart {
		withheld = func(api.Device) bool { return true }
	}
	c.Chain.Steps = f.GPUs.applyTo(c.Chain.Steps, c.RunDir)
	if f.Stopwatch != nil {
		c.Chain = f.Stopwatch.Time(c.Chain)
	}
	f.Registry.Withhold("the config has another run_dir or slurm.node than when this program started: "+config.RestartAdvice, withheld)
	f.Registry.RespectOffers(c.Offers != nil)
	f.Registry.SetReservations(c.Reservations)
	f.Registry.SetChain(ctx, c.Chain)
	f.Registry.SetProblem("config", problem)
}

// historyModule records which devices come and go, and how soon that was noticed.
func historyModule() fx.Option {
	return fx.Module("history", fx.Supply(new(history.Stopwatch), publisher), fx.Invoke(recordDevices))
}

func recordDevices(life fx.Lifecycle, live *config.Live, r *registry, stopwatch *history.Stopwatch, log *slog.Logger) {
	var stop func()
	life.Append(fx.StartStopHook(func() {
		c := live.Current()
		stop = history.Watch{StateDir: c.StateDir, Host: r.Registry, Slurm: c.Slurm != nil, Stopwatch: stopwatch, Log: log}.Start()
	}, func() { stop() }))
}

// slurmModule polls Slurm for the registry, if the config has a slurm section.
func slurmModule() fx.Option { return fx.Module("slurm", fx.Provide(newSite)) }

func newSite(life fx.Lifecycle, live *config.Live, r *registry, reaper *reaper, log *slog.Logger) *site {
	s := new(site)
	if c := live.Current(); c.Slurm != nil {
		life.Append(fx.StartStopHook(func() (err error) {
			hasBorrowers := func() bool {
				report, _ := r.Snapshot()
				return len(report.Borrowers) > 0
			}
			s.Site, err = OpenSlurm(c, slurm.Options{Registry: r.Registry, Ref: reaper.ref, Reap: reaper.reap, HasBorrowers: hasBorrowers, Log: log})
			return err
		}, func() { s.Close() }))
	}
	return s
}

// OpenSlurm completes the options from a config that has a slurm section. Slurm's
// Prolog calls it with no node around it, since a hook has no time for plug-ins.
func OpenSlurm(c config.Config, opts slurm.Options) (*slurm.Site, error) {
	opts.Config = *c.Slurm
	opts.RunDir, opts.StateDir = c.RunDir, c.StateDir
	return slurm.Open(opts)
}
