package jobcmd

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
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
		Long: fmt.Sprintf(`Jobs lists those that are named, or else all that wait or run and the last %d that have ended.
With --state or --array it lists all that match.`, recentJobs),
		Example: `  hotbay jobs --user alice --state waiting
  hotbay jobs --array 12 --state failed`,
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, recentJobs)
	buildFilter := filterFlags(cmd)
	all := cmd.Flags().BoolP("all", "a", false, "list every job that the scheduler remembers")
	limit := cmd.Flags().Uint("limit", 0, "list at most this `number` of jobs")
	from := cmd.Flags().Uint64("from", 0, "start the list at this `id`")
	asJSON := cmd.Flags().Bool("json", false, `print {"jobs":[...]}`)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids, badID := cmdutil.ParseEach(args, jobs.ParseID)
		filter, badFilter := buildFilter()
		if err := cmp.Or(badID, badFilter); err != nil {
			return err
		}
		if len(ids) > 0 && !filter.IsEmpty() {
			return errJobsAndFilter
		}
		client, err := connect()
		if err != nil {
			return err
		}
		query := jobs.Query{Filter: filter, Ended: recentJobs, From: jobs.ID(*from), Limit: int(min(*limit, math.MaxInt32))}
		if *all || filter.Array != 0 || len(filter.States) > 0 {
			query.Ended = jobs.AllEnded
		}
		var list jobs.List
		if len(ids) > 0 {
			list.Jobs, err = fetchJobs(cmd.Context(), client, ids)
		} else {
			list, err = listJobs(cmd.Context(), client, query)
		}
		if err != nil {
			return err
		} else if *asJSON {
			return cmdutil.PrintJSON(cmd, list)
		}
		return printJobs(cmd, list)
	}
	return cmd
}

func fetchJobs(ctx context.Context, client *jobs.Client, ids []jobs.ID) (list []jobs.Job, err error) {
	list = make([]jobs.Job, len(ids))
	for i, id := range ids {
		if list[i], err = client.Job(ctx, id); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// listJobs takes a limit of any size. An array whose points are wanted comes before them.
func listJobs(ctx context.Context, client *jobs.Client, query jobs.Query) (jobs.List, error) {
	list, most := jobs.List{Jobs: []jobs.Job{}}, cmp.Or(query.Limit, math.MaxInt32)
	if query.Array != 0 {
		array, err := client.Job(ctx, query.Array)
		if err != nil {
			return list, err
		} else if array.Array == nil {
			return list, fmt.Errorf("job %d is not an array", array.ID)
		}
		itself := query.Filter
		itself.Array = 0
		if array.ID >= query.From && itself.Matches(&array) {
			list.Jobs = append(list.Jobs, array)
		}
	}
	query.Limit = min(most, jobs.MaxPage-1) + 1 // one more tells where the rest starts
	for job, err := range client.All(ctx, query) {
		if err != nil {
			return list, err
		}
		if len(list.Jobs) == most {
			list.Next = job.ID
			break
		}
		if job.ID >= query.From { // an old scheduler sends all
			list.Jobs = append(list.Jobs, job)
		}
	}
	return list, nil
}

func printJobs(cmd *cobra.Command, list jobs.List) error {
	rows := [][]string{{"JOB", "USER", "PROJECT", "STATE", "TIME", "AGENT", "DEVICES", "NAME", "REASON"}}
	for _, job := range list.Jobs {
		rows = append(rows, jobRow(job))
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	if err := cmp.Or(show.Table(out, rows), out.Flush()); err != nil {
		return err
	}
	if list.Next != 0 {
		cmdutil.Remark(cmd, fmt.Sprintf("there are more: go on with --from %d", list.Next))
	}
	return nil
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
		last.Hostname, last.NamedDevices(), title(job), reasonCell(job),
	}
}

// reasonCell has an array's progress, a job's reason and its place in the queue, and what it has used.
func reasonCell(job jobs.Job) string {
	var parts []string
	if job.Array != nil && (!job.State.Ended() || job.Command == nil) { // else the reason has it
		parts = append(parts, job.Progress.String())
	}
	parts = append(parts, cmp.Or(job.Reason, timeLeft(job)), queueNote(job))
	if used := job.Last().Usage; job.State.Ended() && used != (api.Usage{}) {
		parts = append(parts, fmt.Sprintf("used %s of CPU and at most %.0f MiB", time.Duration(used.CPUTime).Round(10*time.Millisecond), math.Ceil(used.PeakMem)))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// queueNote is like "number 3 in the queue, should start by 14:05".
func queueNote(job jobs.Job) string {
	if job.Position == 0 {
		return ""
	}
	note := fmt.Sprintf("number %d in the queue", job.Position)
	if job.EstimatedStart.IsZero() {
		return note
	}
	layout := time.TimeOnly
	if time.Until(job.EstimatedStart) > 12*time.Hour {
		layout = time.DateTime
	}
	return note + ", should start by " + job.EstimatedStart.Local().Format(layout)
}

// title is a job's name or else its command, short enough for a table, and its indexes.
func title(job jobs.Job) string {
	const width = 32
	text := []rune(show.Text(cmp.Or(job.Name, strings.Join(job.Command, " "))))
	if len(text) > width {
		text = append(text[:width-3], []rune("...")...)
	}
	switch {
	case job.Array != nil:
		return fmt.Sprintf("%s[%.20s]", string(text), job.Array)
	case job.Point.Array != 0:
		return fmt.Sprintf("%s[%d]", string(text), job.Point.Index)
	default:
		return string(text)
	}
}

// Logs is "hotbay logs".
func Logs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print the output of one of your jobs",
		Long: `Logs prints what a job's latest attempt has written, each stream to its own.
The output stays on the agent, for as long as its keep_folders says, a week by default.`,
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
		f.finished = max(cmp.Or(*attempt, f.job.LastNumber())-1, 0)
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

// completeJobs offers the ids of the jobs that have not ended, and of that many that have.
func completeJobs(connect cmdutil.Connector, ended int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		client, err := connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		list, _ := client.Page(cmd.Context(), jobs.Query{Ended: ended, Limit: jobs.MaxPage, Newest: true}) // a shell has no place for the error
		slices.SortFunc(list.Jobs, func(a, b jobs.Job) int { return cmp.Compare(a.ID, b.ID) })
		for _, job := range list.Jobs {
			if job.Command != nil { // it is the caller's own
				ids = append(ids, cobra.CompletionWithDesc(fmt.Sprint(job.ID), fmt.Sprintf("%s: %s", job.State, title(job))))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}
