package cli

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs [JOB...]",
		Short: "List the scheduler's jobs, and why each waits or has ended",
		Long:  fmt.Sprintf("Jobs lists those that are named, or else all that wait or run and the last %d that have ended.", recentJobs),
	}
	connect := clientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, recentJobs)
	all := cmd.Flags().BoolP("all", "a", false, "list every job that the scheduler remembers")
	user := cmd.Flags().String("user", "", "list only the jobs of this `user`")
	asJSON := cmd.Flags().Bool("json", false, `print {"jobs":[...]}`)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids, err := parseEach(args, jobs.ParseID)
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
		if ended := recentJobs; len(ids) == 0 {
			if *all {
				ended = math.MaxInt32
			}
			if list, err = client.Jobs(cmd.Context(), *user, ended); err != nil {
				return err
			}
		}
		if *asJSON {
			return printJSON(cmd, jobs.List{Jobs: list})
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
	from, to := cmp.Or(last.Started, job.Submitted), cmp.Or(last.Ended, job.Ended, time.Now())
	return []string{
		fmt.Sprint(job.ID), job.User, job.Project, string(job.State), to.Sub(from).Round(time.Second).String(),
		last.Hostname, strings.Join(last.Devices, ","), title(job), job.Reason,
	}
}
