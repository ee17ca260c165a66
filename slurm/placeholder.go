package slurm

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

// epilogWait is how long a request waits for the Epilog of a cancelled placeholder.
const epilogWait = 30 * time.Second

// placeholder is a Slurm job that runs no process.
type placeholder struct {
	identity
	granted time.Time
	has     slurmcli.Allocation
	// devices are the ids of those that its task has claimed.
	devices []string
	// shared is true of a core that fractional tasks may join.
	shared bool
	// user is the one for whom it was made, or 0 for root.
	user int64
	// lost ends, with the reason as its cause, when Slurm has ended the job.
	lost context.Context
	lose context.CancelCauseFunc

	// openEnded is true if it was made for a task with no time limit, and cutShort if
	// it has less time than its task's limit takes.
	openEnded, cutShort bool

	holds []*Hold
	expiry
}

func (p *placeholder) covers(unit slurmcli.Unit) bool {
	return slices.ContainsFunc(p.has.GRES, func(g slurmcli.GRES) bool { return g.Name == unit.Name && slices.Contains(g.Indexes, unit.Index) })
}

// placeholderJobs creates and cancels placeholders in Slurm.
type placeholderJobs struct {
	// ctx is the Site's, since a cancellation must outlast the request that needs it.
	ctx      context.Context
	config   Config
	client   slurmcli.Client
	poller   *poller
	journal  *journal
	registry Registry
	log      *slog.Logger
}

// create asks for each of the request's times in turn.
func (j *placeholderJobs) create(ctx context.Context, node slurmcli.Node, r request) (p *placeholder, err error) {
	for _, limit := range r.times {
		if p, err = j.createFor(ctx, node, r, limit); err == nil || errors.Is(err, slurmcli.ErrNoAnswer) {
			break
		}
	}
	if r.openEnded && slurmcli.MayBeTooLong(err) {
		// Slurm does not tell a QOS's limit, but keeps its own default within that.
		p, err = j.createFor(ctx, node, r, slurmsDefault)
	}
	return p, r.explain(err)
}

// createFor runs salloc. If the outcome is in doubt it abandons the job, which a sweep then cancels.
func (j *placeholderJobs) createFor(ctx context.Context, node slurmcli.Node, r request, limit time.Duration) (_ *placeholder, err error) {
	p := &placeholder{user: r.uid(), openEnded: r.openEnded}
	p.lost, p.lose = context.WithCancelCause(context.Background())
	if p.Name, err = j.journal.intend(load.PlaceholderPrefix, r.task); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && p.ID != 0 {
			j.cancel(p)
		} else if err != nil {
			j.journal.abandon(p.Name)
		}
	}()
	var promoted int64
	promoting := func(job slurmcli.Job) error {
		promoted = job.ID
		return j.journal.record(journalEntry{identity: identity{Name: p.Name, ID: job.ID, UID: job.UID, Submitted: job.Submitted}})
	}
	p.ID, err = salloc{request: r, client: j.client, config: j.config, node: node, name: p.Name, limit: limit, promoting: promoting}.run(ctx)
	p.granted = time.Now()
	if err == nil && promoted != 0 && promoted != p.ID {
		err = refused("job %d has taken the name of its placeholder", promoted)
	} else if err == nil {
		err = j.describe(ctx, p, node, r)
	}
	if err == nil && p.user != 0 {
		err = j.journal.record(journalEntry{identity: p.identity}) // else the next poll takes it for a job
	}
	if err != nil {
		return nil, err
	}
	if !node.CountsMemory() {
		p.has.Mem = r.mem
	}
	j.poller.requestPoll()
	return p, nil
}

// describe fills in what Slurm has granted.
func (j *placeholderJobs) describe(ctx context.Context, p *placeholder, node slurmcli.Node, r request) error {
	job, err := j.client.Job(ctx, p.ID)
	if err != nil {
		return err
	} else if job.Name != p.Name || job.State.Ended() {
		return busy("it has ended job %d at once", p.ID)
	}
	p.UID, p.Submitted = job.UID, job.Submitted
	p.follow(job.Ends, job.Preempted != 0)
	if p.has, err = j.client.Allocation(ctx, job, node.Name); err == nil && r.user != nil && !r.isMetBy(job, p.has, node) {
		return refused("its placeholder, job %d, is not what was asked for", p.ID)
	}
	return err
}

// placeholdersOnRecord returns a function that looks for a job in the host's journals.
// It reads them once, when it is first called.
func placeholdersOnRecord(stateDir string) func(slurmcli.Job) bool {
	entries := sync.OnceValue(func() (all []journalEntry) {
		dir := store.Dir{Path: filepath.Join(stateDir, "slurm")}
		for _, name := range dir.Names("") {
			file, _ := store.Read[journalFile](dir, name) // its jobs then count as anyone's
			all = slices.AppendSeq(all, maps.Values(file.Jobs))
		}
		return all
	})
	return func(job slurmcli.Job) bool {
		return slices.ContainsFunc(entries(), func(e journalEntry) bool { return !isBatch(e.Name) && e.matches(job) })
	}
}

// cancel cancels the placeholders. It leaves that to a sweep if the controller is
// known to be away, or a device has yet to be released.
func (j *placeholderJobs) cancel(placeholders ...*placeholder) {
	for _, p := range placeholders {
		j.journal.abandon(p.Name)
		if j.poller.current().Failure != "" {
			continue
		}
		err := checkReleased(j.ctx, j.registry, p.devices)
		if err == nil {
			err = j.client.CancelByName(j.ctx, p.Name)
		}
		if err != nil {
			j.log.Warn("a placeholder will be cancelled later", "job", p.ID, "error", err)
		}
		j.poller.requestPoll()
	}
}

// cancelAndWait also waits for their Epilogs, during which Slurm grants nothing.
func (j *placeholderJobs) cancelAndWait(ctx context.Context, placeholders []*placeholder) error {
	j.cancel(placeholders...)
	began := time.Now()
	for pause := minPollGap; ; pause = min(2*pause, time.Second) {
		now, err := j.poller.refresh(ctx)
		if err != nil || !now.Snapshot.Node.Completing() {
			return err
		} else if time.Since(began) > epilogWait {
			return busy("a job has been completing on this node for %s", epilogWait)
		}
		wake.Sleep(ctx, pause)
	}
}
