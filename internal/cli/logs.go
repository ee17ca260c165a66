package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
)

// recentJobs is how many that have ended are listed without --all.
const recentJobs = 20

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print the output of one of your jobs",
		Long: `Logs prints what a job's latest attempt has written, each stream to its own.
The output stays on the agent, for as long as Mesos keeps the sandbox.`,
		Args: cobra.ExactArgs(1),
	}
	connect := clientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, recentJobs)
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job has ended; Ctrl-C leaves it running")
	attempt := cmd.Flags().Int("attempt", 0, "the attempt's `number`, from 1, if the job was placed again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := jobs.ParseID(args[0])
		if err != nil {
			return err
		}
		client, err := connect()
		if err != nil {
			return err
		}
		f := follower{cmd: cmd, client: client}
		if f.job, err = f.client.Job(cmd.Context(), id); err != nil {
			return err
		}
		// This refuses another's job, or a missing attempt, even with no output yet.
		if _, err := f.client.Output(cmd.Context(), id, *attempt, jobs.Stderr, 0); err != nil {
			return err
		}
		if f.finished = max(cmp.Or(*attempt, len(f.job.Attempts))-1, 0); *follow {
			return f.follow(cmd.Context())
		} else if len(f.job.Attempts) == 0 {
			remark(cmd, fmt.Sprintf("job %d has not run: %s", id, f.job.Reason))
			return nil
		}
		for more := true; more; {
			more, err = f.print(cmd.Context())
		}
		return err
	}
	return cmd
}
