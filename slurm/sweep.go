package slurm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/board"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// keepPage is how long a dead site's page is kept after its last job. A hung
// controller may still act on a request for as long as MUNGE takes it to be
// fresh, which is five minutes, and one that crashes may bring a job back.
const keepPage = 10 * time.Minute

func (s *Site) keepSweeping() {
	for {
		now, changed := s.current()
		if now.Failure == "" {
			if _, err := s.sweep(s.ctx, now); s.opts.Registry != nil && s.ctx.Err() == nil {
				s.opts.Registry.SetProblem("slurm leftovers", err)
			}
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return
		}
	}
}

// Sweep cancels the jobs that dead sites have left, and returns when Slurm
// has confirmed that. An open site does so by itself, after each poll.
func (s *Site) Sweep(ctx context.Context) error {
	done, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	for {
		now, err := s.refresh(ctx)
		if err != nil {
			return err
		} else if left, err := s.sweep(ctx, now); left == 0 || err != nil {
			return err
		}
		sleep(ctx, eagerGap)
	}
}

// jobsOf returns those in the poll that have a site's id in their name, and are
// not ending already.
func jobsOf(now state, site string) (jobs []ask.Job) {
	for _, job := range now.Snapshot.Named {
		named := strings.HasPrefix(job.Name, load.PlaceholderPrefix+site+"-") || strings.HasPrefix(job.Name, load.BatchPrefix+site+"-")
		if named && job.State != ask.Completing {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// sweep returns how many jobs of dead sites the poll shows as yet to be cancelled.
func (s *Site) sweep(ctx context.Context, now state) (left int, err error) {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	intents := s.book.intents()
	for _, job := range jobsOf(now, s.book.id) {
		if _, wanted := intents[job.Name]; !wanted {
			err = errors.Join(err, s.cancel(ctx, job.Name))
		}
	}
	for _, site := range s.book.board.Names("") {
		if unlock, alive := s.book.board.TryLock(site); alive == nil {
			jobs := jobsOf(now, site)
			left, err = left+len(jobs), errors.Join(err, s.succeed(ctx, site, jobs))
			unlock()
		}
	}
	return left, err
}

// succeed takes the steps that a dead site would have: a placeholder ends only
// after its task has.
func (s *Site) succeed(ctx context.Context, site string, jobs []ask.Job) error {
	p, err := board.Read[page](s.book.board, site)
	if len(jobs) == 0 {
		if err == nil && time.Since(p.Changed) > keepPage {
			s.book.board.Remove(site)
		}
		return nil
	}
	if err == nil {
		reaping, cancel := context.WithTimeout(ctx, s.opts.Timeout)
		defer cancel()
		err = s.opts.Reap(reaping, p.Ref)
	}
	if err != nil {
		return fmt.Errorf("cannot clear up after a dead executor: %w; once its tasks are gone, scancel job %d", err, jobs[0].ID)
	}
	for _, job := range jobs {
		err = errors.Join(err, s.cancel(ctx, job.Name))
	}
	p.Changed = time.Now()
	return errors.Join(err, board.Write(s.book.board, site, p, true))
}

// cancel goes by name, since a controller that has lost its state uses ids again.
func (s *Site) cancel(ctx context.Context, name string) error {
	_, _, err := s.slurm(ctx, ask.Command{Args: []string{"scancel", "--quiet", "--name=" + name}})
	return err
}
