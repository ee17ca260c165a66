package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

const (
	// remarkDelay is how long a reason must stand, so that a job which starts at
	// once prints nothing but its own output.
	remarkDelay = 700 * time.Millisecond
	// outputTimeout is how long an agent may withhold the end of the output.
	outputTimeout = 5 * time.Second
	// readsPerTurn keeps one stream that never pauses from hiding the other.
	readsPerTurn = 16
	// longPoll is how long a follower waits for the job to change, if nothing else needs it.
	longPoll = 25 * time.Second
)

// follower prints a job's output, and tells on standard error what becomes of it.
// It polls for the output only while that is not pushed.
type follower struct {
	cmd    *cobra.Command
	client *jobs.Client
	job    jobs.Job
	// quiet leaves the output out.
	quiet bool
	// replay starts near the end of what has been printed so far.
	replay bool

	// finished counts the attempts that have been printed whole, and push is for the next one.
	finished int
	push     *push
	stopPush context.CancelFunc
	// failures counts the tries at the end of the output.
	failures int
	// said is the latest remark, and pending one that has stood since then.
	said, pending string
	since         time.Time
}

// follow returns when the job has ended.
func (f *follower) follow(ctx context.Context) error {
	f.resetPush()
	defer func() { f.stopPush() }()
	for {
		more, err := f.catchUp(ctx)
		if _, unprintable := errors.AsType[writeError](err); unprintable || errors.Is(err, errIncomplete) {
			return err
		} else if err == nil && !more && f.job.State.Ended() {
			return nil
		} else if refusal, _ := errors.AsType[*jobs.Refusal](err); refusal != nil && refusal.Status < http.StatusInternalServerError {
			return err
		}
		f.narrate()
		if err := f.await(ctx, more); err != nil {
			return err
		}
	}
}

// resetPush is for each attempt.
func (f *follower) resetPush() {
	var from int64
	if f.replay {
		from = -replaySize
	}
	f.push, f.stopPush = newPush(f.cmd.OutOrStdout(), f.cmd.ErrOrStderr(), from), func() {}
}

// await refreshes the job when there is something to do.
func (f *follower) await(ctx context.Context, more bool) error {
	stream := f.push.stream()
	pushed := works(stream)
	switch {
	case more:
		return f.refresh(ctx, 0)
	case f.job.State.Ended(), f.pending != "" && f.pending != f.said, f.job.State == jobs.Running && !pushed && !f.quiet:
		return f.refresh(ctx, cmdutil.PollInterval)
	case !pushed:
		return f.refresh(ctx, longPoll)
	}
	waiting, interrupt := context.WithCancel(ctx)
	defer interrupt()
	defer context.AfterFunc(stream, func() {
		if !works(stream) {
			interrupt()
		}
	})()
	if err := f.refresh(waiting, longPoll); waiting.Err() == nil {
		return err
	}
	return ctx.Err()
}

// refresh fetches the job's next state. If the scheduler has gone, it waits for its return.
func (f *follower) refresh(ctx context.Context, wait time.Duration) error {
	for lost := false; ; lost = true {
		job, err := f.client.Next(ctx, f.job, wait)
		switch {
		case err == nil && !job.Submitted.Equal(f.job.Submitted):
			return fmt.Errorf("the scheduler has lost its queue: job %d is another one now", job.ID)
		case err == nil:
			f.job = job
			return nil
		case isRefusal(err) || ctx.Err() != nil:
			return err
		case !lost:
			cmdutil.Remark(f.cmd, err.Error()+"; waiting for it to come back")
		}
		time.Sleep(cmdutil.PollInterval)
	}
}

var errIncomplete = errors.New("the output is incomplete")

// catchUp prints some of what is new, and says whether there is more already.
func (f *follower) catchUp(ctx context.Context) (more bool, err error) {
	if f.finished < f.job.EarlierAttempts {
		f.say(fmt.Sprintf("job %d keeps only its attempts from %d on", f.job.ID, f.job.EarlierAttempts+1))
		f.finished = f.job.EarlierAttempts
		f.stopPush()
		f.resetPush()
	}
	for f.finished < f.job.LastNumber() {
		attempt, _ := f.job.Attempt(f.finished + 1)
		last := f.finished+1 == f.job.LastNumber() && f.job.State.Ended()
		if !attempt.Started.IsZero() && !f.quiet {
			more, err = f.print(ctx, !attempt.Ended.IsZero())
		}
		switch refusal, _ := errors.AsType[*jobs.Refusal](err); {
		case refusal == nil || refusal.Status != http.StatusBadGateway:
		case !last: // the job goes on without its agent, or on another
			f.say("cannot read the output: " + refusal.Message)
			err = nil
		case time.Duration(f.failures)*cmdutil.PollInterval >= outputTimeout:
			return false, fmt.Errorf("job %d %s (%s), and %w: %w", f.job.ID, f.job.State, show.Text(f.job.Reason), errIncomplete, err)
		default:
			f.failures++
		}
		switch {
		case more || err != nil || attempt.Ended.IsZero():
			return more, err
		case attempt.Orphaned:
			f.say(fmt.Sprintf("job %d goes on in Slurm: on %s, %s", f.job.ID, attempt.Hostname, attempt.Message))
		case !last:
			f.say(fmt.Sprintf("job %d is placed again: on %s, %s", f.job.ID, attempt.Hostname, attempt.Message))
		}
		f.finished++
		f.replay = false
		f.stopPush()
		earlier := f.push
		f.resetPush()
		if attempt.Orphaned { // the next attempt's output starts with this one's
			f.push.stdout.follow(earlier.stdout)
			f.push.stderr.follow(earlier.stderr)
		}
	}
	return false, nil
}

// print is for an attempt that has started. It polls, unless the output is pushed.
func (f *follower) print(ctx context.Context, ended bool) (more bool, err error) {
	if !f.push.started && (!ended || f.replay) {
		f.push.started = true
		var pushing context.Context
		pushing, f.stopPush = context.WithCancel(ctx)
		go f.push.run(pushing, f.client, f.job.ID, f.finished+1)
	}
	if f.replay {
		<-f.push.tried // polling would start at the beginning
	}
	stream := f.push.stream()
	if ended {
		f.push.drain(stream)
	}
	switch outcome := context.Cause(stream); {
	case outcome == nil && !ended, errors.Is(outcome, errComplete):
		return false, nil
	case errors.As(outcome, new(writeError)):
		return false, outcome
	default:
		return f.poll(ctx)
	}
}

// poll reads through the Mesos agent, which works with any executor.
func (f *follower) poll(ctx context.Context) (more bool, err error) {
	printers := []*printer{f.push.stdout, f.push.stderr}
	for i, stream := range []jobs.Stream{jobs.Stdout, jobs.Stderr} {
		for reads := 1; ; reads++ {
			offset := max(printers[i].offset(), 0)
			data, err := f.client.Output(ctx, f.job.ID, f.finished+1, stream, offset)
			if err != nil {
				return false, err
			} else if len(data) == 0 {
				break
			} else if _, err := printers[i].WriteAt(data, offset); err != nil {
				return false, err
			}
			if reads == readsPerTurn {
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
	case (job.State == jobs.Waiting || job.State == jobs.Starting) && job.Reason != "":
		note = waitingNote(job)
	case job.State == jobs.Running && job.Reason != "":
		note = fmt.Sprintf("job %d: %s", job.ID, job.Reason)
	}
	if note != f.pending {
		f.pending, f.since = note, time.Now()
	}
	if note != "" && (f.job.Unmet || time.Since(f.since) >= remarkDelay) {
		f.say(note)
	}
}

func (f *follower) say(note string) {
	if note == f.said {
		return
	}
	f.said = note
	if place := queueNote(f.job); place != "" && note == f.pending {
		note += "; " + place
	}
	cmdutil.Remark(f.cmd, note)
}

func waitingNote(job jobs.Job) string {
	if job.Unmet {
		return fmt.Sprintf("job %d waits for hardware: %s", job.ID, job.Reason)
	}
	return fmt.Sprintf("job %d waits: %s", job.ID, job.Reason)
}
