package devicemgr

import (
	"context"
	"errors"
	"maps"
	"reflect"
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
	// Ref says where this process's tasks run. If the process dies, another
	// registry passes it to its own Reap.
	Ref string
	// Reap ends the tasks of a dead process, and succeeds only if none is left.
	Reap func(ctx context.Context, ref string) error
}

// Registry is one process's view of the host's devices. It is safe for
// concurrent use.
type Registry struct {
	ledger *ledger.Ledger
	// reap is nil for an observer.
	reap func(context.Context, string) error

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	// mu is never held while a source or a holder is called. Whoever also needs
	// the ledger's lock takes that first.
	mu      sync.Mutex
	classes map[string]*feed
	// retired are no longer configured, but still watch a claimed device.
	retired []*feed
	claims  []*Claim
	host    ledger.View
	reaping map[string]reaping
	// unsaved is why the ledger lags behind claims, which errs on the safe side.
	unsaved  error
	problems map[string]string
	report   api.Report
	changed  chan struct{}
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
	return start(book, opts.Reap), nil
}

// Observe returns a registry that cannot claim, writes nothing and needs no
// privileges.
func Observe(runDir string) *Registry { return start(ledger.Observe(runDir), nil) }

func start(book *ledger.Ledger, reap func(context.Context, string) error) *Registry {
	r := &Registry{
		ledger:   book,
		reap:     reap,
		reaping:  map[string]reaping{},
		problems: map[string]string{},
		changed:  make(chan struct{}),
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	await(r.ctx, time.Second, r.checkPeers())
	r.workers.Go(func() { r.ledger.Watch(r.ctx, r.hasBusyPeers, func() { r.checkPeers() }) })
	return r
}

// Close stops the registry. Claims that were not released stay in the ledger,
// for another registry to reap.
func (r *Registry) Close() error {
	r.stop()
	r.workers.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ledger.Close(len(r.claims) == 0)
}

// SetClasses replaces the classes, once each new source has been scanned or
// has gone stale. A source that is deeply equal to the running one is left
// alone. No task loses its device because its class was changed or dropped.
// Calls must not overlap.
func (r *Registry) SetClasses(ctx context.Context, sources map[string]Source) {
	r.mu.Lock()
	old := r.classes
	r.mu.Unlock()

	classes := map[string]*feed{}
	var firstScans []<-chan struct{}
	for class, source := range sources {
		if f := old[class]; f != nil && reflect.DeepEqual(f.source, source) {
			classes[class] = f
			continue
		}
		f := newFeed(class, source)
		classes[class] = f
		firstScans = append(firstScans, f.nextScan())
		r.run(f)
	}
	await(ctx, staleAfter, firstScans)

	r.update(func() {
		for class, f := range old {
			if classes[class] != f {
				r.retired = append(r.retired, f)
			}
		}
		r.classes = classes
	})
}

func (r *Registry) run(f *feed) {
	ctx, stop := context.WithCancel(r.ctx)
	f.stop, f.scanErr = stop, errors.New("the first scan has not finished")
	r.workers.Go(func() {
		f.watch(ctx, func(err error) { r.update(func() { f.watchErr = err }) })
	})
	r.workers.Go(func() {
		f.scan(ctx, func(inventory Inventory, err error) {
			if err == nil {
				r.recordTwins(ctx, f, inventory.Devices)
			}
			r.update(func() {
				if f.scanErr = err; err == nil {
					f.inventory = inventory
				}
			})
		})
	})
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
	s := r.survey()
	for _, c := range r.claims {
		if c.outdated(s) {
			poke(c.changed)
		}
	}
	report := s.report()
	if _, differs := r.report.Diff(report); differs || !r.report.Full {
		r.report = report
		close(r.changed)
		r.changed = make(chan struct{})
	}
}

// survey gathers what decisions are made from. The caller holds the lock.
func (r *Registry) survey() *survey {
	s := newSurvey(r.host.Twins)
	for _, c := range r.claims {
		s.addClaim(c.record(), c, "")
	}
	r.surveyPeers(s)
	for _, class := range slices.Sorted(maps.Keys(r.classes)) {
		s.addFeed(r.classes[class])
	}
	for _, f := range r.retired {
		s.addRetired(f)
	}
	if r.unsaved != nil {
		s.addProblem("ledger", r.unsaved.Error())
	}
	for source, message := range r.problems {
		s.addProblem(source, message)
	}
	return s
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
// lock, and change sees every other registry's claims as they are now. If this
// registry's own have been removed from the ledger, it puts them back first.
func (r *Registry) transact(ctx context.Context, change func() error) error {
	unlock, err := r.ledger.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	r.update(func() {
		if r.host = r.ledger.Read(); errors.Is(r.host.Err, ledger.ErrRemoved) && r.ledger.Enrol() == nil {
			_ = r.save() // reported, and tried again
			r.host = r.ledger.Read()
		}
		err = change()
	})
	return err
}
