package devicemgr

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/claims"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/gate"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
	"github.com/hotbay/hotbay/devicemgr/internal/upkeep"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// deriveAllEvery is just under the slowest poll of the ledger.
const deriveAllEvery = 29 * time.Second

// Options configure a registry that can claim.
type Options struct {
	// RunDir holds the ledger. All registries on a host must use the same.
	RunDir string
	// StateDir holds the cordons, reservations, reclaims and what [Upkeep] remembers. Without one there are none.
	StateDir string
	// Ref says where this process's tasks run. If the process dies, another
	// registry passes it to its own Reap.
	Ref string
	// Reap ends the tasks of a dead process, and succeeds only if none is left.
	Reap func(ctx context.Context, ref string) error
	// Poll, if set, is how often to read the two folders, in place of inotify.
	Poll time.Duration
}

// Registry is one process's view of the host's devices. It is safe for
// concurrent use.
type Registry struct {
	*parts
	builder builder
	// report is that of the latest snapshot to be published.
	report api.Report
	// derivedAll is when a poll of the ledger last had every device derived.
	derivedAll time.Time
	// published can be read without the lock.
	published atomic.Pointer[publication]
}

// parts each own some of a registry's state.
type parts struct {
	// monitor guards all the rest, and calls reconcile after every change.
	monitor *monitor.Monitor
	ledger  *ledger.Replica
	state   *statedir.Dir

	namer        *naming.Namer
	chain        *discovery.Chain
	claims       *claims.Table
	reaper       *claims.Reaper
	reservations *reservations.Manager
	upkeep       *upkeep.Manager
}

// publication is a report, and a channel that is closed when that is replaced.
type publication struct {
	report  api.Report
	changed chan struct{}
}

// Open joins the host's ledger, and reaps what dead processes have left in it.
func Open(opts Options) (*Registry, error) {
	if opts.Reap == nil {
		return nil, errors.New("devicemgr: Options.Reap is required")
	}
	files, err := ledger.Join(opts.RunDir, opts.Ref)
	if err != nil {
		return nil, err
	}
	return start(files, opts), nil
}

// Observe returns a registry that cannot claim, writes nothing and needs no
// privileges.
func Observe(runDir, stateDir string) *Registry {
	return start(ledger.Observe(runDir), Options{StateDir: stateDir})
}

func start(files *ledger.Ledger, opts Options) *Registry {
	r := &Registry{parts: new(parts)}
	r.builder = builder{parts: r.parts, problems: map[string]string{}, gates: gateSettings{filters: gate.Filters{}}, last: new(snapshot)}
	r.published.Store(&publication{changed: make(chan struct{})})
	m := monitor.New(r.reconcile)
	listed := func() []api.Device { return r.report.Devices }
	r.monitor = m
	r.ledger = ledger.NewReplica(files, m)
	r.state = statedir.New(opts.StateDir, m, func() {
		r.namer.LoadKeepers()
		r.ledger.Refresh() // which then has every borrower whom a reclaim names
	})
	r.reservations = reservations.New(m, r.state, listed)
	r.namer = naming.New(m, r.ledger, r.state, r.referencedIDs)
	r.chain = discovery.New(m, r.namer, listed)
	r.upkeep = upkeep.New(r.state)
	r.claims = claims.NewTable(m, r.ledger, r.chain, claims.Replugs{
		IsSwitched: r.upkeep.IsSwitched, IsTaken: func(c *device.Card) bool { return r.builder.gates.slurm.HasJobOn(c) },
	})
	r.reaper = claims.NewReaper(r.claims, opts.Reap)

	_ = r.state.Read(m.Context) // reports show a stall
	monitor.WaitAll(m.Context, time.Second, r.checkPeers()...)
	if opts.Poll > 0 {
		m.Go(func() {
			for wake.Sleep(m.Context, opts.Poll) {
				r.checkPeers()
			}
		})
		return r
	}
	m.Go(func() { r.ledger.Watch(m.Context, r.needsPolling, func() { r.checkPeers() }) })
	m.Go(func() { r.state.Watch(m.Context) })
	return r
}

// Close stops the registry. Claims that were not released stay in the ledger,
// for another registry to reap.
func (r *Registry) Close() error {
	r.monitor.Close()
	r.state.Close()
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.ledger.Leave()
}

// SetChain replaces the chain, and waits a short while for it to settle. A
// source that is deeply equal to the running one is left alone, and so is a
// step with the same fields. No task loses its device because the class or step
// that found it was changed or dropped. Calls must not overlap.
func (r *Registry) SetChain(ctx context.Context, chain Chain) {
	var sources []discovery.Source
	var steps []discovery.Step
	shares := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(chain.Classes)) {
		shares[name] = chain.Classes[name].Shares
		if source := chain.Classes[name].Source; source != nil {
			sources = append(sources, adaptSource(name, source))
		}
	}
	for _, s := range chain.Steps {
		steps = append(steps, discovery.Step{
			Name: s.Name, Plugin: s.Plugin, Settings: s.Settings, Classes: s.Classes, Independent: s.Independent,
			Interval: s.Interval, Timeout: s.Timeout, StepTimeout: s.StepTimeout,
		})
		for _, name := range s.Classes {
			shares[name] = chain.Classes[name].Shares
		}
	}
	settings := upkeepOf(chain)
	r.chain.Set(ctx, sources, steps, shares, settings.Labels, func() { r.upkeep.Settings = settings })
}

// Settle waits until each step has failed or has run on what the steps before it
// found, or until ctx ends.
func (r *Registry) Settle(ctx context.Context) { r.chain.Settle(ctx) }

// Trace returns the inventory as each step leaves it.
func (r *Registry) Trace() []Stage {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	var stages []Stage
	r.chain.Trace(func(step string, sofar api.Inventory, err error) { stages = append(stages, Stage{step, sofar, err}) })
	return stages
}

// SetProblem puts a problem from outside the registry into its reports. A nil
// error takes it out again.
func (r *Registry) SetProblem(source string, err error) {
	r.monitor.Update(func() {
		delete(r.builder.problems, source)
		if err != nil {
			r.builder.problems[source] = err.Error()
		}
	})
}

// Snapshot returns a full report with no epoch, which the caller must not
// modify, and a channel that is closed when it is out of date.
func (r *Registry) Snapshot() (api.Report, <-chan struct{}) {
	p := r.published.Load()
	return p.report, p.changed
}

// Figures returns what the plug-ins measured at their latest runs, by device id. A
// plug-in that is failing gives none.
func (r *Registry) Figures() map[string]api.Figures {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	all := r.chain.Figures()
	listed := map[string]api.Figures{}
	for _, d := range r.report.Devices {
		if figures := all[d.ID]; len(figures) > 0 {
			listed[d.ID] = figures
		}
	}
	return listed
}

// reconcile follows every change, under the lock. It builds a snapshot, lets each part
// act on it, and publishes the report that Snapshot returns. Its result is when
// time alone will change that.
func (r *Registry) reconcile() time.Time {
	r.chain.StopRetired(r.claims.HoldsFrom)
	inventory := r.takeInventory()
	s := r.builder.snapshotOf(inventory, nil)
	// While claims may be hidden, nobody can tell that a reclaim's victims have left.
	if r.ledger.Fault() == "" && r.reservations.StartHolds(s.reservations) {
		s = r.builder.snapshotOf(inventory, nil)
	}
	r.claims.Notify(s.claims, s.reservations.Evictions)

	report := s.report()
	r.upkeep.NoteUse(report.Devices)
	if s.isPatched || differ(r.report, report) || !r.report.Full {
		close(r.published.Swap(&publication{report, make(chan struct{})}).changed)
	}
	r.report, r.builder.last = report, s
	// An expiry that has just passed counts too.
	return monitor.Earliest(time.Time{}, inventory.Expires, s.reservations.Expires, r.upkeep.Expires())
}

// takeInventory lets the parts act on the cards, if those may have changed.
func (r *Registry) takeInventory() *discovery.Inventory {
	inventory := r.chain.Inventory()
	if last := r.builder.last.hardware; last != nil && last.inventory == inventory {
		return inventory
	}
	if renamed := r.namer.AssignKeepers(inventory.Cards); renamed {
		r.monitor.Widen(monitor.Cards)
		inventory = r.chain.Inventory()
	}
	r.namer.Remember(inventory.Cards)
	r.chain.Advance(inventory)
	r.upkeep.NotePresence(inventory.Cards, !r.ledger.IsObserver())
	return inventory
}

// differ is quick for reports that share their devices.
func differ(a, b api.Report) bool {
	if len(a.Devices) != len(b.Devices) {
		return true
	}
	if isSameList(a.Devices, b.Devices) {
		a.Devices, b.Devices = nil, nil
	}
	_, differs := a.Diff(b)
	return differs
}

// checkPeers reads the ledger, tries again what has failed, and starts reaping the
// dead. It returns a channel for each attempt at that, which is closed at its end.
func (r *Registry) checkPeers() (attempts []<-chan struct{}) {
	r.state.Hint()
	var removed bool
	r.monitor.UpdateOnly(monitor.Claims, func() {
		if time.Since(r.derivedAll) >= deriveAllEvery {
			r.derivedAll = time.Now()
			r.monitor.Widen(monitor.Anything)
		}
		twins := r.ledger.View().Twins
		r.ledger.Refresh()
		removed = errors.Is(r.ledger.View().Err, ledger.ErrRemoved)
		r.chain.RescanForTwins(!maps.Equal(twins, r.ledger.View().Twins))
		_ = r.ledger.Flush() // reports show a failure
		attempts = r.reaper.Start()
	})
	if removed {
		_ = r.ledger.Transact(r.monitor.Context, func() error { return nil }) // it rejoins, or the next check does
	}
	return attempts
}

func (r *Registry) needsPolling() bool {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.ledger.NeedsPolling() || r.chain.HasUnrecordedTwins()
}
