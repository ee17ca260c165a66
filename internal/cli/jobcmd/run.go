// Package jobcmd has the verbs with which users run jobs: the scheduler's clients.
package jobcmd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// The exit statuses that are not a job's own, as in env and docker.
const (
	statusOwnFailure = 125
	statusNoCommand  = 127
	statusSignalled  = 128
)

func ownFailure(err error) cmdutil.ExitStatus {
	return cmdutil.ExitStatus{Code: statusOwnFailure, Err: err}
}

// Run is "hotbay run".
func Run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command on the cluster, with devices of its own",
		Long: `Run queues a job, says why it waits, prints its output, and exits with its exit
status. Ctrl-C interrupts the job, and a second one stops waiting for it.

The job runs as you, in a new folder on the agent, with no standard input.
The status is 125 if Hotbay could not run it to its end, and 127 if the agent
has no such command.`,
		Example: `  hotbay run --device card -- sh -c 'stty -F $HOTBAY_DEVICE_NODES'
  hotbay run --device 'gpu:2,memory>=40GiB' --cpus 8 --mem 64GiB --where rack=r1 -- /opt/lab/train
  hotbay run --device gpu --image lab/train:v3 -- python3 /app/train.py
  hotbay run --partition main --gres gpu:2 --time 90m -- /opt/lab/train`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return ownFailure(errors.New("give a command, as in: hotbay run --device card -- env"))
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return ownFailure(err) })
	connect := cmdutil.ClientFlag(cmd)
	buildRequest := requestFlags(cmd, connect)
	detach := cmd.Flags().BoolP("detach", "d", false, "print the job's id, and do not wait")
	asJSON := cmd.Flags().Bool("json", false, "print the job as JSON: at once with --detach, else at its end in place of its output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := buildRequest(args)
		if err != nil {
			return ownFailure(err)
		}
		client, err := connect()
		if err != nil {
			return ownFailure(err)
		}
		ctx := context.WithoutCancel(cmd.Context()) // a signal stops the job, and not the requests
		stop := watchSignals()
		job, err := runUntilAborted(stop, "the job may or may not be queued", func() (jobs.Job, error) { return submit(ctx, cmd, client, request) })
		switch {
		case err != nil:
			return ownFailure(err)
		case !*detach:
			return attend(ctx, &follower{cmd: cmd, client: client, job: job, quiet: *asJSON}, stop)
		case job.Unmet:
			cmdutil.Remark(cmd, waitingNote(job))
		}
		if *asJSON {
			return cmdutil.PrintJSON(cmd, job)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), job.ID)
		return err
	}
	return cmd
}

// submit asks again if the scheduler may have taken the job and then died. The
// key keeps that from making a second one.
func submit(ctx context.Context, cmd *cobra.Command, client *jobs.Client, request jobs.Request) (jobs.Job, error) {
	const timeout = 30 * time.Second
	request.Key = rand.Text()
	job, err := client.Submit(ctx, request)
	if errors.Is(err, jobs.ErrNoScheduler) {
		return job, fmt.Errorf("%w; set $%s, or try Hotbay with: hotbay dev", err, cmdutil.SocketVariable)
	} else if err != nil && !isRefusal(err) {
		cmdutil.Remark(cmd, err.Error()+"; asking again")
	}
	deadline := time.Now().Add(timeout)
	for err != nil && !isRefusal(err) {
		if time.Now().After(deadline) {
			return job, fmt.Errorf("the job may or may not be queued, so see hotbay jobs: %w", err)
		}
		time.Sleep(cmdutil.PollInterval)
		job, err = client.Submit(ctx, request)
	}
	return job, err
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*jobs.Refusal](err)
	return is
}

// attend prints the job's output and exits with its status. A signal kills the job.
func attend(ctx context.Context, f *follower, stop *signals) error {
	id := f.job.ID
	kill := sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(ctx, stopTimeout)
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(cmdutil.PollInterval) {
			if _, err := f.client.Kill(ctx, id, jobs.KillRequest{Interrupt: stop.signal() == syscall.SIGINT}); err == nil || isRefusal(err) {
				return
			}
		}
	})
	go func() {
		<-stop.asked
		kill()
	}()
	job, err := runUntilAborted(stop, fmt.Sprintf("job %d may still be running", id), func() (jobs.Job, error) {
		err := f.follow(ctx)
		return f.job, err
	})
	if err == nil && f.quiet {
		err = cmdutil.PrintJSON(f.cmd, job)
	}
	if _, unprintable := errors.AsType[writeError](err); unprintable {
		kill()
	}
	switch {
	case errors.Is(err, syscall.EPIPE):
		return cmdutil.ExitStatus{Code: statusSignalled + int(syscall.SIGPIPE)}
	case err != nil:
		return ownFailure(err)
	default:
		return statusOf(job, stop.signal())
	}
}

// statusOf never gives 0 for a job that has failed, even if its command did.
func statusOf(job jobs.Job, stoppedBy syscall.Signal) cmdutil.ExitStatus {
	exit := ownFailure(fmt.Errorf("job %d %s: %s", job.ID, job.State, show.Text(job.Reason)))
	switch {
	case job.ExitCode != nil && (job.Cause == api.CauseExited || job.Cause == api.CauseOutOfMemory || job.State == jobs.Killed && (stoppedBy != 0 || *job.ExitCode != 0)):
		exit.Code = *job.ExitCode
	case stoppedBy != 0:
		exit.Code = statusSignalled + int(stoppedBy)
	case job.Cause == api.CauseInvalidCommand:
		exit.Code = statusNoCommand
	}
	if job.Cause == api.CauseExited && exit.Code <= statusSignalled || stoppedBy != 0 && job.Cause == api.CauseKilled {
		exit.Err = nil // the user knows
	}
	return exit
}

const (
	// echoTime is how soon a second signal is taken for the first again. Both
	// timeout and a terminal that closes send theirs twice.
	echoTime = 500 * time.Millisecond
	// stopTimeout is how long "hotbay run" waits for its job after a signal.
	stopTimeout = 15 * time.Second
)

// signals follows the signals that tell "hotbay run" to stop.
type signals struct {
	// asked is closed at the first, and aborted at the second or after a while.
	asked, aborted chan struct{}
	first          syscall.Signal
}

func watchSignals() *signals {
	s := &signals{asked: make(chan struct{}), aborted: make(chan struct{})}
	received := make(chan os.Signal, 1)
	signal.Notify(received, cmdutil.StopSignals()...)
	go func() {
		s.first, _ = (<-received).(syscall.Signal)
		close(s.asked)
		defer close(s.aborted)
		since := time.Now()
		timeUp := time.After(stopTimeout)
		for {
			select {
			case <-timeUp:
				return
			case <-received:
				if time.Since(since) > echoTime {
					return
				}
			}
		}
	}()
	return s
}

// signal is the first, or 0.
func (s *signals) signal() syscall.Signal {
	select {
	case <-s.asked:
		return s.first
	default:
		return 0
	}
}

// runUntilAborted stops waiting for the work at an abort. Its error then names the risk.
func runUntilAborted(s *signals, risk string, work func() (jobs.Job, error)) (jobs.Job, error) {
	var job jobs.Job
	done := make(chan error, 1)
	go func() {
		var err error
		job, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return job, err
	case <-s.aborted:
		return jobs.Job{}, fmt.Errorf("%s: see hotbay jobs", risk)
	}
}
