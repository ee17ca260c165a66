package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/sbatch"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Job is a task to run through Slurm.
type Job struct {
	api.SlurmJob
	// Task is its id, for people who look at Slurm's queue.
	Task string
	// Framework is the name of the one whose Key it is.
	Framework string
	User      User
	Command   []string
	// Env's names must be those of shell variables.
	Env map[string]string
	// Dir, if set, is where the command starts, in place of the work folder.
	Dir string
	// Stdout and Stderr get the job's output, as it appears in the work folder.
	Stdout, Stderr io.Writer

	// directivesRead is true once SlurmJob has the #SBATCH lines of the command's script.
	directivesRead bool
	// ignored are the options in those lines that have no effect.
	ignored []string
}

// submitter turns a Job into a Batch.
type submitter struct {
	config   Config
	client   slurmcli.Client
	poller   *poller
	journal  *journal
	sweeper  *sweeper
	requests requestLock
	opened   time.Time
}

func (s *submitter) submit(ctx context.Context, job Job) (*Batch, error) {
	dir := cmp.Or(s.config.WorkDir, job.User.Home)
	found, err := s.claimKey(ctx, job, batchRecord{Key: job.adoptionKey(), User: job.User, Dir: dir})
	if err != nil {
		return nil, err
	}
	b := &Batch{client: s.client, poller: s.poller, journal: s.journal, user: job.User, id: found.identity, adoptable: job.Key != ""}
	if found.ID != 0 {
		b.resume(found, resumeSpool(job, b.id.Name, found.record, s.config))
		return b, nil
	}
	b.id.UID = int64(job.User.UID)
	if err := s.start(ctx, b, job, dir); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// start makes a new job's spool, and submits the job.
func (s *submitter) start(ctx context.Context, b *Batch, job Job, dir string) (err error) {
	if b.spool, err = startSpool(ctx, job, dir, b.id.Name, s.config); err != nil {
		return err
	}
	s.journal.amendBatch(b.id.Name, func(r *batchRecord) { r.Spool, r.Inode = b.spool.names, b.spool.inode })
	for name, value := range job.Options {
		if err := sbatch.Check(name, value); err != nil {
			return refused("%v", err)
		}
	}
	if job, err = job.withDirectives(ctx, dir, s.config.Timeout); err != nil {
		return err
	}
	b.ignored = job.ignored
	s.journal.amendBatch(b.id.Name, func(r *batchRecord) { r.Ignored = job.ignored })
	if err := s.sbatch(ctx, b, job, dir); err != nil || !b.adoptable {
		return err
	}
	// Whoever hears of the job's id must be able to adopt it.
	return s.journal.record(journalEntry{identity: b.id})
}

// sbatch submits the job with --hold, and gives b its id.
func (s *submitter) sbatch(ctx context.Context, b *Batch, job Job, dir string) error {
	if err := s.requests.lock(ctx); err != nil {
		return err
	}
	defer s.requests.unlock()
	if err := s.admit(ctx, job.Partition); err != nil {
		return err
	}
	options := job.options(dir)
	if err := s.precheck(ctx, job, options); err != nil {
		return err
	}
	options = append(options, "--hold", "--job-name="+b.id.Name, "--open-mode=append", "--output="+b.spool.names[0], "--error="+b.spool.names[1])
	out, err := s.runSbatch(ctx, job.User, job.script(), options)
	b.since = s.poller.requestPoll()
	if err != nil {
		return err
	}
	id, _, _ := strings.Cut(strings.TrimSpace(out), ";")
	if b.id.ID, err = strconv.ParseInt(id[strings.LastIndex(id, "\n")+1:], 10, 64); err != nil {
		return fmt.Errorf("cannot understand sbatch: it names no job, in %.300q", out)
	}
	b.job = slurmcli.Job{ID: b.id.ID, Name: b.id.Name}
	return nil
}

// options are sbatch's for what the job asks for.
func (j Job) options(dir string) []string {
	return appendOptions(append(sbatch.Args(j.Options), "--ignore-pbs", "--no-requeue", "--comment="+j.Task),
		"partition", j.Partition, "chdir", dir, "nodes", strconv.Itoa(j.Nodes), "cpus-per-task", strconv.Itoa(j.CPUs), "mem", strconv.Itoa(j.Mem),
		"gres", strings.Join(j.GRES, ","), "time", minutes(time.Duration(j.Time)), "account", j.Account)
}

// runSbatch runs sbatch as the user, and tells a refusal from a try that came at a bad time.
func (s *submitter) runSbatch(ctx context.Context, user User, script string, options []string) (stdout string, _ error) {
	stdout, _, err := s.client(ctx, slurmcli.Command{
		Args: append([]string{"sbatch", "--parsable"}, options...), Input: script, As: user.credential(),
		Env: []string{"HOME=" + user.Home, "USER=" + user.Name, "LOGNAME=" + user.Name},
	})
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err == nil:
		return stdout, nil
	case errors.Is(err, slurmcli.ErrNoAnswer), slurmcli.IsPartitionClosed(err), isQueueFull(err):
		return "", busy("%v", err)
	case strings.Contains(err.Error(), "error:"):
		return "", refused("%v", err)
	default:
		return "", err
	}
}

// isQueueFull reports whether sbatch has met a limit on the jobs of a user, an account or the cluster.
func isQueueFull(err error) bool {
	return slices.ContainsFunc([]string{"MaxSubmit", "GrpSubmit", "temporarily", "queue full"}, func(words string) bool {
		return strings.Contains(err.Error(), words)
	})
}

// admit fails if the partition takes no job now. It also fails while a dead
// process's batch job is left, since the new job may be a retry of that.
func (s *submitter) admit(ctx context.Context, partition string) (err error) {
	closed := func(now state) string {
		return now.Load.Partitions[slices.Index(s.config.Partitions, partition)].Closed
	}
	now := s.poller.current()
	if now.Failure == notPolled || now.Failure == "" && (now.began.Before(s.opened) || s.config.MaxPending > 0 || closed(now) != "") {
		if now, err = s.poller.refresh(ctx); err != nil {
			return err
		}
	}
	if why := closed(now); why != "" {
		return busy("%s", why)
	} else if left, err := s.sweeper.sweep(ctx, now); slices.ContainsFunc(left, isBatch) {
		return busy("%v", cmp.Or(err, errors.New("the jobs of an executor that died are being cancelled")))
	}
	return nil
}
