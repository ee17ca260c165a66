package jobcmd

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
)

// Kill is "hotbay kill".
func Kill() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill JOB...",
		Short: "End jobs, or take them out of the queue",
		Long: `Kill sends a job's processes SIGTERM, and SIGKILL after the job's --grace, or three seconds.
It returns once the scheduler has stored that wish, and the job may end a little after.

In place of ids, flags choose among your own jobs, or with --user among another's.`,
		Example: `  hotbay kill 12
  hotbay kill --name 'sweep-*' --state waiting`,
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, 0)
	buildFilter := filterFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, `print each job as a line of JSON or, with flags that choose them, {"jobs":NUMBER}`)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		filter, err := buildFilter()
		switch {
		case err != nil:
			return err
		case len(args) > 0 && !filter.IsEmpty():
			return errJobsAndFilter
		case len(args) == 0 && filter.IsEmpty():
			return errors.New("give a job, or choose some with --array, --name, --state, --project or --user")
		}
		for _, flag := range []string{"user", "project", "name", "state"} {
			// A script's variable that is not set must not widen the choice.
			if value := cmd.Flag(flag).Value.String(); cmd.Flags().Changed(flag) && (value == "" || value == "[]") {
				return fmt.Errorf("--%s is empty", flag)
			}
		}
		client, err := connect()
		if err != nil {
			return err
		}
		if len(args) == 0 {
			return killMatching(cmd, client, filter, *asJSON)
		}
		return killNamed(cmd, client, args, *asJSON)
	}
	return cmd
}

func killNamed(cmd *cobra.Command, client *jobs.Client, args []string, asJSON bool) error {
	ids, err := cmdutil.ParseEach(args, jobs.ParseID)
	for _, id := range ids {
		job, failure := client.Kill(cmd.Context(), id, jobs.KillRequest{})
		if failure == nil && asJSON {
			failure = cmdutil.PrintJSON(cmd, job)
		} else if failure == nil && job.State.Ended() && job.State != jobs.Killed {
			cmdutil.Remark(cmd, fmt.Sprintf("job %d had %s already", id, job.State))
		}
		err = errors.Join(err, failure)
	}
	return err
}

func killMatching(cmd *cobra.Command, client *jobs.Client, filter jobs.Filter, asJSON bool) error {
	killings, err := client.KillAll(cmd.Context(), filter)
	switch {
	case jobs.StatusOf(err) == http.StatusNotFound && filter.Array == 0:
		return errors.New("the scheduler is too old to choose the jobs: give their ids")
	case err != nil:
		return err
	case asJSON:
		return cmdutil.PrintJSON(cmd, killings)
	case killings.Jobs == 1:
		cmdutil.Remark(cmd, "killing 1 job")
	default:
		cmdutil.Remark(cmd, fmt.Sprintf("killing %d jobs", killings.Jobs))
	}
	return nil
}
