package slurm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/board"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// The errors of [Site.Hold] and [Site.Submit]. Any other is the host's fault.
var (
	// ErrBusy means that a later try could succeed.
	ErrBusy = errors.New("Slurm cannot take the task now") //nolint:staticcheck // a name
	// ErrRefused means that the task cannot work as it is written.
	ErrRefused = errors.New("Slurm cannot take the task") //nolint:staticcheck // a name
)

var errOnlyLooks = errors.New("slurm: a site with no Reap only looks")

// Registry is told what each poll means. A [*devicemgr.Registry] is one.
type Registry interface {
	SetSlurm(load api.SlurmLoad, verdict, jobs api.StateFunc)
	SetProblem(source string, err error)
	// Released fails while any process on the host has a claim on one of the
	// devices, which lasts until its release steps have succeeded.
	Released(ctx context.Context, ids []string) error
}

// Options configure a site.
type Options struct {
	Config
	// Registry may be nil. The site then leaves alone any placeholder with devices.
	Registry Registry
	// All sites on a host must use the same RunDir and StateDir.
	RunDir, StateDir string
	// Ref says where this process's tasks run. If the process dies, another site
	// passes it to its own Reap, which succeeds only if none of them is left.
	// A site with no Reap only looks: it writes nothing and needs no privileges.
	Ref  string
	Reap func(ctx context.Context, ref string) error
	// Log may be nil.
	Log *slog.Logger
}

// Site is one process's dealings with Slurm. It is safe for concurrent use.
type Site struct {
	opts  Options
	slurm ask.Slurm
	board board.Board
	// scope is in the names of documents, since sites may differ in it.
	scope  string
	book   *book
	opened time.Time

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	wake    chan struct{}
	// turn is held throughout a request to Slurm, so that each sees the last.
	turn chan struct{}

	sweeping sync.Mutex

	mu  sync.Mutex
	now state
	// asked is when this site last wanted a poll at once.
	asked time.Time
	// changed is closed and replaced when now has.
	changed      chan struct{}
	placeholders []*placeholder
}

// state is the latest poll, and what it means.
type state struct {
	*load.View
	// began, like every time that it is compared with, is on the monotonic clock.
	began time.Time
}

// Open starts polling. Until the first answer, the registry is told that Slurm's
// state is unknown.
func Open(opts Options) (*Site, error) {
	var err error
	if opts.Config, err = opts.withDefaults(); err != nil {
		return nil, err
	}
	return open(opts, ask.Installed(opts.Path, opts.Conf, opts.Timeout))
}

func open(opts Options, slurm ask.Slurm) (s *Site, err error) {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s = &Site{
		opts: opts, slurm: slurm, board: boardIn(opts.RunDir), opened: time.Now(),
		scope: fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%#v %q", opts.scopeOfPoll(), opts.Conf))),
		wake:  make(chan struct{}, 1), turn: make(chan struct{}, 1), changed: make(chan struct{}),
	}
	if s.board.ReadOnly = opts.Reap == nil; !s.board.ReadOnly {
		if err = os.MkdirAll(s.board.Dir, 0o755); err == nil {
			s.book, err = openBook(opts.StateDir, opts.Ref)
		}
		if err != nil {
			return nil, fmt.Errorf("slurm: %w", err)
		}
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.publish(posting{Failure: notYet}, unitList{})
	s.workers.Go(s.keepPolling)
	if s.book != nil {
		s.workers.Go(s.keepSweeping)
		s.workers.Go(s.keepChecking)
	}
	return s, nil
}

func boardIn(runDir string) board.Board { return board.Board{Dir: filepath.Join(runDir, "slurm")} }

// Close stops the site. Whatever it could not cancel is left for the next.
func (s *Site) Close() {
	s.stop()
	s.workers.Wait()
	if s.book != nil {
		s.book.close()
	}
}

// Settle returns when Slurm has answered or failed, or ctx ends.
func (s *Site) Settle(ctx context.Context) {
	s.await(ctx, func(now state) bool { return now.Failure != notYet && now.NoUnits != notYet })
}

func (s *Site) current() (state, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now, s.changed
}

// await returns the latest state, whether that is ready or not.
func (s *Site) await(ctx context.Context, ready func(state) bool) state {
	for {
		now, changed := s.current()
		if ready(now) {
			return now
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return now
		case <-s.ctx.Done():
			return now
		}
	}
}

// takeTurn waits until no other request is under way.
func (s *Site) takeTurn(ctx context.Context) (done func(), err error) {
	if s.book == nil {
		return nil, errOnlyLooks
	}
	select {
	case s.turn <- struct{}{}:
		return func() { <-s.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func busy(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBusy, fmt.Sprintf(format, args...))
}

func refused(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
