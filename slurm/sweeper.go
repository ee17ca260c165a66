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
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

const (
	// journalRetention is how long a dead process's journal is kept after its last job.
	// A hung controller may still act on a request for as long as MUNGE takes it to
	// be fresh, which is five minutes, and one that crashes may bring a job back.
	journalRetention = 10 * time.Minute
	// sweepRetry is the pause after a sweep that could not finish.
	sweepRetry = time.Second
	// contendedRetry is the pause after a sweep that met another. All processes sweep
	// after the same poll, and this puts them out of step.
	contendedRetry = sweepRetry / 4
)

var (
	errContended  = errors.New("another process is clearing up after a dead executor")
	errUnreleased = errors.New("its devices have yet to be released")
)

// sweeper cancels the jobs that are no longer wanted: this process's, and those of dead ones.
type sweeper struct {
	client   slurmcli.Client
	poller   *poller
	journal  *journal
	orphans  *orphans
	registry Registry
	reap     func(ctx context.Context, ref string) error
	timeout  time.Duration
	// mu allows one sweep at a time.
	mu sync.Mutex
}

// run sweeps after each good poll, until ctx ends.
func (s *sweeper) run(ctx context.Context) {
	for {
		now := s.poller.current()
		var retry <-chan time.Time
		if now.Failure == "" {
			_, err := s.sweep(ctx, now)
			contended := errors.Is(err, errContended)
			if s.registry != nil && ctx.Err() == nil && !contended {
				s.registry.SetProblem("slurm leftovers", err)
			}
			// No poll tells when either is over.
			if contended {
				retry = time.After(contendedRetry)
			} else if errors.Is(err, errUnreleased) {
				retry = time.After(sweepRetry)
			}
		}
		select {
		case <-now.outdated:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// drain polls and sweeps until no job of a dead process is left.
func (s *sweeper) drain(ctx context.Context) error {
	var waitingFor error
	for pause := fastPollGap; ; pause = min(2*pause, sweepRetry) {
		var left []string
		now, err := s.poller.refresh(ctx)
		if err == nil {
			left, err = s.sweep(ctx, now)
		}
		for errors.Is(err, errContended) && ctx.Err() == nil {
			waitingFor = err
			wake.Sleep(ctx, contendedRetry)
			if ctx.Err() == nil {
				left, err = s.sweep(ctx, now)
			}
		}
		if ctx.Err() != nil {
			return cmp.Or(waitingFor, context.Cause(ctx))
		} else if len(left) == 0 || err != nil && !errors.Is(err, errUnreleased) {
			return err
		}
		waitingFor = err
		wake.Sleep(ctx, pause)
	}
}

// sweep goes through every journal once. It returns the names of the dead
// processes' jobs that Slurm has not shown to be ending.
func (s *sweeper) sweep(ctx context.Context, now state) (left []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	jobs, ended := s.leftovers(ctx, now, s.journal.id, s.journal.read())
	for _, name := range ended {
		s.journal.forget(name)
	}
	for _, job := range jobs {
		err = errors.Join(err, s.cancel(ctx, job))
	}
	dir := s.journal.dir
	for _, id := range dir.Names("") {
		if id == s.journal.id {
			continue // its lock would be free if the lock's file had been removed
		}
		if unlock, lockErr := dir.TryLock(id); lockErr == nil {
			names, sweepErr := s.sweepDead(ctx, now, id)
			unlock()
			left = append(left, names...)
			err = errors.Join(err, sweepErr)
		} else if errors.Is(lockErr, flock.ErrLocked) && !dir.Owned(id) {
			err = errors.Join(err, errContended)
		}
	}
	return left, err
}

// leftover is a job that is no longer wanted, and is not known to be ending.
type leftover struct {
	journalEntry
	// seen is the job as Slurm shows it, unless findErr is set.
	seen    slurmcli.Job
	findErr error
}

// leftovers finds a journal's jobs that have no intent: by their entries, and by the
// journal's id in their names. It also names the entries whose jobs have ended.
func (s *sweeper) leftovers(ctx context.Context, now state, id string, file journalFile) (jobs []leftover, ended []string) {
	for _, name := range slices.Sorted(maps.Keys(file.Jobs)) {
		if _, wanted := file.Intents[name]; wanted {
			continue
		}
		job, err := file.Jobs[name].find(ctx, s.client, now)
		if err == nil && (job.ID == 0 || job.State.Ended()) {
			ended = append(ended, name)
		} else if job.State != slurmcli.Completing {
			jobs = append(jobs, leftover{file.Jobs[name], job, err})
		}
	}
	for _, job := range now.Snapshot.HotbayJobs {
		named := strings.HasPrefix(job.Name, load.PlaceholderPrefix+id+"-") || strings.HasPrefix(job.Name, load.BatchPrefix+id+"-")
		_, wanted := file.Intents[job.Name]
		_, recorded := file.Jobs[job.Name]
		if named && !wanted && !recorded && job.State != slurmcli.Completing {
			jobs = append(jobs, leftover{journalEntry{identity: identity{Name: job.Name, ID: job.ID}}, job, nil})
		}
	}
	return jobs, ended
}

// sweepDead takes the steps that the dead process of that journal would have: a
// placeholder ends only after its task has, and its devices have been released.
func (s *sweeper) sweepDead(ctx context.Context, now state, id string) (left []string, err error) {
	file, readErr := store.Read[journalFile](s.journal.dir, id)
	spared, tended := s.orphans.tend(ctx, now, file)
	if tended {
		err = s.journal.dir.Write(id, file, true)
	}
	jobs, ended := s.leftovers(ctx, now, id, journalFile{Jobs: file.Jobs, Intents: spared})
	if len(jobs)+len(ended) == 0 {
		// If another process has just removed the file, this one has made its lock anew.
		if errors.Is(readErr, fs.ErrNotExist) || readErr == nil && len(file.Jobs) == 0 && !file.hasSpools() && time.Since(file.Changed) > journalRetention {
			s.journal.dir.Remove(id)
		}
		return nil, err
	}
	reap := sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		return s.reap(ctx, file.Ref)
	})
	changed := len(ended) > 0
	// Batch jobs go first, since they need not wait for the reaping.
	batches := slices.DeleteFunc(slices.Clone(jobs), func(job leftover) bool { return !isBatch(job.Name) })
	placeholders := slices.DeleteFunc(jobs, func(job leftover) bool { return isBatch(job.Name) })
	for _, job := range slices.Concat(batches, placeholders) {
		left = append(left, job.Name)
		obstacle := readErr
		if obstacle == nil && !isBatch(job.Name) {
			obstacle = reap()
		}
		if obstacle != nil {
			err = errors.Join(err, fmt.Errorf("cannot clear up after a dead executor: %w; once its tasks are gone, scancel job %d", obstacle, job.ID))
		} else if cancelErr := s.cancel(ctx, job); cancelErr != nil {
			err = errors.Join(err, cancelErr)
		} else {
			changed = true
		}
	}
	if changed {
		maps.DeleteFunc(file.Jobs, func(name string, _ journalEntry) bool { return slices.Contains(ended, name) })
		file.Changed = time.Now()
		err = errors.Join(err, s.journal.dir.Write(id, file, true))
	}
	return left, err
}

func isBatch(name string) bool { return strings.HasPrefix(name, load.BatchPrefix) }

// cancel cancels a job whose task is gone, if its devices have been released.
func (s *sweeper) cancel(ctx context.Context, job leftover) error {
	if job.findErr != nil {
		return fmt.Errorf("cannot tell whether Slurm job %d has ended: %w", job.ID, job.findErr)
	} else if err := checkReleased(ctx, s.registry, job.Devices); err != nil {
		return fmt.Errorf("Slurm job %d is kept: %w", job.ID, err) //nolint:staticcheck // a name
	} else if job.seen.Name == job.Name {
		return s.client.CancelByName(ctx, job.Name)
	}
	return s.client.Cancel(ctx, job.seen, nil)
}

// checkReleased fails unless Slurm may have the devices back.
func checkReleased(ctx context.Context, registry Registry, devices []string) error {
	if len(devices) == 0 {
		return nil
	} else if registry == nil {
		return errors.New("a site with no Registry cannot tell whether its devices have been released")
	} else if err := registry.Released(ctx, devices); err != nil {
		return fmt.Errorf("%w: %w", errUnreleased, err)
	}
	return nil
}
