// Package queue keeps jobs on disk, and runs them on a [framework.Fleet].
//
// Its state changes in two places, both under one lock: in a request (requests.go), and in a
// round of the fleet (this file). Either stores the change before anyone learns of it. So a
// launch is on disk before Mesos hears of it, and an update is on disk before it is acknowledged.
// That is why a crash loses no job and repeats none. queries.go and list.go only read.
//
// No step looks at every job. The table (table.go) files each by what it waits for: a task, its
// turn (waiting.go), a time (timeouts.go) or other jobs (dependency.go, array.go). The placer
// (place.go) decides when a pass over the waiting jobs (pass.go) is worth making, and the
// lifecycle (lifecycle.go) takes a job from state to state.
package queue

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/scheduler/results"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Options are what a queue works with. All are required but Invite.
type Options struct {
	StateDir string
	Mesos    *scheduler.Client
	// Framework gets its ID from the state folder.
	Framework framework.Config
	Policy    func() config.Policy
	Log       *slog.Logger
	// Invite is called in each round, without the lock, for the agents whose executors need
	// a connection to get a job's files. It may be nil.
	Invite func(agent string, url mesos.URL)
}

// Queue is safe for concurrent use.
type Queue struct {
	opts Options

	mu        sync.Mutex
	table     *table
	placer    placer
	lifecycle lifecycle
	// agents are as of the last round.
	agents      []framework.Agent
	invitations invitations
}

// Open locks the state folder and reads it. The caller must close the queue.
func Open(opts Options) (*Queue, error) { return openWith(opts, opts.Mesos) }

func openWith(opts Options, files results.Files) (*Queue, error) {
	table, err := openTable(opts.StateDir)
	if err != nil {
		return nil, err
	}
	opts.Framework.Log = opts.Log
	q := &Queue{opts: opts, table: table, invitations: invitations{}}
	q.lifecycle = lifecycle{table: table, results: results.NewReader(files, opts.Log), policy: opts.Policy, log: opts.Log}
	q.lifecycle.resume(opts.Framework)
	return q, nil
}

// Close releases the state folder. Jobs run on, and the next scheduler takes them over.
func (q *Queue) Close() error {
	q.lifecycle.results.Close()
	return q.table.store.Close()
}

// Run schedules until ctx ends, Mesos turns the framework away, or the state
// cannot be stored. Only the last two are errors.
func (q *Queue) Run(ctx context.Context) error {
	for {
		err := q.lifecycle.fleet.Run(ctx, q.opts.Mesos, q.round)
		if ctx.Err() != nil {
			return nil
		} else if !errors.Is(err, framework.ErrRemoved) {
			return err
		} else if err := q.registerAgain(); err != nil {
			return err
		}
	}
}

// round takes what has happened since the last one, places the waiting jobs, and
// stores the changes. Only then does the fleet launch and acknowledge anything.
func (q *Queue) round(updates []mesos.TaskStatus) error {
	var staging map[string]mesos.URL
	defer func() { q.invite(staging) }()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, status := range updates {
		q.lifecycle.update(status)
	}
	q.lifecycle.takeResults()
	rung := q.lifecycle.answerAlarms()
	q.lifecycle.sendKills()
	q.lifecycle.settle()
	q.placer.place(q.table, q.opts.Policy(), &q.lifecycle)
	q.lifecycle.endOverdue(rung)
	if released := q.lifecycle.settle(); released {
		q.lifecycle.fleet.Wake()
	}
	q.invitations.send(q.lifecycle.fleet)
	staging = stagingAgents(q.table.active)
	q.agents = q.lifecycle.fleet.Agents()
	return q.table.commit(q.lifecycle.fleet.Info().ID)
}

func (q *Queue) invite(agents map[string]mesos.URL) {
	if q.opts.Invite == nil {
		return
	}
	for agent, url := range agents {
		q.opts.Invite(agent, url)
	}
}

// registerAgain keeps the jobs for a new framework, when Mesos has removed the old.
func (q *Queue) registerAgain() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.opts.Log.Warn("Mesos has removed the framework and killed its tasks; registering as a new one", "framework", q.table.FrameworkID.Value)
	q.lifecycle.loseAll(framework.ErrRemoved)
	q.lifecycle.settle()
	if err := q.table.commit(mesos.ID{}); err != nil {
		return err
	}
	q.lifecycle.resume(q.opts.Framework)
	return nil
}
