package jobcmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// recentJobs is how many ended jobs are listed without --all.
const recentJobs = 20

// Jobs is "hotbay jobs".
func Jobs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs [JOB...]",
		Short: "List the scheduler's jobs, and why each waits or has ended",
		Long:  fmt.Sprintf("Jobs lists those that are named, or else all that wait or run and the last %d that have ended.", recentJobs),
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, recentJobs)
	all := cmd.Flags().BoolP("all", "a", false, "list every job that the scheduler remembers")
	user := cmd.Flags().String("user", "", "list only the jobs of this `user`")
	asJSON := cmd.Flags().Bool("json", false, `print {"jobs":[...]}`)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids, err := cmdutil.ParseEach(args, jobs.ParseID)
		if err != nil {
			return err
		}
		client, err := connect()
		if err != nil {
			return err
		}
		list := make([]jobs.Job, len(ids))
		for i, id := range ids {
			if list[i], err = client.Job(cmd.Context(), id); err != nil {
				return err
			}
		}
		if len(ids) == 0 {
			ended := recentJobs
			if *all {
				ended = math.MaxInt32
			}
			if list, err = client.Jobs(cmd.Context(), *user, ended); err != nil {
				return err
			}
		}
		if *asJSON {
			return cmdutil.PrintJSON(cmd, jobs.List{Jobs: list})
		}
		rows := [][]string{{"JOB", "USER", "PROJECT", "STATE", "TIME", "AGENT", "DEVICES", "NAME", "REASON"}}
		for _, job := range list {
			rows = append(rows, jobRow(job))
		}
		return show.Table(cmd.OutOrStdout(), rows)
	}
	return cmd
}

// jobRow gives the time that a job has waited or, once it has started, has run.
func jobRow(job jobs.Job) []string {
	last := job.Last()
	if job.State == jobs.Waiting {
		last = jobs.Attempt{}
	}
	took := cmp.Or(last.Ended, job.Ended, time.Now()).Sub(cmp.Or(last.Started, job.Submitted))
	return []string{
		fmt.Sprint(job.ID), job.User, job.Project, string(job.State), took.Round(time.Second).String(),
		last.Hostname, last.NamedDevices(), title(job), cmp.Or(job.Reason, timeLeft(job)),
	}
}

// title is a job's name or else its command, short enough for a table.
func title(job jobs.Job) string {
	const width = 32
	text := []rune(show.Text(cmp.Or(job.Name, strings.Join(job.Command, " "))))
	if len(text) > width {
		return string(text[:width-3]) + "..."
	}
	return string(text)
}

// Logs is "hotbay logs".
func Logs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print the output of one of your jobs",
		Long: `Logs prints what a job's latest attempt has written, each stream to its own.
The output stays on the agent, for as long as Mesos keeps the sandbox.`,
		Args: cobra.ExactArgs(1),
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, recentJobs)
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job has ended; Ctrl-C leaves it running")
	attempt := cmd.Flags().Int("attempt", 0, "the attempt's `number`, from 1, if the job was placed again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		l, job, err := linkTo(cmd, connect, args[0])
		if err != nil {
			return err
		}
		id, f := job.ID, follower{cmd: cmd, client: l.client, job: job}
		// This refuses another's job, or a missing attempt, even with no output yet.
		if _, err := f.client.Output(cmd.Context(), id, *attempt, jobs.Stderr, 0); err != nil {
			return err
		}
		f.finished = max(cmp.Or(*attempt, len(f.job.Attempts))-1, 0)
		if *follow {
			return f.follow(cmd.Context())
		} else if len(f.job.Attempts) == 0 {
			cmdutil.Remark(cmd, fmt.Sprintf("job %d has not run: %s", id, f.job.Reason))
			return nil
		}
		f.resetPush()
		for more := true; more; {
			more, err = f.poll(cmd.Context())
		}
		return err
	}
	return cmd
}

// Kill is "hotbay kill".
func Kill() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill JOB...",
		Short: "End jobs, or take them out of the queue",
		Long: `Kill sends a job's processes SIGTERM, and SIGKILL three seconds later. It returns
once the scheduler has stored that wish, and the job may end a little after.`,
		Args: cobra.MinimumNArgs(1),
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, 0)
	asJSON := cmd.Flags().Bool("json", false, "print each job as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		ids, err := cmdutil.ParseEach(args, jobs.ParseID)
		for _, id := range ids {
			job, failure := client.Kill(cmd.Context(), id, jobs.KillRequest{})
			if failure == nil && *asJSON {
				failure = cmdutil.PrintJSON(cmd, job)
			} else if failure == nil && job.State.Ended() && job.State != jobs.Killed {
				cmdutil.Remark(cmd, fmt.Sprintf("job %d had %s already", id, job.State))
			}
			err = errors.Join(err, failure)
		}
		return err
	}
	return cmd
}

// completeJobs offers the ids of the jobs that have not ended, and of that many that have.
func completeJobs(connect cmdutil.Connector, ended int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		client, err := connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		list, _ := client.Jobs(cmd.Context(), "", ended) // a shell has no place for the error
		for _, job := range list {
			if job.Command != nil { // it is the caller's own
				ids = append(ids, cobra.CompletionWithDesc(fmt.Sprint(job.ID), fmt.Sprintf("%s: %s", job.State, title(job))))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
