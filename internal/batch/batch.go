// Package batch is the scheduler behind "hotbay scheduler": a durable queue of
// jobs, shared fairly, with an HTTP API.
//
// Its state changes in two places, both under one lock: in a round of the
// fleet, and in a request. Either stores the change before anyone learns of it.
// So a launch is on disk before Mesos hears of it, and an update is on disk
// before it is acknowledged. That is why a crash loses no job and repeats none.
package batch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Options are what a scheduler works with. All are required but AllowRoot.
type Options struct {
	StateDir string
	Mesos    *scheduler.Client
	// Framework gets its ID from the state folder.
	Framework framework.Config
	Policy    func() config.Policy
	AllowRoot bool
	Log       *slog.Logger
}

// Scheduler is a queue that has been opened.
type Scheduler struct {
	Options
	store *store
	users directory

	mu sync.Mutex
	// fleet is used only in rounds, but for Wake.
	fleet *framework.Fleet
	state
	// live are the jobs that have not ended, and history the others.
	live    map[jobs.ID]*record
	history history
	// unsaved are the jobs that this round has changed.
	unsaved map[jobs.ID]*record
	elders  map[string]elder
	// passes counts, for each user, the passes over their unmet jobs.
	passes map[string]int
	agents []framework.Agent
	// results reads what lost executors have recorded.
	results *resultReader
	// changed is closed and replaced when any job changes.
	changed  chan struct{}
	revision int64
}

// Open locks the state folder and reads it. The caller must close the scheduler.
func Open(opts Options) (*Scheduler, error) { return openWith(opts, opts.Mesos) }

func openWith(opts Options, files fileReader) (*Scheduler, error) {
	store, saved, err := openStore(opts.StateDir)
	if err != nil {
		return nil, err
	}
	s := &Scheduler{
		Options: opts, store: store, state: saved, live: map[jobs.ID]*record{}, unsaved: map[jobs.ID]*record{},
		history: history{}, results: newResultReader(files, opts.Log),
		passes: map[string]int{}, changed: make(chan struct{}), revision: time.Now().UnixMicro(),
	}
	for _, r := range sorted(s.jobs, byEnd) {
		if r.Revision = s.revision; r.State.Ended() {
			s.history.add(r)
		} else {
			s.live[r.ID] = r
		}
	}
	s.newFleet()
	return s, nil
}

// Close releases the state folder. Jobs run on, and the next scheduler takes them over.
func (s *Scheduler) Close() error {
	s.results.close()
	return s.store.close()
}

func (s *Scheduler) newFleet() {
	s.Framework.ID, s.Framework.Log = s.frameworkID, s.Log
	s.fleet = framework.NewFleet(s.Framework)
	for _, r := range s.live {
		if r.Lost != nil {
			s.results.ask(queryOf(r, s.frameworkID))
		} else if r.State != jobs.Waiting {
			s.fleet.Resume(r.Task(r.Last().Task), mesos.ID{Value: r.Last().AgentID})
		}
	}
}

// run schedules until ctx ends, Mesos turns the framework away, or the state
// cannot be stored. Only the last two are errors.
func (s *Scheduler) run(ctx context.Context) error {
	for {
		err := s.fleet.Run(ctx, s.Mesos, s.round)
		if ctx.Err() != nil {
			return nil
		} else if !errors.Is(err, framework.ErrRemoved) {
			return err
		} else if err := s.startAfresh(); err != nil {
			return err
		}
	}
}

// startAfresh keeps the queue for a new framework, when Mesos has removed the old.
func (s *Scheduler) startAfresh() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Log.Warn("Mesos has removed the framework and killed its tasks; registering as a new one", "framework", s.frameworkID.Value)
	for _, r := range s.live {
		if r.State != jobs.Waiting && r.Lost == nil {
			s.apply(r, mesos.TaskStatus{State: mesos.TaskGone, Message: framework.ErrRemoved.Error()})
		}
	}
	s.frameworkID = mesos.ID{}
	s.newFleet()
	return s.save()
}

func (s *Scheduler) round(updates []mesos.TaskStatus) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, status := range updates {
		s.update(status)
	}
	for _, found := range s.results.take() {
		// A job may have been asked about twice.
		if r := s.live[jobOf(found.task)]; r != nil && r.Lost != nil && r.Last().Task == found.task {
			s.settle(r, found)
		}
	}
	s.pursueKills()
	s.place()
	s.agents = s.fleet.Agents()
	if id := s.fleet.Info().ID; id != s.frameworkID || len(s.unsaved) > 0 {
		s.frameworkID = id
		return s.save()
	}
	return nil
}

// save stores what a round has changed. After an error, memory is ahead of the
// disk, and the scheduler must stop.
func (s *Scheduler) save() error {
	forgotten := s.history.trim()
	for _, r := range forgotten {
		delete(s.jobs, r.ID)
	}
	defer clear(s.unsaved)
	return s.store.write(&s.state, sorted(s.unsaved, byID), forgotten)
}

// touch tells those who wait for a job that it has changed.
func (s *Scheduler) touch(r *record) {
	s.revision++
	r.Revision = s.revision
	close(s.changed)
	s.changed = make(chan struct{})
}
