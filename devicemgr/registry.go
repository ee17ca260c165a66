package devicemgr

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// Options configure a registry that can claim.
type Options struct {
	// RunDir holds the ledger. All registries on a host must use the same.
	RunDir string
	// StateDir holds the cordons, reservations and reclaims. Without one there are none.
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
	ledger   *ledger.Ledger
	state    *stateFolder
	defaults map[string]api.Amount
	// reap is nil for an observer.
	reap func(context.Context, string) error

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	// mu is never held while a source, a plug-in or a holder is called, nor while the
	// state folder is used. Whoever also needs the ledger's lock takes that first.
	mu    sync.Mutex
	chain []*feed
	// classes has the shares of each class that is configured or has been seen.
	classes map[string]int
	// retired are no longer configured, but still watch a claimed device.
	retired     []*feed
	claims      []*Claim
	host        ledger.View
	pinned      nodeWatch
	stored      stateView
	holds       holdTimes
	keepers     *keepers
	twinRecords twinRecords
	// configured are the config's reservations, and stored has the others.
	configured []api.Reservation
	embargoes  embargoes
	slurm      slurm
	// respectsOffers is the effect of RespectOffers.
	respectsOffers bool
	reaping        map[string]reaping
	// unsaved is why the ledger lags behind claims, which errs on the safe side.
	unsaved error
	// unstored is why the state folder lags behind in what it remembers of ids.
	unstored error
	problems map[string]string
	report   api.Report
	// changed is closed when the report has, and updated after any update.
	changed, updated chan struct{}
	// alarm causes an update at alarmAt.
	alarm   *time.Timer
	alarmAt time.Time
}

// Open joins the host's ledger, and reaps what dead processes have left in it.
func Open(opts Options) (*Registry, error) {
	if opts.Reap == nil {
		return nil, errors.New("devicemgr: Options.Reap is required")
	}
	book, err := ledger.Join(opts.RunDir, opts.Ref)
	if err != nil {
		return nil, err
	}
	return start(book, opts), nil
}

// Observe returns a registry that cannot claim, writes nothing and needs no
// privileges.
func Observe(runDir, stateDir string) *Registry {
	return start(ledger.Observe(runDir), Options{StateDir: stateDir})
}

func start(book *ledger.Ledger, opts Options) *Registry {
	r := &Registry{
		ledger:      book,
		reap:        opts.Reap,
		holds:       holdTimes{},
		defaults:    hostResources(),
		embargoes:   embargoes{},
		keepers:     newKeepers(),
		twinRecords: twinRecords{removed: map[string]bool{}},
		classes:     map[string]int{},
		pinned:      newNodeWatch(),
		updated:     make(chan struct{}),
		reaping:     map[string]reaping{},
		problems:    map[string]string{},
		changed:     make(chan struct{}),
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.alarm = time.AfterFunc(math.MaxInt64, func() { r.update(func() {}) })
	r.state = newStateFolder(opts.StateDir, r.adoptState, func() { r.updateIfOpen(func() {}) })
	r.keepers.loaded = opts.StateDir == ""
	_ = r.state.read(r.ctx) // reports show a stall
	await(r.ctx, time.Second, r.checkPeers())
	r.workers.Go(func() { r.state.follow(r.ctx) })
	r.workers.Go(func() { r.state.writeLater(r.ctx, func(err error) { r.update(func() { r.unstored = err }) }) })
	r.workers.Go(func() { r.keepRecording(r.ctx) })
	r.workers.Go(func() { r.watchNodes(r.ctx, &r.pinned, func() {}) })
	if opts.Poll > 0 {
		r.workers.Go(func() {
			for sleep(r.ctx, opts.Poll) {
				r.checkPeers()
			}
		})
		return r
	}
	r.workers.Go(func() { r.ledger.Watch(r.ctx, r.hasBusyPeers, func() { r.checkPeers() }) })
	r.workers.Go(func() { r.state.watch(r.ctx) })
	return r
}

// Close stops the registry. Claims that were not released stay in the ledger,
// for another registry to reap.
func (r *Registry) Close() error {
	r.stop()
	r.workers.Wait()
	r.state.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.alarm.Stop()
	return r.ledger.Close(len(r.claims) == 0)
}

// Withhold keeps the devices that match from being claimed, for a reason that
// only the caller knows. It replaces an earlier call with that reason. match may be nil.
func (r *Registry) Withhold(reason string, match func(api.Device) bool) {
	r.update(func() {
		if delete(r.embargoes, reason); match != nil {
			r.embargoes[reason] = match
		}
	})
}

// SetSlurm puts Slurm's load into the reports, and withholds the devices that
// the verdict does not call free. jobs is the same without the placeholders, and
// evicts Slurm's borrowers. Both are called under the registry's lock.
func (r *Registry) SetSlurm(load api.SlurmLoad, verdict, jobs api.StateFunc) {
	r.update(func() { r.slurm = slurm{&load, verdict, jobs} })
}

// SetProblem puts a problem from outside the registry into its reports. A nil
// error takes it out again.
func (r *Registry) SetProblem(source string, err error) {
	r.update(func() {
		if delete(r.problems, source); err != nil {
			r.problems[source] = err.Error()
		}
	})
}

// Snapshot returns a full report with no epoch, which the caller must not
// modify, and a channel that is closed when it is out of date.
func (r *Registry) Snapshot() (api.Report, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report, r.changed
}

// Holders says who holds each device id on the host, also of those that are in
// no report because they are unplugged.
func (r *Registry) Holders() map[string][]api.Holder {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, holders := r.survey(), map[string][]api.Holder{}
	for id := range s.byID {
		holders[id] = s.holders(id)
	}
	return holders
}

// update makes a change under the lock, and tells everyone whom it concerns.
func (r *Registry) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()

	r.retired = slices.DeleteFunc(r.retired, func(f *feed) bool {
		needed := slices.ContainsFunc(r.claims, func(c *Claim) bool { return slices.Contains(c.feeds(), f) })
		if !needed {
			f.stop()
		}
		return !needed
	})
	r.pinned.follow(r.pinnedPaths())
	s := r.survey()
	if r.keepers.note(s.all, r.naming(), s.heldAt) {
		s = r.survey()
	}
	r.rememberNames(s)
	if r.startHolds(s) {
		s = r.survey()
	}
	r.evictOwn(s.estate)
	for _, c := range r.claims {
		if c.outdated(s) {
			poke(c.changed)
		}
	}
	for i := range s.all {
		if _, known := r.classes[s.all[i].Class]; !known && !s.all[i].dropped {
			r.classes[s.all[i].Class] = 0
		}
	}
	report := s.report()
	if _, differs := r.report.Diff(report); differs || !r.report.Full {
		r.report = report
		broadcast(&r.changed)
	}
	broadcast(&r.updated)
}

// updateIfOpen is update for a goroutine that a stall may have kept beyond Close.
func (r *Registry) updateIfOpen(change func()) {
	if r.ctx.Err() == nil {
		r.update(change)
	}
}

// adoptState reads the ledger too, which then has every borrower whom a reclaim names.
func (r *Registry) adoptState(view stateView) {
	r.updateIfOpen(func() {
		r.stored = view
		r.holds.forgetAllBut(view.deeds.Reclaims)
		if view.cordons.err == nil {
			r.keepers.load(view.keepers)
		}
		r.readHost()
	})
}

func broadcast(c *chan struct{}) {
	close(*c)
	*c = make(chan struct{})
}

// survey gathers what decisions are made from. The caller holds the lock.
func (r *Registry) survey() *survey {
	s := newSurvey(r.compose(nil), r.stored.cordons, r.embargoes)
	s.stall = r.state.stall()
	if s.slurm = r.slurm; r.respectsOffers {
		s.keeping = keeping{r.host.Kept, r.host.KeptErr}
	}
	if s.keeping.err != nil {
		s.addProblem("ledger", s.keeping.err.Error())
	}
	for _, c := range r.claims {
		s.addClaim(c.record(), c, "")
	}
	r.surveyPeers(s)
	r.surveyNames(s)
	r.surveyEstate(s)
	if r.unsaved != nil {
		s.addProblem("ledger", r.unsaved.Error())
	}
	for source, message := range r.problems {
		s.addProblem(source, message)
	}
	s.listCards()
	return s
}

// readHost reads what other processes write in the run folder. The caller holds the lock.
func (r *Registry) readHost() {
	r.host = r.ledger.Read()
	r.keepers.follow(r.host.Keepers)
}

// save writes this registry's claims to the ledger. The caller holds the lock.
func (r *Registry) save() error {
	records := make([]ledger.Claim, len(r.claims))
	for i, c := range r.claims {
		records[i] = c.record()
	}
	r.unsaved = r.ledger.Write(records)
	return r.unsaved
}

// transact is update for changes that take something: it holds the ledger's
// lock, and change sees every other registry's claims as they are now.
func (r *Registry) transact(ctx context.Context, change func() error) error {
	unlock, err := r.ledger.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.update(func() {
		r.rejoin()
		err = change()
	})
	return err
}

// rejoin reads the ledger, and puts this registry's claims back if they have been
// removed from it. The caller holds both locks.
func (r *Registry) rejoin() {
	r.readHost()
	if errors.Is(r.host.Err, ledger.ErrRemoved) && r.ledger.Enrol() == nil {
		_ = r.save() // reported, and tried again
		r.readHost()
	}
}
