package statecmd

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/internal/show"
)

const defaultStateDir = "/var/lib/hotbay/scheduler"

// Restore is "hotbay restore".
func Restore() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup in place of the queue of a scheduler that has stopped",
		Long: `Restore checks a file from hotbay backup, and makes it the queue. It keeps the file that it
replaces. New jobs get ids beyond those that were given out after the backup.`,
		Example: `  sudo hotbay restore /var/backups/hotbay-queue.db --kill-waiting`,
		Args:    cobra.ExactArgs(1),
	}
	repair := repairFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		outcome, err := repair().Restore(args[0])
		if err != nil {
			return err
		}
		return printLines(cmd.OutOrStdout(), describeResult(outcome, repair(), true))
	}
	return cmd
}

// Salvage is "hotbay salvage".
func Salvage() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage",
		Short: "Keep what is intact in the damaged queue of a scheduler that has stopped",
		Long: `Salvage makes a new queue of the jobs and the usage that are intact, and says what is lost.
It keeps the damaged file, and changes nothing if there is no damage. No id is given out again.`,
		Example: `  sudo hotbay salvage --dry-run
  sudo hotbay salvage`,
		Args: cobra.NoArgs,
	}
	repair := repairFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		outcome, err := repair().Salvage()
		if err != nil {
			return err
		} else if outcome.Damage == nil {
			return printLines(cmd.OutOrStdout(), []string{fmt.Sprintf("The queue is intact, and has %s. Nothing was changed.", counted(outcome.Jobs, "job"))})
		}
		lines := append([]string{fmt.Sprintf("The queue cannot be opened: %v.", outcome.Damage)}, describeLoss(outcome.Loss)...)
		lines = append(lines, describeResult(outcome, repair(), outcome.Loss.Unknown || outcome.Loss.Writes > 0)...)
		if err := printLines(cmd.OutOrStdout(), lines); err != nil || !repair().DryRun {
			return err
		}
		return cmdutil.ExitStatus{Code: 1}
	}
	return cmd
}

// repairFlags returns a function that gives the repair, once flags are parsed.
func repairFlags(cmd *cobra.Command) func() store.Repair {
	var repair store.Repair
	flags := cmd.Flags()
	flags.StringVar(&repair.Dir, "state-dir", "", "the scheduler's `folder` (default: that of your own hotbay up, else "+defaultStateDir+")")
	flags.BoolVar(&repair.DryRun, "dry-run", false, "say what would be done, and change nothing")
	flags.BoolVar(&repair.KillWaiting, "kill-waiting", false, "kill the jobs that wait, so that none can run a second time")
	return func() store.Repair {
		if repair.Dir != "" {
			return repair
		}
		repair.Dir = defaultStateDir
		if _, err := os.Stat(cmdutil.OwnDir()); err == nil && os.Geteuid() != 0 {
			repair.Dir = cmdutil.OwnDir()
		}
		return repair
	}
}

func describeLoss(loss store.Loss) (lines []string) {
	switch {
	case loss.Jobs > len(loss.IDs) && len(loss.IDs) > 0:
		lines = append(lines, fmt.Sprintf("Lost: %s, among them %s.", counted(loss.Jobs, "job"), ranges(loss.IDs)))
	case loss.Jobs > len(loss.IDs):
		lines = append(lines, fmt.Sprintf("Lost: %s, whose ids are lost too.", counted(loss.Jobs, "job")))
	case loss.Jobs > 0:
		lines = append(lines, fmt.Sprintf("Lost: %s (%s).", counted(loss.Jobs, "job"), ranges(loss.IDs)))
	}
	if loss.UsageRows > 0 {
		lines = append(lines, fmt.Sprintf("Lost: %s of usage. A row is one user, project and class on one day.", counted(loss.UsageRows, "row")))
	}
	if loss.Writes > 0 {
		lines = append(lines, fmt.Sprintf("Lost: the last %s, with any job that was submitted then.", counted(int(loss.Writes), "write")))
	}
	if loss.Framework {
		lines = append(lines, "Lost: the framework's id and the fair shares. If jobs were running, tear the old framework down in Mesos.")
	}
	if loss.Unknown {
		lines = append(lines, "The file cannot show whether more is lost or has changed.")
	}
	if len(lines) == 0 {
		return []string{"No job and no usage is lost."}
	}
	return lines
}

// ranges writes ids that are in order as 3, 7-9.
func ranges(ids []jobs.ID) string {
	var parts []string
	for len(ids) > 0 {
		n := 1
		for n < len(ids) && ids[n] == ids[n-1]+1 {
			n++
		}
		if n == 1 {
			parts = append(parts, fmt.Sprint(ids[0]))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", ids[0], ids[n-1]))
		}
		ids = ids[n:]
	}
	return strings.Join(parts, ", ")
}

// describeResult takes whether the jobs may be as they were earlier.
func describeResult(outcome store.Outcome, repair store.Repair, mayBeStale bool) []string {
	lines := []string{fmt.Sprintf("The new queue in %s has %s, and the next job gets the id %d.", repair.Dir, counted(outcome.Jobs, "job"), outcome.NextID)}
	switch waiting := counted(outcome.Waiting, "waiting job"); {
	case outcome.Waiting == 0:
	case repair.KillWaiting:
		lines = append(lines, fmt.Sprintf("The scheduler will kill %s.", waiting))
	case mayBeStale:
		lines = append(lines, fmt.Sprintf("%s may have run since, and would run again. --kill-waiting prevents that.", waiting))
	}
	if repair.DryRun {
		return append(lines, "This was a dry run: nothing was changed.")
	} else if outcome.Former != "" {
		return append(lines, "The former file is kept as "+outcome.Former+".")
	}
	return lines
}

func printLines(w io.Writer, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, show.Text(line)); err != nil {
			return err
		}
	}
	return nil
}
