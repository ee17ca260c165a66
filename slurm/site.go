package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// The errors of [Site.Hold] and [Site.Submit]. Any other is the host's fault.
var (
	// ErrBusy means that a later try could succeed.
	ErrBusy = errors.New("Slurm cannot take the task now") //nolint:staticcheck // a name
	// ErrRefused means that the task cannot work as it is written.
	ErrRefused = errors.New("Slurm cannot take the task") //nolint:staticcheck // a name
	// ErrNoJob means that a task which may only adopt a job has found none.
	ErrNoJob = errors.New("this host has no Slurm job with that key to adopt: it has ended, or has waited for longer than slurm.adopt_within")
)

var errReadOnly = errors.New("slurm: a site with no Reap only looks")

// Site is one process's connection to Slurm. It is safe for concurrent use.
type Site struct {
	config Config
	poller *poller
	// These are nil in a read-only Site.
	journal   *journal
	sweeper   *sweeper
	allocator *allocator
	submitter *submitter
	requests  requestLock

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open starts polling. Until the first answer, the registry is told that Slurm's
// state is unknown.
func Open(opts Options) (*Site, error) {
	var err error
	if opts.Config, err = opts.withDefaults(); err != nil {
		return nil, err
	}
	s, err := newSite(opts, slurmcli.New(opts.Path, opts.Conf, opts.Timeout))
	if err != nil {
		return nil, fmt.Errorf("slurm: %w", err)
	}
	s.workers.Go(s.poller.run)
	return s, nil
}

// newSite starts all but the poller.
func newSite(opts Options, client slurmcli.Client) (_ *Site, err error) {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s := &Site{config: opts.Config}
	cache := newPollCache(opts)
	if opts.Reap != nil {
		if err := os.MkdirAll(cache.dir.Path, 0o755); err != nil {
			return nil, err
		}
		if s.journal, err = openJournal(opts.StateDir, opts.Ref); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.poller = newPoller(ctx, opts, client, cache)
	if opts.Reap == nil {
		return s, nil
	}

	s.requests = make(requestLock, 1)
	s.sweeper = &sweeper{client: client, poller: s.poller, journal: s.journal, orphans: newOrphans(client, opts.Config), registry: opts.Registry, reap: opts.Reap, timeout: opts.Timeout}
	s.submitter = &submitter{config: opts.Config, client: client, poller: s.poller, journal: s.journal, sweeper: s.sweeper, requests: s.requests, opened: time.Now()}
	jobs := &placeholderJobs{ctx: ctx, config: opts.Config, client: client, poller: s.poller, journal: s.journal, registry: opts.Registry, log: opts.Log}
	s.allocator = &allocator{config: opts.Config, poller: s.poller, journal: s.journal, jobs: jobs}
	s.workers.Go(func() { s.sweeper.run(ctx) })
	s.workers.Go(func() { s.allocator.holds.monitor(ctx, client, s.poller) })
	return s, nil
}

// Close stops the site. Whatever it could not cancel is left for the next.
func (s *Site) Close() {
	s.stop()
	s.workers.Wait()
	if s.journal != nil {
		s.journal.close()
	}
}

// Settle returns when Slurm has answered or failed, or ctx ends.
func (s *Site) Settle(ctx context.Context) { s.poller.await(ctx, state.settled) }

// Poll returns once the registry has been told of a poll that began after the call.
func (s *Site) Poll(ctx context.Context) error {
	_, err := s.poller.refresh(ctx)
	return err
}

// Hold has Slurm set aside what a task needs, and then claims the very devices
// that Slurm gave. It returns a nil hold, whose methods do nothing, if the host
// is not a compute node. With an error, nothing has been claimed. s may be nil.
func (s *Site) Hold(ctx context.Context, need Need) (*Hold, error) {
	if s == nil || s.config.Node == "" {
		return nil, need.Claim(nil)
	}
	if err := s.requests.lock(ctx); err != nil {
		return nil, err
	}
	defer s.requests.unlock()
	return s.allocator.allocate(ctx, need)
}

// Lends reports whether best-effort tasks run here with no placeholder. s may be nil.
func (s *Site) Lends() bool { return s != nil && s.config.Lend }

// Borrow calls claim between two polls. The first tells the registry what Slurm is
// not using. The second tells it of any job whose Prolog came too early to see the claim.
// It fails with [ErrRefused] unless the site lends.
func (s *Site) Borrow(ctx context.Context, claim func() error) error {
	if !s.Lends() {
		return refused("this host does not lend")
	}
	now, err := s.poller.refresh(ctx)
	if err != nil {
		return err
	} else if why := now.Load.Node.Loan.Closed; why != "" {
		return busy("%s", why)
	} else if err := claim(); err != nil {
		return err
	}
	_ = s.Poll(ctx) // the claim stands, and the next poll will do
	return nil
}

// Submit submits the job once. The caller must close the batch.
//
// The job is submitted with sbatch --hold, and is released only when it is in the
// journal. So a job whose answer was lost never runs.
//
// If a dead process has left a job with the same key, Submit adopts that one instead.
func (s *Site) Submit(ctx context.Context, job Job) (*Batch, error) {
	if s == nil || !job.AdoptOnly && !slices.Contains(s.config.Partitions, job.Partition) {
		return nil, refused("this host does not submit to a partition %s", job.Partition)
	} else if s.submitter == nil {
		return nil, errReadOnly
	}
	return s.submitter.submit(ctx, job)
}

// Sweep cancels the jobs that dead processes have left, and returns when Slurm has
// confirmed that. It waits for their devices to be released until ctx ends. An
// open site does all this by itself, after each poll. Jobs that wait for adoption stay.
func (s *Site) Sweep(ctx context.Context) error {
	if err := s.requests.lock(ctx); err != nil {
		return err
	}
	defer s.requests.unlock()
	return s.sweeper.drain(ctx)
}

// SweepAll is Sweep, which also cancels the jobs that wait for adoption.
func (s *Site) SweepAll(ctx context.Context) error {
	if s.sweeper == nil {
		return errReadOnly
	}
	s.sweeper.orphans.expireAll.Store(true)
	defer s.sweeper.orphans.expireAll.Store(false)
	return s.Sweep(ctx)
}

// GRES is one of the whole devices that Slurm has on this node.
type GRES struct {
	Name string
	// Index is what Slurm calls it, whatever number its file has.
	Index int
	Files []string
	// Devices are the ids of those that have one of its files.
	Devices []string
}

// MatchGRES says which of the devices are Slurm's, as of the latest poll.
func (s *Site) MatchGRES(devices []api.Device) (list []GRES) {
	units := s.poller.current().Units
	ids := map[load.Slot][]string{}
	for _, d := range devices {
		whole, _ := units.Of(d)
		for _, unit := range whole {
			ids[load.SlotOf(unit)] = append(ids[load.SlotOf(unit)], d.ID)
		}
	}
	for _, unit := range units.All {
		if !slurmcli.IsFraction(unit.Name) {
			list = append(list, GRES{Name: unit.Name, Index: unit.Index, Files: slices.Clone(unit.Files), Devices: ids[load.SlotOf(unit)]})
		}
	}
	return list
}

// Fences reports whether a task may have this device only behind a placeholder.
// s may be nil.
func (s *Site) Fences(d api.Device) bool {
	return s != nil && s.config.Policy != Watch && load.Locate(s.poller.current().Units.All).Has(d)
}

// Picks reports whether it is Slurm that decides if a task gets this device or
// another like it, so that it cannot be asked for by id. s may be nil.
func (s *Site) Picks(d api.Device) bool {
	return s != nil && s.config.Policy != Watch && s.poller.current().Units.Interchangeable(d)
}

// requestLock is taken throughout a request to Slurm, so that each sees the
// result of the last. A read-only Site has none, and so makes no request.
type requestLock chan struct{}

func (l requestLock) lock(ctx context.Context) error {
	if l == nil {
		return errReadOnly
	}
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l requestLock) unlock() { <-l }

func busy(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBusy, fmt.Sprintf(format, args...))
}

func refused(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}
