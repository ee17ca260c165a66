package jobcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// leaseCPUs is less than a job's, since a lease is idle for most of its time.
const leaseCPUs = "0.25"

// Lease is "hotbay lease".
func Lease() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lease {--device REQUEST [--for DURATION] | JOB [--extend DURATION]}",
		Short: "Hold a device for a while, for many exec and cp commands",
		Long: `Lease queues a job that only holds its devices, prints its id, and returns when it has
them. Work in it with hotbay exec and hotbay cp, and give it back with hotbay kill.
It lasts through any unplug, until its time is up.

With a JOB it shows how much time is left, and with --extend adds to that.`,
		Example: `  job=$(hotbay lease --device board --for 1h)
  hotbay cp fw.bin $job:
  hotbay exec -it $job -- sh
  hotbay lease $job --extend 30m`,
		Args: cobra.MaximumNArgs(1),
	}
	l := lease{cmd: cmd, connect: cmdutil.ClientFlag(cmd), length: time.Hour}
	l.buildRequest = requestFlags(cmd, l.connect)
	flags := cmd.Flags()
	cmdutil.DurationFlag(cmd, &l.length, "for", "how long it lasts once it has its devices, as a `duration`")
	cmdutil.DurationFlag(cmd, &l.extension, "extend", "add this `duration` to the lease JOB")
	flags.BoolVarP(&l.detach, "detach", "d", false, "do not wait until it has its devices")
	flags.BoolVar(&l.asJSON, "json", false, "print the job as JSON, in place of its id")
	flags.Lookup("time").Usage = "the most that it can be extended to, as a `duration` (default: the policy's max_lease)"
	cpus := flags.Lookup("cpus")
	cpus.DefValue = leaseCPUs
	_ = cpus.Value.Set(leaseCPUs) // it is a number
	for _, name := range []string{"retries", "partition", "nodes", "gres", "account", "sbatch"} {
		flags.Lookup(name).Hidden = true
	}
	for _, flag := range sbatchFlags {
		flags.Lookup(flag[0]).Hidden = true
	}
	cmd.ValidArgsFunction = completeJobs(l.connect, 0)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 1 && (flags.Changed("device") || flags.Changed("for")):
			return errors.New("give either --device for a new lease, or a JOB: to make that longer, use --extend")
		case len(args) == 1:
			return l.show(args[0])
		case !flags.Changed("device") || flags.Changed("extend"):
			return errors.New("give --device for a new lease, or the JOB of one, as in: hotbay lease --device board --for 1h")
		case l.length <= 0:
			return errors.New("--for must be more than zero")
		default:
			return l.take()
		}
	}
	return cmd
}

type lease struct {
	cmd               *cobra.Command
	connect           cmdutil.Connector
	buildRequest      func(command []string) (jobs.Request, error)
	length, extension time.Duration
	detach, asJSON    bool
}

func (l *lease) take() error {
	request, err := l.buildRequest(jobs.LeaseCommand())
	if err != nil {
		return err
	}
	request.Lease, request.Name = api.Duration(l.length), cmp.Or(request.Name, "lease")
	client, err := l.connect()
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(l.cmd.Context())
	job, err := submit(ctx, l.cmd, client, request)
	if err != nil {
		return err
	} else if !l.asJSON {
		fmt.Fprintln(l.cmd.OutOrStdout(), job.ID)
	}
	f := follower{cmd: l.cmd, client: client, job: job}
	for !l.detach && f.job.State != jobs.Running && !f.job.State.Ended() {
		f.narrate()
		if err := f.refresh(l.cmd.Context(), time.Second); err != nil {
			_, failure := client.Kill(ctx, job.ID, jobs.KillRequest{}) // nobody would know that it has begun
			return errors.Join(err, failure)
		}
	}
	return l.report(f.job, cmdutil.Remark)
}

func (l *lease) show(arg string) error {
	link, job, err := linkTo(l.cmd, l.connect, arg)
	if err == nil && l.cmd.Flags().Changed("extend") {
		job, err = link.client.Extend(l.cmd.Context(), job.ID, l.extension)
	}
	if err != nil {
		return err
	} else if job.Lease == 0 {
		return fmt.Errorf("job %d is not a lease", job.ID)
	}
	return l.report(job, func(cmd *cobra.Command, text string) { fmt.Fprintln(cmd.OutOrStdout(), show.Text(text)) })
}

// report fails for a lease that is over.
func (l *lease) report(job jobs.Job, say func(*cobra.Command, string)) (err error) {
	switch last := job.Last(); {
	case l.asJSON:
		err = cmdutil.PrintJSON(l.cmd, job)
	case job.State == jobs.Running:
		say(l.cmd, fmt.Sprintf("job %d has %s on %s: %s", job.ID, last.NamedDevices(), last.Hostname, timeLeft(job)))
	case !job.State.Ended() && job.Reason != "":
		say(l.cmd, waitingNote(job))
	}
	if job.State.Ended() {
		return printable(fmt.Errorf("lease %d is over: %s", job.ID, job.Reason))
	}
	return err
}

// timeLeft is "" for a job that is not a running lease.
func timeLeft(job jobs.Job) string {
	if job.Expires.IsZero() {
		return ""
	}
	return fmt.Sprintf("%s left, until %s", max(time.Until(job.Expires), 0).Round(time.Second), job.Expires.Local().Format("15:04"))
}
