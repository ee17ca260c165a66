package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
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

The job runs as you, in an empty folder on the agent, with no standard input.
The status is 125 if Hotbay could not run it to its end, and 127 if the agent
has no such command.`,
		Example: `  hotbay run --device card -- sh -c 'stty -F $HOTBAY_DEVICE_NODES'
  hotbay run --device 'gpu:2,memory>=40GiB' --cpus 8 --mem 64GiB --where rack=r1 -- /opt/lab/train`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("give a command, as in: hotbay run --device card -- env")
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	connect := clientFlag(cmd)
	buildRequest := requestFlags(cmd, connect)
	detach := cmd.Flags().BoolP("detach", "d", false, "print the job's id, and do not wait")
	asJSON := cmd.Flags().Bool("json", false, "print the job as JSON: at once with --detach, else at its end in place of its output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := buildRequest(args)
		if err != nil {
			return exitStatus{statusOwnFailure, err}
		}
		// A signal must not come between queueing the job and learning its id.
		signals := make(chan os.Signal, 2)
		signal.Notify(signals, stopSignals()...)
		ctx, client := context.WithoutCancel(cmd.Context()), connect()
		job, err := submit(ctx, client, request)
		switch {
		case err != nil:
			return exitStatus{statusOwnFailure, err}
		case !*detach:
			return attend(ctx, &follower{cmd: cmd, client: client, job: job, quiet: *asJSON}, signals)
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
func submit(ctx context.Context, client *jobs.Client, request jobs.Request) (jobs.Job, error) {
	const patience = 30 * time.Second
	request.Key = rand.Text()
	job, err := client.Submit(ctx, request)
	if errors.Is(err, jobs.ErrNoScheduler) {
		return job, fmt.Errorf("%w; set $%s, or try Hotbay with: hotbay dev", err, socketVariable)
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
func attend(ctx context.Context, f *follower, signals <-chan os.Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	id, done := f.job.ID, make(chan error, 1)
	go func() { done <- f.follow(ctx) }()
	var stoppedBy syscall.Signal
	for {
		select {
		case received := <-signals:
			if stoppedBy != 0 {
				return exitStatus{statusSignalled + int(stoppedBy), fmt.Errorf("job %d may still be running: see hotbay jobs", id)}
			}
			stoppedBy, _ = received.(syscall.Signal)
			go insistOnKill(ctx, f.client, id, jobs.KillRequest{Interrupt: stoppedBy == syscall.SIGINT})
		case err := <-done:
			if errors.Is(err, syscall.EPIPE) {
				_, err := f.client.Kill(ctx, id, jobs.KillRequest{})
				return exitStatus{statusSignalled + int(syscall.SIGPIPE), err}
			} else if err == nil && f.quiet {
				err = printJSON(f.cmd, f.job)
			}
			if err != nil {
				return exitStatus{statusOwnFailure, fmt.Errorf("stopped following job %d: %w", id, err)}
			}
			return statusOf(f.job, stoppedBy)
		}
	}
}

func insistOnKill(ctx context.Context, client *jobs.Client, id jobs.ID, how jobs.KillRequest) {
	for ctx.Err() == nil {
		if _, err := client.Kill(ctx, id, how); err == nil || isRefusal(err) {
			return
		}
		time.Sleep(pollInterval)
	}
}

// statusOf never gives 0 for a job that has failed, even if its command did.
func statusOf(job jobs.Job, stoppedBy syscall.Signal) exitStatus {
	exit := exitStatus{statusOwnFailure, fmt.Errorf("job %d %s: %s", job.ID, job.State, show.Text(job.Reason))}
	switch {
	case job.ExitCode != nil && (*job.ExitCode != 0 || job.State == jobs.Finished || stoppedBy != 0):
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
