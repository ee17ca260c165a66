package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
)

func killCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill JOB...",
		Short: "End jobs, or take them out of the queue",
		Long: `Kill sends a job's processes SIGTERM, and SIGKILL three seconds later. It returns
once the scheduler has stored that wish, and the job may end a little after.`,
		Args: cobra.MinimumNArgs(1),
	}
	connect := clientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, 0)
	asJSON := cmd.Flags().Bool("json", false, "print each job as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		ids, err := parseEach(args, jobs.ParseID)
		for _, id := range ids {
			job, failure := client.Kill(cmd.Context(), id, jobs.KillRequest{})
			if failure == nil && *asJSON {
				failure = printJSON(cmd, job)
			} else if failure == nil && job.State.Ended() && job.State != jobs.Killed {
				remark(cmd, fmt.Sprintf("job %d had %s already", id, job.State))
			}
			err = errors.Join(err, failure)
		}
		return err
	}
	return cmd
}
