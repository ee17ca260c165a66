package clustercmd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/show"
)

// topInterval is the pause between two tables of "hotbay top --watch".
const topInterval = 2 * time.Second

// Top is "hotbay top".
func Top() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [JOB]",
		Short: "Show what running jobs use: CPUs, memory and their devices",
		Long: `Top has the hosts measure their jobs for half a second. CPUS and MEMORY are what a job
uses now, and what it was given. A job in Slurm's queue is not shown.`,
		Args: cobra.MaximumNArgs(1),
	}
	connect := cmdutil.ClientFlag(cmd)
	var filter jobs.TopFilter
	cmd.Flags().StringVar(&filter.User, "user", "", "show only the jobs of this `user`")
	cmd.Flags().StringVar(&filter.Agent, "agent", "", "show only those on the agent with this `hostname` or id")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one document on each line")
	watch := cmd.Flags().BoolP("watch", "w", false, "measure again every 2 s, until interrupted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := connect()
		if err == nil && len(args) > 0 {
			filter.Job, err = jobs.ParseID(args[0])
		}
		for err == nil {
			if err = showTop(cmd, client, filter, *asJSON); err != nil || !*watch {
				break
			}
			select {
			case <-time.After(topInterval):
			case <-cmd.Context().Done():
			}
			if !*asJSON {
				fmt.Fprintln(cmd.OutOrStdout())
			}
		}
		if *watch && cmd.Context().Err() != nil {
			return nil
		}
		return printable(err)
	}
	return cmd
}

func showTop(cmd *cobra.Command, client *jobs.Client, filter jobs.TopFilter, asJSON bool) error {
	top, err := client.Top(cmd.Context(), filter)
	if err != nil {
		return err
	} else if asJSON {
		return cmdutil.PrintJSON(cmd, top)
	}
	rows := [][]string{{"JOB", "NAME", "USER", "AGENT", "CPUS", "MEMORY", "PEAK", "CPU TIME", "DEVICES"}}
	for _, j := range top.Jobs {
		var devices []string
		for _, d := range j.Devices {
			devices = append(devices, deviceUsage(d))
		}
		rows = append(rows, []string{
			fmt.Sprint(j.ID), j.Name, j.User, j.Hostname, fmt.Sprintf("%.2f/%g", j.CPUs, j.GivenCPUs), memory(j.Mem) + "/" + memory(j.GivenMem),
			memory(j.PeakMem), time.Duration(j.CPUTime).Round(100 * time.Millisecond).String(), strings.Join(devices, ", "),
		})
	}
	err = show.Table(cmd.OutOrStdout(), rows)
	for _, agent := range top.Unmeasured {
		cmdutil.Remark(cmd, "the jobs on "+agent.Hostname+" are missing: "+agent.Reason)
	}
	if filter.Job != 0 && len(top.Jobs)+len(top.Unmeasured) == 0 {
		cmdutil.Remark(cmd, fmt.Sprintf("job %d is not running on an agent", filter.Job))
	}
	return err
}

// deviceUsage is such as "gpu0 87% 12.3GiB 64°C".
func deviceUsage(d api.DeviceUsage) string {
	text := cmp.Or(d.Name, d.ID)
	if busy, known := d.Figures[api.FigureUtilization]; known {
		text += fmt.Sprintf(" %.0f%%", 100*busy)
	}
	if bytes, known := d.Figures[api.FigureMemoryUsed]; known {
		text += " " + memory(bytes/size.MiB)
	}
	if degrees, known := d.Figures[api.FigureTemperature]; known {
		text += fmt.Sprintf(" %.0f°C", degrees)
	}
	return text
}

// memory takes MiB.
func memory(amount float64) string {
	switch {
	case amount < 10:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + "MiB"
	case amount < 1024:
		return fmt.Sprintf("%.0fMiB", amount)
	default:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", amount/1024), ".0") + "GiB"
	}
}
