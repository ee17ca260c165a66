package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// Wait is "hotbay wait".
func Wait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait until jobs have ended, and exit with their status",
		Long: `Wait returns when all the jobs have ended, with the exit status that hotbay run would
give for the first of them that has not succeeded. For an array, that is the highest of its
points'. Ctrl-C leaves the jobs running.`,
		Example: `  id=$(hotbay run -d --array 1-200%10 -- ./train.sh) && hotbay wait "$id"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return ownFailure(errors.New("give a job, as in: hotbay wait 12"))
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return ownFailure(err) })
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, recentJobs)
	asJSON := cmd.Flags().Bool("json", false, "print each job at its end, as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return asExit(waitFor(cmd, connect, args, *asJSON)) }
	return cmd
}

func waitFor(cmd *cobra.Command, connect cmdutil.Connector, args []string, asJSON bool) error {
	ids, err := cmdutil.ParseEach(args, jobs.ParseID)
	if err != nil {
		return err
	}
	client, err := connect()
	if err != nil {
		return err
	}
	list, err := fetchJobs(cmd.Context(), client, ids)
	if err != nil {
		return err
	}
	code := 0
	for _, job := range list {
		f := follower{cmd: cmd, client: client, job: job}
		if err := f.awaitEnd(cmd.Context()); err != nil {
			return err
		}
		if asJSON {
			if err := cmdutil.PrintJSON(cmd, f.job); err != nil {
				return err
			}
		}
		if f.job.State == jobs.Finished {
			continue
		}
		cmdutil.Remark(cmd, endNote(f.job))
		if code == 0 {
			code = statusOf(f.job, 0).Code
		}
	}
	return cmdutil.ExitStatus{Code: code}
}

func (f *follower) awaitEnd(ctx context.Context) error {
	for !f.job.State.Ended() {
		if err := f.refresh(ctx, longPoll); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

func endNote(job jobs.Job) string {
	return fmt.Sprintf("job %d %s: %s", job.ID, job.State, show.Text(job.Reason))
}
