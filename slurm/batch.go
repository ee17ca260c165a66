package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/load"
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
	// Stdout and Stderr get the job's output, as it appears in the work folder.
	Stdout, Stderr io.Writer
}

// User is who submits a job.
type User struct {
	Name, Home string
	UID, GID   int
	Groups     []int
}

func (u User) credential() *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID)}
	for _, group := range u.Groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// Batch is a job that has been submitted. Its methods must not overlap.
type Batch struct {
	site  *Site
	who   identity
	user  User
	spool *spool
	// since is when it was last changed or seen.
	since time.Time
	// job is as it was last seen.
	job ask.Job
	// released is true once Slurm has said yes to that, and unheld once it has shown it.
	released, unheld bool
}

// Submit submits the job once. The caller must close the batch.
//
// The job is submitted on hold, and is let go only when it is on record. So one
// whose answer was lost never runs.
func (s *Site) Submit(ctx context.Context, job Job) (_ *Batch, err error) {
	if s == nil || !slices.Contains(s.opts.Partitions, job.Partition) {
		return nil, refused("this host does not submit to a partition %s", job.Partition)
	} else if s.book == nil {
		return nil, errOnlyLooks
	}
	b := &Batch{site: s, user: job.User, who: identity{UID: int64(job.User.UID)}}
	if b.who.Name, err = s.book.intend(load.BatchPrefix, job.Task); err != nil {
		return nil, err
	}
	dir := cmp.Or(s.opts.WorkDir, job.User.Home)
	if b.spool, err = startSpool(ctx, job, dir, b.who.Name, s.opts.Config); err == nil {
		err = b.submit(ctx, job, dir)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Batch) submit(ctx context.Context, job Job, dir string) error {
	s := b.site
	done, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err := s.admit(ctx, job.Partition); err != nil {
		return err
	}
	args := options([]string{"sbatch", "--parsable", "--hold", "--ignore-pbs", "--no-requeue", "--open-mode=append", "--job-name=" + b.who.Name, "--comment=" + job.Task},
		"partition", job.Partition, "chdir", dir, "output", b.spool.names[0], "error", b.spool.names[1],
		"nodes", strconv.Itoa(job.Nodes), "cpus-per-task", strconv.Itoa(job.CPUs), "mem", strconv.Itoa(job.Mem),
		"gres", strings.Join(job.GRES, ","), "time", minutes(time.Duration(job.Time)), "account", job.Account)
	out, _, err := s.slurm(ctx, ask.Command{
		Args: args, Input: job.script(), As: job.User.credential(),
		Env: []string{"HOME=" + job.User.Home, "USER=" + job.User.Name, "LOGNAME=" + job.User.Name},
	})
	b.since = s.askRefresh()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, ask.ErrNoAnswer), ask.IsPartitionShut(err), err != nil && strings.Contains(err.Error(), "MaxSubmit"):
		return busy("%v", err)
	case err != nil && strings.Contains(err.Error(), "error:"):
		return refused("%v", err)
	case err != nil:
		return err
	}
	id, _, _ := strings.Cut(strings.TrimSpace(out), ";")
	if b.who.ID, err = strconv.ParseInt(id[strings.LastIndex(id, "\n")+1:], 10, 64); err != nil {
		return fmt.Errorf("cannot understand sbatch: it names no job, in %.300q", out)
	}
	b.job = ask.Job{ID: b.who.ID, Name: b.who.Name}
	return nil
}

// admit also waits for what a dead site has left, of which this job may be the retry.
func (s *Site) admit(ctx context.Context, partition string) (err error) {
	closed := func(now state) string { return now.Load.Partitions[slices.Index(s.opts.Partitions, partition)].Closed }
	now, _ := s.current()
	if now.Failure == notYet || now.Failure == "" && (now.began.Before(s.opened) || s.opts.MaxPending > 0 || closed(now) != "") {
		if now, err = s.refresh(ctx); err != nil {
			return err
		}
	}
	if why := closed(now); why != "" {
		return busy("%s", why)
	} else if left, err := s.sweep(ctx, now); slices.ContainsFunc(left, isBatch) {
		return busy("%v", cmp.Or(err, errors.New("the jobs of an executor that died are being cancelled")))
	}
	return nil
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
	script += "exec"
	for _, word := range j.Command {
		script += " " + quote(word)
	}
	return script + "\n"
}

// ID is Slurm's.
func (b *Batch) ID() string { return fmt.Sprint(b.who.ID) }

// Close copies the last of the output. If the job has not ended, it is cancelled
// as soon as Slurm can be told.
func (b *Batch) Close() {
	b.site.book.abandon(b.who.Name)
	if b.job.State.Ended() {
		b.site.book.forget(b.who.Name)
	}
	if b.spool != nil {
		b.spool.finish()
	}
}
