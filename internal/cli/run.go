package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// The exit statuses that are not a job's own, as in env and docker.
const (
	statusOwnFailure = 125
	statusNoCommand  = 127
	statusSignalled  = 128
)

func runCommand() *cobra.Command {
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
				return exitStatus{statusOwnFailure, errors.New("give a command, as in: hotbay run --device card -- env")}
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitStatus{statusOwnFailure, err} })
	connect := clientFlag(cmd)
	buildRequest := requestFlags(cmd, connect)
	detach := cmd.Flags().BoolP("detach", "d", false, "print the job's id, and do not wait")
	asJSON := cmd.Flags().Bool("json", false, "print the job as JSON: at once with --detach, else at its end in place of its output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := buildRequest(args)
		if err != nil {
			return exitStatus{statusOwnFailure, err}
		}
		client, err := connect()
		if err != nil {
			return exitStatus{statusOwnFailure, err}
		}
		ctx, stop := context.WithoutCancel(cmd.Context()), watchSignals()
		job, err := unlessImpatient(stop, "the job may or may not be queued", func() (jobs.Job, error) { return submit(ctx, cmd, client, request) })
		switch {
		case err != nil:
			return exitStatus{statusOwnFailure, err}
		case !*detach:
			return attend(ctx, &follower{cmd: cmd, client: client, job: job, quiet: *asJSON}, stop)
		case job.Unmet:
			remark(cmd, waitingNote(job))
		}
		if *asJSON {
			return printJSON(cmd, job)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), job.ID)
		return err
	}
	return cmd
}

// submit asks again if the scheduler may have taken the job and then died. The
// key keeps that from making a second one.
func submit(ctx context.Context, cmd *cobra.Command, client *jobs.Client, request jobs.Request) (jobs.Job, error) {
	const patience = 30 * time.Second
	request.Key = rand.Text()
	job, err := client.Submit(ctx, request)
	if errors.Is(err, jobs.ErrNoScheduler) {
		return job, fmt.Errorf("%w; set $%s, or try Hotbay with: hotbay dev", err, socketVariable)
	} else if err != nil && !isRefusal(err) {
		remark(cmd, err.Error()+"; asking again")
	}
	for giveUp := time.Now().Add(patience); err != nil && !isRefusal(err); job, err = client.Submit(ctx, request) {
		if time.Now().After(giveUp) {
			return job, fmt.Errorf("the job may or may not be queued, so see hotbay jobs: %w", err)
		}
		time.Sleep(pollInterval)
	}
	return job, err
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*jobs.Refusal](err)
	return is
}

// attend stands in for the job: it ends as the job does, and the job ends with it.
func attend(ctx context.Context, f *follower, stop *stopping) error {
	id := f.job.ID
	kill := sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(ctx, stopPatience)
		defer cancel()
		for ; ctx.Err() == nil; time.Sleep(pollInterval) {
			if _, err := f.client.Kill(ctx, id, jobs.KillRequest{Interrupt: stop.signal() == syscall.SIGINT}); err == nil || isRefusal(err) {
				return
			}
		}
	})
	go func() {
		<-stop.asked
		kill()
	}()
	job, err := unlessImpatient(stop, fmt.Sprintf("job %d may still be running", id), func() (jobs.Job, error) {
		err := f.follow(ctx)
		return f.job, err
	})
	if err == nil && f.quiet {
		err = printJSON(f.cmd, job)
	}
	if _, unprintable := errors.AsType[writeError](err); unprintable {
		kill()
	}
	switch {
	case errors.Is(err, syscall.EPIPE):
		return exitStatus{statusSignalled + int(syscall.SIGPIPE), nil}
	case err != nil:
		return exitStatus{statusOwnFailure, err}
	default:
		return statusOf(job, stop.signal())
	}
}

// statusOf never gives 0 for a job that has failed, even if its command did.
func statusOf(job jobs.Job, stoppedBy syscall.Signal) exitStatus {
	exit := exitStatus{statusOwnFailure, fmt.Errorf("job %d %s: %s", job.ID, job.State, show.Text(job.Reason))}
	switch {
	case job.ExitCode != nil && (job.Cause == api.CauseExited || job.Cause == api.CauseOutOfMemory || job.State == jobs.Killed && (stoppedBy != 0 || *job.ExitCode != 0)):
		exit.code = *job.ExitCode
	case stoppedBy != 0:
		exit.code = statusSignalled + int(stoppedBy)
	case job.Cause == api.CauseInvalidCommand:
		exit.code = statusNoCommand
	}
	if job.Cause == api.CauseExited && exit.code <= statusSignalled || stoppedBy != 0 && job.Cause == api.CauseKilled {
		exit.err = nil // the user knows
	}
	return exit
}
