package slurm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
)

// Status is how a job is doing, or how it has ended.
type Status struct {
	// Started is true once it has had its nodes.
	Started bool
	// Message is a sentence, with Slurm's own reason.
	Message string
	// Cause is set once it has ended. Exit is then its script's, if that ran.
	Cause api.Cause
	Exit  syscall.WaitStatus
}

// Wait calls changed at each change until the job has ended, and returns that
// end. It waits out a controller that is away. The only error is ctx's cause.
func (b *Batch) Wait(ctx context.Context, changed func(Status)) (Status, error) {
	var last Status
	for {
		status, err := b.next(ctx)
		if err != nil || status.Cause != "" {
			return status, err
		}
		first := !b.released
		if err := b.release(ctx); err != nil {
			status.Message += "; " + err.Error()
		} else if first && b.released {
			continue // that it was held is no news
		}
		if status != last {
			changed(status)
		}
		last = status
	}
}

// release records the job that has just been seen, and lets it go unless it has
// ever been seen without its first hold. Any later hold is someone else's.
func (b *Batch) release(ctx context.Context) error {
	if b.who.Submitted == 0 {
		who := b.who
		who.Submitted = b.job.Submitted
		if err := b.site.book.record(entry{identity: who}); err != nil {
			return err
		}
		b.who = who
	}
	if b.job.Reason == "JobHeldAdmin" {
		return nil
	} else if b.unheld = b.unheld || b.job.State != ask.Pending || b.released && b.job.Reason != "JobHeldUser"; b.unheld {
		return nil
	}
	_, _, err := b.site.slurm(ctx, ask.Command{Args: []string{"scontrol", "release", b.ID()}, As: b.user.credential()})
	if err == nil && !b.released {
		b.released, b.since = true, b.site.askRefresh()
	}
	return err
}

// Cancel returns when the job has ended and its processes are gone. The only
// error is ctx's cause.
func (b *Batch) Cancel(ctx context.Context) (Status, error) {
	for told := false; ; {
		if !told {
			command := scancel(b.job)
			command.As = b.user.credential()
			_, _, err := b.site.slurm(ctx, command)
			if told = err == nil; told {
				b.since = b.site.askRefresh()
			}
		}
		if status, err := b.next(ctx); err != nil || status.Cause != "" {
			return status, err
		}
		told = told && b.job.State == ask.Completing // a controller that crashed may have forgotten
	}
}

// next returns the job's status as of the next good poll.
func (b *Batch) next(ctx context.Context) (Status, error) {
	for {
		fresh := func(now state) bool { return now.Failure == "" && now.began.After(b.since) }
		now := b.site.await(ctx, fresh)
		if !fresh(now) {
			return Status{}, cmp.Or(context.Cause(ctx), context.Canceled)
		}
		b.since = now.began
		if job, err := b.site.find(ctx, now, b.who); err == nil {
			b.job = job
			return statusOf(b.who.ID, job), nil
		}
	}
}

func statusOf(id int64, job ask.Job) Status {
	status := Status{Started: job.NodeList != "", Exit: job.Exit, Cause: api.CauseSlurmCancelled}
	var what string
	switch job.State {
	case "":
		what = "is no longer known to Slurm, so it cannot be told how it ended"
	case ask.Completed, ask.Failed:
		status.Cause, what = api.CauseExited, fmt.Sprintf("exited with status %d", job.Exit.ExitStatus())
		if job.Exit.Signaled() {
			what = "was ended by " + unix.SignalName(job.Exit.Signal())
		} else if job.State == ask.Failed && (job.Exit == 0 || !status.Started) {
			status.Cause, what = api.CauseSlurmCancelled, "has failed: "+job.Reason
		}
	case ask.Timeout, ask.Deadline:
		status.Cause, what = api.CauseTimeLimit, "has reached its time limit"
	case ask.OutOfMemory:
		status.Cause, what = api.CauseOutOfMemory, "ran out of memory"
	case ask.NodeFail, ask.BootFail:
		status.Cause, what = api.CauseNodeFailure, "was ended by the failure of a node"
	case ask.Preempted:
		status.Cause, what = api.CauseSlurmRevoked, "was preempted"
	case ask.Cancelled:
		what = "was cancelled"
	case ask.Pending:
		status, what = Status{}, "is pending: "+job.Reason
	case ask.Completing:
		status.Cause, status.Exit, what = "", 0, "is running"
	default:
		status.Cause, status.Exit, what = "", 0, "is "+strings.ToLower(string(job.State))
	}
	if status.Message = fmt.Sprintf("Slurm job %d %s", id, what); status.Started {
		status.Message += ", on " + job.NodeList
	}
	return status
}
