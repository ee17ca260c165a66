package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/board"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// keepPage is how long a dead site's page is kept after its last job. A hung
// controller may still act on a request for as long as MUNGE takes it to be
// fresh, which is five minutes, and one that crashes may bring a job back.
const keepPage = 10 * time.Minute

// sweepRetry is the pause after a sweep that could not finish.
const sweepRetry = time.Second

// rivalRetry is the pause after one that met another. All sites sweep after the same
// poll, and this puts them out of step.
const rivalRetry = sweepRetry / 4

var errRival = errors.New("another process is clearing up after a dead executor")

func (s *Site) keepSweeping() {
	for {
		now, changed := s.current()
		var retry <-chan time.Time
		if now.Failure == "" {
			_, err := s.sweep(s.ctx, now)
			rival := errors.Is(err, errRival)
			if s.opts.Registry != nil && s.ctx.Err() == nil && !rival {
				s.opts.Registry.SetProblem("slurm leftovers", err)
			}
			// No poll tells when either is over.
			if rival {
				retry = time.After(rivalRetry)
			} else if errors.Is(err, errUnreleased) {
				retry = time.After(sweepRetry)
			}
		}
		select {
		case <-changed:
		case <-retry:
		case <-s.ctx.Done():
			return
		}
	}
}

// Sweep cancels the jobs that dead sites have left, and returns when Slurm has
// confirmed that. It waits for their devices to be released until ctx ends. An
// open site does all this by itself, after each poll.
func (s *Site) Sweep(ctx context.Context) error {
	done, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	var awaited error
	for pause := eagerGap; ; pause = min(2*pause, sweepRetry) {
		var left []string
		now, err := s.refresh(ctx)
		if err == nil {
			left, err = s.sweep(ctx, now)
		}
		for errors.Is(err, errRival) && ctx.Err() == nil {
			awaited = err
			if sleep(ctx, rivalRetry); ctx.Err() == nil {
				left, err = s.sweep(ctx, now)
			}
		}
		if ctx.Err() != nil {
			return cmp.Or(awaited, context.Cause(ctx))
		} else if len(left) == 0 || err != nil && !errors.Is(err, errUnreleased) {
			return err
		}
		awaited = err
		sleep(ctx, pause)
	}
}

// sweep returns the names of dead sites' jobs that Slurm has not shown to be ending.
func (s *Site) sweep(ctx context.Context, now state) (left []string, err error) {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	jobs, ended := s.leftovers(ctx, now, s.book.id, s.book.read())
	for _, name := range ended {
		s.book.forget(name)
	}
	for _, job := range jobs {
		err = errors.Join(err, s.clear(ctx, job))
	}
	for _, site := range s.book.board.Names("") {
		if unlock, locked := s.book.board.TryLock(site); locked == nil {
			names, failure := s.succeed(ctx, now, site)
			left, err = append(left, names...), errors.Join(err, failure)
			unlock()
		} else if errors.Is(locked, flock.ErrLocked) && !s.book.board.Owned(site) {
			err = errors.Join(err, errRival)
		}
	}
	return left, err
}

// leftover is a job that is no longer wanted, and is not known to be ending.
type leftover struct {
	entry
	// seen is the job as Slurm shows it, unless that could not be asked.
	seen    ask.Job
	unknown error
}

// leftovers finds a site's jobs, less its intents: by their entries, and by the
// site's id in their names. It also names the entries whose jobs have ended.
func (s *Site) leftovers(ctx context.Context, now state, site string, p page) (jobs []leftover, ended []string) {
	for _, name := range slices.Sorted(maps.Keys(p.Jobs)) {
		if _, wanted := p.Intents[name]; wanted {
			continue
		}
		job, err := s.find(ctx, now, p.Jobs[name].identity)
		if err == nil && (job.ID == 0 || job.State.Ended()) {
			ended = append(ended, name)
		} else if job.State != ask.Completing {
			jobs = append(jobs, leftover{p.Jobs[name], job, err})
		}
	}
	for _, job := range now.Snapshot.Named {
		named := strings.HasPrefix(job.Name, load.PlaceholderPrefix+site+"-") || strings.HasPrefix(job.Name, load.BatchPrefix+site+"-")
		_, wanted := p.Intents[job.Name]
		_, entered := p.Jobs[job.Name]
		if named && !wanted && !entered && job.State != ask.Completing {
			jobs = append(jobs, leftover{entry: entry{identity: identity{Name: job.Name, ID: job.ID}}, seen: job})
		}
	}
	return jobs, ended
}

// succeed takes the steps that a dead site would have: a placeholder ends only
// after its task has, and its devices have been released.
func (s *Site) succeed(ctx context.Context, now state, site string) (left []string, err error) {
	p, unreadable := board.Read[page](s.book.board, site)
	jobs, ended := s.leftovers(ctx, now, site, page{Jobs: p.Jobs})
	if len(jobs)+len(ended) == 0 {
		// If another site has just removed the page, this one has made its lock anew.
		if errors.Is(unreadable, fs.ErrNotExist) || unreadable == nil && len(p.Jobs) == 0 && time.Since(p.Changed) > keepPage {
			s.book.board.Remove(site)
		}
		return nil, nil
	}
	reap := sync.OnceValue(func() error {
		reaping, cancel := context.WithTimeout(ctx, s.opts.Timeout)
		defer cancel()
		return s.opts.Reap(reaping, p.Ref)
	})
	changed := len(ended) > 0
	// Batch jobs go first, since they need not wait for the reaping.
	batches := slices.DeleteFunc(slices.Clone(jobs), func(job leftover) bool { return !isBatch(job.Name) })
	placeholders := slices.DeleteFunc(jobs, func(job leftover) bool { return isBatch(job.Name) })
	for _, job := range slices.Concat(batches, placeholders) {
		left = append(left, job.Name)
		obstacle := unreadable
		if obstacle == nil && !isBatch(job.Name) {
			obstacle = reap()
		}
		if obstacle != nil {
			err = errors.Join(err, fmt.Errorf("cannot clear up after a dead executor: %w; once its tasks are gone, scancel job %d", obstacle, job.ID))
		} else if failure := s.clear(ctx, job); failure != nil {
			err = errors.Join(err, failure)
		} else {
			changed = true
		}
	}
	if changed {
		maps.DeleteFunc(p.Jobs, func(name string, _ entry) bool { return slices.Contains(ended, name) })
		p.Changed = time.Now()
		err = errors.Join(err, board.Write(s.book.board, site, p, true))
	}
	return left, err
}

func isBatch(name string) bool { return strings.HasPrefix(name, load.BatchPrefix) }

// clear cancels a job whose task is gone.
func (s *Site) clear(ctx context.Context, job leftover) error {
	if job.unknown != nil {
		return fmt.Errorf("cannot tell whether Slurm job %d has ended: %w", job.ID, job.unknown)
	} else if err := s.released(ctx, job.Devices); err != nil {
		return fmt.Errorf("Slurm job %d is kept: %w", job.ID, err) //nolint:staticcheck // a name
	} else if job.seen.Name == job.Name {
		return s.cancel(ctx, job.Name)
	}
	_, _, err := s.slurm(ctx, scancel(job.seen))
	return err
}

var errUnreleased = errors.New("its devices have yet to be released")

// released fails unless Slurm may have the devices back.
func (s *Site) released(ctx context.Context, devices []string) error {
	if len(devices) == 0 {
		return nil
	} else if s.opts.Registry == nil {
		return errors.New("a site with no Registry cannot tell whether its devices have been released")
	} else if err := s.opts.Registry.Released(ctx, devices); err != nil {
		return fmt.Errorf("%w: %w", errUnreleased, err)
	}
	return nil
}

// cancel goes by name, since a controller that has lost its state uses ids again.
func (s *Site) cancel(ctx context.Context, name string) error {
	_, _, err := s.slurm(ctx, ask.Command{Args: []string{"scancel", "--quiet", "--name=" + name}})
	return err
}
