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
	"github.com/hotbay/hotbay/internal/leaf/sbatch"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// accountingTimeout is how long the accounting database may take to tell how a job has ended.
const accountingTimeout = 10 * time.Minute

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
	// adoptable is true if the job has a key, and adopted if another process has submitted it.
	adoptable, adopted bool
	// end is set if the job had ended before it was adopted.
	end *jobEnd
	// accountingDeadline is set once the accounting database has been needed.
	accountingDeadline time.Time
	// ignored are the options in its script that have no effect.
	ignored []string
	// missingFrom is the folder that lacked its spool when it was adopted.
	missingFrom string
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

// Adopted reports whether the job is one that an earlier task has submitted.
func (b *Batch) Adopted() bool { return b.adopted }

// Notes are what the job's user should know besides its status. Each starts with "; ".
func (b *Batch) Notes() (notes string) {
	if len(b.ignored) > 0 {
		notes += "; " + sbatch.IgnoredNote(b.ignored)
	}
	if b.missingFrom != "" && !b.spool.opened.Load() {
		notes += "; its output is gone from " + b.missingFrom
	}
	return notes
}

// resume takes up where the job's dead process has left off.
func (b *Batch) resume(found orphan, spool *spool) {
	record := found.record
	if found.spoolMissing {
		b.missingFrom = record.Dir
	}
	b.ignored = record.Ignored
	b.adopted, b.spool, b.end = true, spool, record.End
	b.released, b.seenReleased = record.Released, record.Released
	b.job = slurmcli.Job{ID: b.id.ID, Name: b.id.Name}
	b.since = b.poller.requestPoll()
}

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
		b.noteReleased()
		return nil
	}
	_, _, err := b.client(ctx, slurmcli.Command{Args: []string{"scontrol", "release", b.ID()}, As: b.user.credential()})
	// Slurm may release a job that its partition cannot run, and still report a failure.
	if !b.released && (err == nil || strings.Contains(err.Error(), "configuration not available")) {
		b.released = true
		b.since = b.poller.requestPoll()
		return nil
	}
	return err
}

// noteReleased also keeps whoever adopts the job from undoing a later hold.
func (b *Batch) noteReleased() {
	if !b.seenReleased && b.adoptable {
		b.journal.amendBatch(b.id.Name, func(r *batchRecord) { r.Released = true })
		b.journal.saveSoon()
	}
	b.seenReleased = true
}

// Cancel returns when the job has ended and its processes are gone. The only
// error is ctx's cause.
func (b *Batch) Cancel(ctx context.Context) (Status, error) {
	if b.adoptable { // if this process dies now, the next has to cancel the job at once
		b.dropKey()
		b.journal.saveSoon()
	}
	b.accountingDeadline = time.Now() // a kill does not wait for the database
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

func (b *Batch) dropKey() {
	b.journal.amendBatch(b.id.Name, func(r *batchRecord) { r.Key = "" })
}

// Flush copies the last of the output. If this process dies before Close, a job that has a
// key can still be adopted, with all of its output. So store its result in between.
func (b *Batch) Flush() { b.spool.flush() }

// Close flushes, gives the job up and removes its spool. If the job has not ended, it is
// cancelled as soon as Slurm can be told. After Detach, Close does nothing.
func (b *Batch) Close() {
	if b.spool.keep.Load() {
		return
	}
	b.Flush()
	b.dropKey()
	b.journal.abandon(b.id.Name)
	if b.job.State.Ended() {
		b.journal.forget(b.id.Name)
	}
	b.spool.finish()
	// A job that has not ended may start, and make the files again.
	if b.spool.removed.Load() && (b.job.ID == 0 || b.job.State.Ended()) {
		b.journal.forgetBatch(b.id.Name)
	}
}

// Detach leaves a job that has a key in Slurm, with its output, for a process that is about
// to exit. The job can be adopted once the site is closed. For any other job, Detach
// does nothing and returns false.
func (b *Batch) Detach() bool {
	if b.adoptable && !b.spool.keep.Swap(true) {
		b.spool.finish()
	}
	return b.adoptable
}

// awaitStatus returns the job's status as of the next good poll.
func (b *Batch) awaitStatus(ctx context.Context) (Status, error) {
	for {
		now, ok := b.poller.await(ctx, func(now state) bool { return now.Failure == "" && now.began.After(b.since) })
		if !ok {
			return Status{}, cmp.Or(context.Cause(ctx), context.Canceled)
		}
		b.since = now.began
		job, err := b.id.find(ctx, b.client, now)
		if err != nil {
			continue
		}
		missed := job.ID == 0 && b.adopted
		if missed {
			if job, ok = b.recall(ctx); !ok {
				continue
			}
		}
		b.job = job
		status := statusOf(b.id.ID, job)
		status.Started = status.Started || missed && job.State == "" // it may have left output
		return status, nil
	}
}

// recall returns a job that the controller has forgotten, as a sweep or the accounting
// database has seen it end. It returns the zero job if neither has. final is false
// while the database fails or lags, and is worth asking again.
func (b *Batch) recall(ctx context.Context) (_ slurmcli.Job, final bool) {
	if end := b.end; end != nil && end.State.Ended() {
		return slurmcli.Job{ID: b.id.ID, State: end.State, Reason: end.Reason, NodeList: end.NodeList, Exit: end.Exit}, true
	}
	jobs, err := b.client.Accounted(ctx, b.id.ID)
	mayLearn := err != nil && !slurmcli.IsAccountingAbsent(err)
	for _, job := range jobs {
		if b.id.matches(job) && job.State.Ended() {
			return job, true
		}
		mayLearn = mayLearn || b.id.matches(job)
	}
	b.accountingDeadline = cmp.Or(b.accountingDeadline, time.Now().Add(accountingTimeout))
	return slurmcli.Job{}, !mayLearn || !time.Now().Before(b.accountingDeadline)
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
		return "", strings.TrimSuffix("is pending: "+job.Reason, ": None") // until Slurm has looked at it
	case slurmcli.Completing:
		return "", "is running"
	default:
		return "", "is " + strings.ToLower(string(job.State))
	}
}
