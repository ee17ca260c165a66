package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

const (
	// deferredWait is for a cluster that schedules nothing at submission.
	deferredWait = 30 * time.Second
	// epilogWait is how long a request waits for the Epilog of a cancelled placeholder.
	epilogWait = 30 * time.Second
)

// placeholder is a Slurm job that runs no process.
type placeholder struct {
	identity
	granted time.Time
	has     slurmcli.Allocation
	// devices are the ids of those that its task has claimed.
	devices []string
	// shared is true of a core that fractional tasks may join.
	shared bool
	// lost ends, with the reason as its cause, when Slurm has ended the job.
	lost context.Context
	lose context.CancelCauseFunc

	holds []*Hold
	// ends is its time limit in Unix seconds, or 0.
	ends   int64
	expiry *time.Timer
}

func (p *placeholder) covers(unit slurmcli.Unit) bool {
	return slices.ContainsFunc(p.has.GRES, func(g slurmcli.GRES) bool { return g.Name == unit.Name && slices.Contains(g.Indexes, unit.Index) })
}

// expireAt has the placeholder lost shortly before that time, or never for 0.
func (p *placeholder) expireAt(ends int64) {
	if p.expiry != nil {
		p.expiry.Stop()
	}
	p.ends = ends
	if ends != 0 {
		p.expiry = time.AfterFunc(time.Until(time.Unix(ends, 0))-expiryMargin, func() {
			p.lose(fmt.Errorf("the task's placeholder, job %d, is about to reach its time limit in Slurm", p.ID))
		})
	}
}

// young reports whether most of its time lies ahead.
func (p *placeholder) young() bool {
	return p.ends == 0 || time.Until(time.Unix(p.ends, 0))-expiryMargin > time.Since(p.granted)
}

// request is what a placeholder asks for.
type request struct {
	task      string
	cpus, mem int64
	// gres counts by "name" or "name:type".
	gres map[string]int
}

func (r request) sallocArgs(config Config, node slurmcli.Node, name string) []string {
	args := []string{
		"salloc", "--no-shell", "--nodelist=" + node.Name, "--nodes=1", "--ntasks=1", "--job-name=" + name, "--comment=" + r.task,
		fmt.Sprint("--cpus-per-task=", r.cpus), fmt.Sprintf("--mem=%dM", max(r.mem, 1)), // 0 would be all of it
	}
	var gres []string
	for kind, count := range r.gres {
		gres = append(gres, fmt.Sprint(kind, ":", count))
	}
	slices.Sort(gres)
	if config.Policy != Yield {
		args = append(args, "--priority=TOP")
	}
	given := config.Placeholder
	return appendOptions(args,
		"partition", cmp.Or(given.Partition, cmp.Or(node.Partitions...)),
		"gres", strings.Join(gres, ","), "account", given.Account, "qos", given.QOS, "time", minutes(given.Time))
}

// appendOptions adds --NAME=VALUE for each pair that has a value.
func appendOptions(args []string, pairs ...string) []string {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" && pair[1] != "0" {
			args = append(args, "--"+pair[0]+"="+pair[1])
		}
	}
	return args
}

func minutes(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Minutes()))) }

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

// create runs salloc. If the outcome is in doubt it abandons the job, which a sweep then cancels.
func (j *placeholderJobs) create(ctx context.Context, node slurmcli.Node, r request) (_ *placeholder, err error) {
	p := new(placeholder)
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
	args := r.sallocArgs(j.config, node, p.Name)
	timeout := j.config.Timeout + deferredWait // with PrologFlags=Alloc, salloc waits for the Prolog too
	_, stderr, err := j.client(ctx, slurmcli.Command{Args: append(slices.Clip(args), "--immediate"), Timeout: timeout})
	if err != nil && strings.Contains(stderr, "deferred") {
		_, stderr, err = j.client(ctx, slurmcli.Command{Args: append(args, fmt.Sprint("--immediate=", deferredWait.Seconds())), Timeout: timeout})
	}
	p.granted = time.Now()
	if p.ID = slurmcli.GrantedJob(stderr); p.ID == 0 && err == nil {
		return nil, fmt.Errorf("cannot understand salloc: it names no job, in %.300q", stderr)
	} else if err == nil {
		err = j.describe(ctx, p, node.Name)
	}
	if errors.Is(err, slurmcli.ErrNoAnswer) || slurmcli.IsPartitionClosed(err) || slurmcli.IsTransient(err) {
		return nil, busy("%v", err)
	} else if err != nil {
		return nil, err
	}
	j.poller.requestPoll()
	return p, nil
}

// describe fills in what Slurm has granted.
func (j *placeholderJobs) describe(ctx context.Context, p *placeholder, node string) error {
	job, err := j.client.Job(ctx, p.ID)
	if err != nil {
		return err
	} else if job.Name != p.Name || job.State.Ended() {
		return busy("it has ended job %d at once", p.ID)
	}
	p.UID, p.Submitted, p.ends = job.UID, job.Submitted, job.Ends
	p.has, err = j.client.Allocation(ctx, job, node)
	return err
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
		sleep(ctx, pause)
	}
}
