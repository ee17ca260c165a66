package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/board"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

const (
	notYet = "Slurm has yet to be asked"

	// shortestGap bounds the load on the controller, however often a poll is asked for.
	shortestGap = 50 * time.Millisecond
	longestGap  = 30 * time.Second
	// An epilog's job is still completing. So for a while after a refresh, such a
	// job is looked at more often.
	eagerGap, eagerFor = 200 * time.Millisecond, 5 * time.Second
	// glance is the longest between two looks at the board.
	glance = 500 * time.Millisecond
	// unitsRetry is the pause after slurmd -G has failed.
	unitsRetry = 30 * time.Second
)

// posting is the host's latest poll.
type posting struct {
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	Next  time.Time `json:"next"`
	// After a Failure, Snapshot is the last good one.
	Failure  string        `json:"failure,omitzero"`
	Failures int           `json:"failures,omitzero"`
	Snapshot load.Snapshot `json:"snapshot"`
}

// unitList is the host's latest answer from slurmd -G.
type unitList struct {
	// For is the run of slurmd that it describes.
	For     string     `json:"for"`
	At      time.Time  `json:"at"`
	Units   []ask.Unit `json:"units"`
	Failure string     `json:"failure,omitzero"`
}

// keepPolling polls whenever that is due and no other site is doing so.
func (s *Site) keepPolling() {
	folder := pathwatch.NewFolder(s.board.Dir, nil)
	defer folder.Close()
	folder.Watch()
	name, p, units := "poll-"+s.scope, posting{Failure: notYet}, unitList{}
	found := make(chan unitList, 1)
	for finding := false; s.ctx.Err() == nil; {
		if p = s.latest(name, p); time.Until(s.due(p)) <= 0 {
			// If the folder is broken, each site polls for itself.
			if unlock, err := s.board.TryLock(name); !errors.Is(err, flock.ErrLocked) {
				if p = s.latest(name, p); time.Until(s.due(p)) <= 0 {
					if p = s.poll(p); s.ctx.Err() == nil {
						_ = board.Write(s.board, name, p, false)
					}
				}
				if err == nil {
					unlock()
				}
			}
		}
		if posted, err := board.Read[unitList](s.board, "units-"+s.scope); err == nil && posted.At.After(units.At) {
			units = posted
		}
		if run := runOf(p.Snapshot.Node); run != "" && !finding && (units.For != run || units.Failure != "" && time.Since(units.At).Abs() > unitsRetry) {
			finding = true
			s.workers.Go(func() { found <- s.findUnits(run) })
		}
		s.publish(p, units)

		select {
		case <-s.ctx.Done():
		case <-s.wake:
		case <-folder.Changed():
		case <-time.After(min(max(time.Until(s.due(p)), shortestGap), glance)):
		case list := <-found:
			if finding = false; list.For != "" {
				units = list
			}
		}
	}
}

// latest ignores a posting from the future, as after the clock was set back. It
// puts any other's times on the monotonic clock, which cannot be.
func (s *Site) latest(name string, own posting) posting {
	if posted, err := board.Read[posting](s.board, name); err == nil && posted.Began.After(own.Began) && posted.Began.Before(time.Now()) {
		now := time.Now()
		for _, t := range []*time.Time{&posted.Began, &posted.Ended, &posted.Next} {
			*t = now.Add(t.Sub(now))
		}
		return posted
	}
	return own
}

func (s *Site) due(p posting) time.Time {
	s.mu.Lock()
	asked := s.asked
	s.mu.Unlock()
	now := time.Now()
	if other := s.board.RefreshAsked(); other.Before(now) && now.Sub(other) < now.Sub(asked) {
		asked = now.Add(other.Sub(now))
	}
	switch {
	case p.Ended.Round(0).After(now): // the clock was set back, so other sites ignore it
		return time.Time{}
	case asked.After(p.Began):
		return p.Ended.Add(shortestGap)
	case p.Failure == "" && p.Snapshot.Node.Completing() && time.Since(asked) < eagerFor && s.opts.Interval > eagerGap:
		return p.Ended.Add(eagerGap)
	default:
		return p.Next
	}
}

func (s *Site) poll(before posting) posting {
	p := posting{Began: time.Now()}
	var err error
	gap := s.opts.Interval
	if p.Snapshot, err = load.Poll(s.ctx, s.slurm, s.opts.scopeOfPoll(), before.Snapshot); err != nil {
		p.Snapshot, p.Failure, p.Failures = before.Snapshot, err.Error(), before.Failures+1
		gap = max(gap, min(gap<<min(p.Failures-1, 4), longestGap))
	}
	// The jitter only shortens, so that a change is seen within one interval.
	p.Ended = time.Now()
	p.Next = p.Ended.Add(gap - rand.N(gap/5+1))
	return p
}

func (c Config) scopeOfPoll() load.Scope {
	return load.Scope{Node: c.Node, Partitions: c.Partitions, Fenced: c.Node != "" && c.Policy != Watch, FencePartition: c.Placeholder.Partition}
}

// runOf is "" for a node that has no GRES, or that is not known yet.
func runOf(n ask.Node) string {
	if len(n.GRES) == 0 {
		return ""
	}
	return fmt.Sprint(n.Started, n.GRES)
}

// findUnits returns a zero list if another site is at it.
func (s *Site) findUnits(run string) unitList {
	name := "units-" + s.scope
	unlock, err := s.board.TryLock(name)
	if errors.Is(err, flock.ErrLocked) {
		sleep(s.ctx, glance)
		return unitList{}
	} else if err == nil {
		defer unlock()
	}
	list := unitList{For: run}
	if list.Units, err = s.slurm.Units(s.ctx, s.opts.Node); err != nil {
		list.Failure = err.Error()
	}
	if list.At = time.Now().Round(0); s.ctx.Err() == nil {
		_ = board.Write(s.board, name, list, false) // each site then asks for itself
	}
	return list
}

// publish tells the registry first, so that whoever waits for the state finds it there.
func (s *Site) publish(p posting, units unitList) {
	in := load.Input{
		Scope: s.opts.scopeOfPoll(), Snapshot: p.Snapshot, Failure: p.Failure,
		Rules: load.Rules{Yield: s.opts.Policy == Yield, HoldBack: s.opts.Policy == HoldBack, MaxPending: s.opts.MaxPending},
	}
	in.Lend, in.MaxWait = s.opts.Lend, s.opts.MaxWait
	if p.Failure == "" && time.Since(p.Next) > 2*s.opts.Timeout {
		in.Failure = "the executor that is polling Slurm has not finished"
	}
	switch run := runOf(p.Snapshot.Node); {
	case s.opts.Node != "" && p.Snapshot.Node.Name == "":
		in.NoUnits = in.Failure
	case run != "" && units.For != run:
		in.NoUnits = notYet
	case run != "":
		in.Units, in.NoUnits = units.Units, units.Failure
	}
	before, _ := s.current()
	if before.View != nil && before.began.Equal(p.Began) && reflect.DeepEqual(before.Input, in) {
		return
	}

	now := state{load.NewView(in), p.Began}
	var problem error
	if text := now.Problem(); text != "" && text != notYet {
		if problem = errors.New(text); before.View == nil || text != before.Problem() {
			s.opts.Log.Warn("there is a problem with Slurm", "problem", text)
		}
	}
	if registry := s.opts.Registry; registry != nil {
		registry.SetSlurm(now.Load, now.Verdict, now.Needed)
		registry.SetProblem("slurm", problem)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = now
	close(s.changed)
	s.changed = make(chan struct{})
}

// askRefresh has a poll begin soon, and returns when that was asked for.
func (s *Site) askRefresh() time.Time {
	asked := time.Now()
	s.mu.Lock()
	s.asked = asked
	s.mu.Unlock()
	poke(s.wake)
	return asked
}

// refresh returns the state of a poll that began after the call, or an error.
func (s *Site) refresh(ctx context.Context) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*s.opts.Timeout)
	defer cancel()
	asked := s.askRefresh()
	fresh := func(now state) bool { return !now.began.Before(asked) && now.NoUnits != notYet }
	now := s.await(ctx, fresh)
	if !fresh(now) || now.Failure != "" {
		return now, busy("%s", cmp.Or(now.Failure, "it has not answered yet"))
	}
	return now, nil
}

// Poll returns once the registry has been told of a poll that began after the call.
func (s *Site) Poll(ctx context.Context) error {
	_, err := s.refresh(ctx)
	return err
}

// Refresh has the sites on this host poll at once, and returns when they have or
// ctx ends. It returns at once if none is running.
func Refresh(ctx context.Context, runDir string) {
	b, asked := boardIn(runDir), time.Now()
	if b.AskRefresh(asked) != nil {
		return
	}
	for _, name := range b.Names("poll-") {
		for ; ctx.Err() == nil; sleep(ctx, shortestGap/5) {
			if p, err := board.Read[posting](b, name); err != nil || !p.Began.Before(asked) || time.Since(p.Next) > time.Second {
				break
			}
		}
	}
}
