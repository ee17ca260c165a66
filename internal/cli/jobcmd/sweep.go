package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
)

// pointsAtOnce is how many points of an array are followed. The output of the others comes later.
const pointsAtOnce = 16

// sweep is "hotbay run --array" without --detach.
type sweep struct {
	labelled
	stop *signals
	// incomplete is true if the output or the files of a point could not be got.
	incomplete atomic.Bool
}

// attend stays with an array, and exits with its status. A signal kills the array.
func (s *sweep) attend(ctx context.Context, array jobs.Job) error {
	s.mu = new(sync.Mutex)
	toArray := link{s.cmd, s.client, array.ID}
	kill := sync.OnceFunc(func() { toArray.kill(ctx, s.stop.signal() == syscall.SIGINT) })
	staying, leave := context.WithCancel(ctx)
	defer leave()
	go toArray.keepAlive(staying, array)
	go func() {
		<-s.stop.asked
		kill()
	}()
	ended, err := runUntilAborted(s.stop, fmt.Sprintf("array %d may still be running", array.ID), func() (jobs.Job, error) { return s.followAll(staying, array) })
	if errors.As(err, new(writeError)) {
		kill()
	}
	if err == nil && s.quiet {
		err = cmdutil.PrintJSON(s.cmd, ended)
	}
	switch {
	case err != nil:
		return err
	case ended.State == jobs.Finished && s.incomplete.Load():
		return fmt.Errorf("array %d has finished, but not all its output or files could be got", array.ID)
	default:
		return statusOf(ended, s.stop.signal())
	}
}

// followAll follows each point once it has started, and returns the array at its end.
func (s *sweep) followAll(ctx context.Context, array jobs.Job) (jobs.Job, error) {
	points, ctx := errgroup.WithContext(ctx)
	points.SetLimit(1 + pointsAtOnce)
	f := follower{cmd: s.cmd, client: s.client, job: array}
	query := jobs.Query{Filter: jobs.Filter{Array: array.ID}, Ended: jobs.AllEnded}
	followNew := func() error {
		for point, err := range s.client.All(ctx, query) {
			if err != nil {
				return err
			}
			query.From = point.ID + 1
			points.Go(func() error { return s.followPoint(ctx, point) })
		}
		return nil
	}
	points.Go(func() error {
		for {
			err := followNew()
			if isRefusal(err) || err == nil && f.job.State.Ended() {
				return err
			}
			wait := longPoll
			if f.job.State == jobs.Waiting {
				f.narrate()
			}
			if err != nil || f.job.State == jobs.Waiting && f.pending != f.said {
				wait = cmdutil.PollInterval
			}
			if err := f.refresh(ctx, wait); err != nil {
				return err
			}
		}
	})
	err := points.Wait()
	return f.job, err
}

// followPoint fails only if nothing can be printed any more.
func (s *sweep) followPoint(ctx context.Context, point jobs.Job) error {
	label := strconv.Itoa(point.Point.Index)
	point, err := s.follow(ctx, label, point)
	if errors.As(err, new(writeError)) || ctx.Err() != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.incomplete.Store(true)
		cmdutil.Remark(s.cmd, fmt.Sprintf("index %s: %v", label, err))
	} else if point.State != jobs.Finished && s.stop.signal() == 0 {
		cmdutil.Remark(s.cmd, fmt.Sprintf("index %s: %s", label, endNote(point)))
	}
	return nil
}
