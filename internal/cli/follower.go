package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	pollInterval = 250 * time.Millisecond
	// worthSaying is how long a reason must stand, so that a job which starts at
	// once prints nothing but its own output.
	worthSaying = 700 * time.Millisecond
	// readsPerTurn keeps one stream that never pauses from hiding the other.
	readsPerTurn = 16
)

// follower prints a job's output, and tells on standard error what becomes of it.
type follower struct {
	cmd    *cobra.Command
	client *jobs.Client
	job    jobs.Job
	// quiet leaves the output out.
	quiet bool

	// finished counts the attempts that have been printed whole, and offsets says
	// how far the next one has been.
	finished int
	offsets  [2]int64
	// said is the latest remark, and pending one that has stood since then.
	said, pending string
	since         time.Time
}

// follow returns when the job has ended. It waits for a scheduler that has gone.
func (f *follower) follow(ctx context.Context) error {
	for {
		more, err := f.catchUp(ctx)
		if err == nil && !more && f.job.State.Ended() {
			return nil
		} else if err == nil {
			f.narrate()
			err = f.refresh(ctx, more)
		}
		refusal, _ := errors.AsType[*jobs.Refusal](err)
		switch _, ours := errors.AsType[writeError](err); {
		case err == nil:
		case ours || ctx.Err() != nil || refusal != nil && refusal.Status < http.StatusInternalServerError:
			return err
		default:
			if f.said != waitingForScheduler {
				remark(f.cmd, err.Error())
			}
			f.say(waitingForScheduler)
			time.Sleep(pollInterval)
		}
	}
}

const waitingForScheduler = "the job is not affected; waiting for the scheduler"

func (f *follower) refresh(ctx context.Context, atOnce bool) error {
	wait := pollInterval
	if atOnce {
		wait = 0
	}
	job, err := f.client.Next(ctx, f.job, wait)
	if err == nil {
		f.job = job
	}
	return err
}

// catchUp prints some of what is new, and says whether there is more already.
func (f *follower) catchUp(ctx context.Context) (more bool, err error) {
	for ; f.finished < len(f.job.Attempts); f.finished, f.offsets = f.finished+1, [2]int64{} {
		attempt := f.job.Attempts[f.finished]
		if !attempt.Started.IsZero() && !f.quiet {
			more, err = f.print(ctx)
		}
		if refusal, _ := errors.AsType[*jobs.Refusal](err); refusal != nil && refusal.Status == http.StatusBadGateway {
			more, err = false, nil // the job goes on without its agent, or on another
			f.say("cannot read the output: " + refusal.Message)
		}
		if more || err != nil || attempt.Ended.IsZero() {
			return more, err
		} else if f.finished+1 < len(f.job.Attempts) || !f.job.State.Ended() {
			f.say(fmt.Sprintf("job %d is placed again: on %s, %s", f.job.ID, attempt.Hostname, attempt.Message))
		}
	}
	return false, nil
}

// writeError is a failure to print, as opposed to one to read.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

func (f *follower) print(ctx context.Context) (more bool, err error) {
	writers := []io.Writer{f.cmd.OutOrStdout(), f.cmd.ErrOrStderr()}
	for i, stream := range []jobs.Stream{jobs.Stdout, jobs.Stderr} {
		for reads := 1; ; reads++ {
			data, err := f.client.Output(ctx, f.job.ID, f.finished+1, stream, f.offsets[i])
			if err != nil {
				return false, err
			} else if len(data) == 0 {
				break
			} else if _, err := writers[i].Write(data); err != nil {
				return false, writeError{err}
			}
			if f.offsets[i] += int64(len(data)); reads == readsPerTurn {
				more = true
				break
			}
		}
	}
	return more, nil
}

func (f *follower) narrate() {
	var note string
	switch job := f.job; {
	case job.State == jobs.Waiting && job.Reason != "":
		note = waitingNote(job)
	case job.State == jobs.Running && job.Reason != "":
		note = fmt.Sprintf("job %d: %s", job.ID, job.Reason)
	}
	if note != f.pending {
		f.pending, f.since = note, time.Now()
	}
	if note != "" && (f.job.Unmet || time.Since(f.since) >= worthSaying) {
		f.say(note)
	}
}

func (f *follower) say(note string) {
	if note != f.said {
		f.said = note
		remark(f.cmd, note)
	}
}

func waitingNote(job jobs.Job) string {
	if job.Unmet {
		return fmt.Sprintf("job %d waits for hardware: %s", job.ID, job.Reason)
	}
	return fmt.Sprintf("job %d waits: %s", job.ID, job.Reason)
}
