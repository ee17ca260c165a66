package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Job is a task to run through Slurm.
type Job struct {
	api.SlurmJob
	// Task is its id, for people who look at Slurm's queue.
	Task    string
	User    User
	Command []string
	// Env's names must be those of shell variables.
	Env map[string]string
	// Dir, if set, is where the command starts, in place of the work folder.
	Dir string
	// Stdout and Stderr get the job's output, as it appears in the work folder.
	Stdout, Stderr io.Writer
}

// script has all of the task's own text, so none of it reaches sbatch's options.
func (j Job) script() string {
	// sbatch refuses CRLF, and may take any line that starts with # for options.
	escape := strings.NewReplacer("'", `'\''`, "\n", "''\n''")
	quote := func(word string) string { return "'" + escape.Replace(word) + "'" }
	script := "#!/bin/sh\n:\n"
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		script += "export " + quote(name+"="+j.Env[name]) + "\n"
	}
	if j.Dir != "" {
		script += "cd " + quote(j.Dir) + " || exit 127\n"
	}
	script += "exec"
	for _, word := range j.Command {
		script += " " + quote(word)
	}
	return script + "\n"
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

func (s *submitter) submit(ctx context.Context, job Job) (_ *Batch, err error) {
	b := &Batch{client: s.client, poller: s.poller, journal: s.journal, user: job.User, id: identity{UID: int64(job.User.UID)}}
	if b.id.Name, err = s.journal.intend(load.BatchPrefix, job.Task); err != nil {
		return nil, err
	}
	dir := cmp.Or(s.config.WorkDir, job.User.Home)
	if b.spool, err = startSpool(ctx, job, dir, b.id.Name, s.config); err == nil {
		err = s.sbatch(ctx, b, job, dir)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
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
	args := appendOptions([]string{"sbatch", "--parsable", "--hold", "--ignore-pbs", "--no-requeue", "--open-mode=append", "--job-name=" + b.id.Name, "--comment=" + job.Task},
		"partition", job.Partition, "chdir", dir, "output", b.spool.names[0], "error", b.spool.names[1],
		"nodes", strconv.Itoa(job.Nodes), "cpus-per-task", strconv.Itoa(job.CPUs), "mem", strconv.Itoa(job.Mem),
		"gres", strings.Join(job.GRES, ","), "time", minutes(time.Duration(job.Time)), "account", job.Account)
	out, _, err := s.client(ctx, slurmcli.Command{
		Args: args, Input: job.script(), As: job.User.credential(),
		Env: []string{"HOME=" + job.User.Home, "USER=" + job.User.Name, "LOGNAME=" + job.User.Name},
	})
	b.since = s.poller.requestPoll()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, slurmcli.ErrNoAnswer), slurmcli.IsPartitionClosed(err), err != nil && strings.Contains(err.Error(), "MaxSubmit"):
		return busy("%v", err)
	case err != nil && strings.Contains(err.Error(), "error:"):
		return refused("%v", err)
	case err != nil:
		return err
	}
	id, _, _ := strings.Cut(strings.TrimSpace(out), ";")
	if b.id.ID, err = strconv.ParseInt(id[strings.LastIndex(id, "\n")+1:], 10, 64); err != nil {
		return fmt.Errorf("cannot understand sbatch: it names no job, in %.300q", out)
	}
	b.job = slurmcli.Job{ID: b.id.ID, Name: b.id.Name}
	return nil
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
