package slurm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Batch is a job that has been submitted. Its methods must not overlap.
type Batch struct {
	client  slurmcli.Client
	poller  *poller
	journal *journal
	id      identity
	user    User
	spool   *spool
	// job is as it was last seen, and since is when it was last seen or changed.
	job   slurmcli.Job
	since time.Time
	// released is true once scontrol release has succeeded, and seenReleased once a poll has shown that.
	released, seenReleased bool
}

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

// ID is the job's id in Slurm.
func (b *Batch) ID() string { return fmt.Sprint(b.id.ID) }

// Wait calls changed at each change until the job has ended, and returns that
// end. It waits out a controller that is away. The only error is ctx's cause.
func (b *Batch) Wait(ctx context.Context, changed func(Status)) (Status, error) {
	var last Status
	for {
		status, err := b.awaitStatus(ctx)
		if err != nil || status.Cause != "" {
			return status, err
		}
		wasReleased := b.released
		if err := b.release(ctx); err != nil {
			status.Message += "; " + err.Error()
		} else if b.released && !wasReleased {
			continue // JobHeldUser is no news
		}
		if status != last {
			changed(status)
		}
		last = status
	}
}

// release records the job that has just been seen, and undoes sbatch --hold. Once
// the job has been seen released, it leaves alone any later scontrol hold.
func (b *Batch) release(ctx context.Context) error {
	if b.id.Submitted == 0 {
		id := b.id
		id.Submitted = b.job.Submitted
		if err := b.journal.record(journalEntry{identity: id}); err != nil {
			return err
		}
		b.id = id
	}
	if b.job.Reason == "JobHeldAdmin" {
		return nil
	} else if b.seenReleased || b.job.State != slurmcli.Pending || b.released && b.job.Reason != "JobHeldUser" {
		b.seenReleased = true
		return nil
	}
	_, _, err := b.client(ctx, slurmcli.Command{Args: []string{"scontrol", "release", b.ID()}, As: b.user.credential()})
	if err == nil && !b.released {
		b.released = true
		b.since = b.poller.requestPoll()
	}
	return err
}

// Cancel returns when the job has ended and its processes are gone. The only
// error is ctx's cause.
func (b *Batch) Cancel(ctx context.Context) (Status, error) {
	for sent := false; ; {
		if !sent && b.client.Cancel(ctx, b.job, b.user.credential()) == nil {
			sent = true
			b.since = b.poller.requestPoll()
		}
		if status, err := b.awaitStatus(ctx); err != nil || status.Cause != "" {
			return status, err
		}
		sent = sent && b.job.State == slurmcli.Completing // a controller that crashed may have forgotten
	}
}

// Close copies the last of the output. If the job has not ended, it is cancelled
// as soon as Slurm can be told.
func (b *Batch) Close() {
	b.journal.abandon(b.id.Name)
	if b.job.State.Ended() {
		b.journal.forget(b.id.Name)
	}
	b.spool.finish()
}

// awaitStatus returns the job's status as of the next good poll.
func (b *Batch) awaitStatus(ctx context.Context) (Status, error) {
	for {
		now, ok := b.poller.await(ctx, func(now state) bool { return now.Failure == "" && now.began.After(b.since) })
		if !ok {
			return Status{}, cmp.Or(context.Cause(ctx), context.Canceled)
		}
		b.since = now.began
		if job, err := b.id.find(ctx, b.client, now); err == nil {
			b.job = job
			return statusOf(b.id.ID, job), nil
		}
	}
}

func statusOf(id int64, job slurmcli.Job) Status {
	cause, what := outcome(job)
	status := Status{Cause: cause, Message: fmt.Sprintf("Slurm job %d %s", id, what)}
	if cause != "" {
		status.Exit = job.Exit
	}
	if job.NodeList != "" && job.State != slurmcli.Pending {
		status.Started = true
		status.Message += ", on " + job.NodeList
	}
	return status
}

// outcome has a cause only for a job that has ended. what goes after "Slurm job 7".
func outcome(job slurmcli.Job) (cause api.Cause, what string) {
	switch job.State {
	case "":
		return api.CauseSlurmCancelled, "is no longer known to Slurm, so it cannot be told how it ended"
	case slurmcli.Completed, slurmcli.Failed:
		if job.Exit.Signaled() {
			return api.CauseExited, "was ended by " + unix.SignalName(job.Exit.Signal())
		} else if job.State == slurmcli.Failed && (job.Exit == 0 || job.NodeList == "") {
			return api.CauseSlurmCancelled, "has failed: " + job.Reason
		}
		return api.CauseExited, fmt.Sprintf("exited with status %d", job.Exit.ExitStatus())
	case slurmcli.Timeout, slurmcli.Deadline:
		return api.CauseTimeLimit, "has reached its time limit"
	case slurmcli.OutOfMemory:
		return api.CauseOutOfMemory, "ran out of memory"
	case slurmcli.NodeFail, slurmcli.BootFail:
		return api.CauseNodeFailure, "was ended by the failure of a node"
	case slurmcli.Preempted:
		return api.CauseSlurmRevoked, "was preempted"
	case slurmcli.Cancelled:
		return api.CauseSlurmCancelled, "was cancelled"
	case slurmcli.Pending:
		return "", "is pending: " + job.Reason
	case slurmcli.Completing:
		return "", "is running"
	default:
		return "", "is " + strings.ToLower(string(job.State))
	}
}
