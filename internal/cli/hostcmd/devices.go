// Package hostcmd has the verbs that set up, show and check one host.
package hostcmd

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/show"
)

// Devices is "hotbay devices".
func Devices() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "Show the devices of this host or of the cluster, and who holds them",
		Long: `Devices shows each device on this host with its state and its holder, whichever
executor that is under. It works with no executor running, and changes nothing.

With --cluster or --socket it asks the scheduler for those of every agent. That is
also the default while $HOTBAY_SOCKET is set or you are logged in, unless --config is given.

With --history it shows when one device of this host came and went, and who had it.`,
		Args: cobra.NoArgs,
	}
	configPath := cmdutil.ConfigFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one document on each line")
	watch := cmd.Flags().BoolP("watch", "w", false, "go on to print each change, until interrupted")
	wide := jobcmd.WideFlag(cmd)
	connect := cmdutil.ClientFlag(cmd)
	cluster := cmd.Flags().Bool("cluster", false, "ask the scheduler; --cluster=false looks at this host")
	cmd.MarkFlagsMutuallyExclusive("config", "socket")
	historyOf := cmd.Flags().String("history", "", "show the past of the device with this `id` or name")
	for _, other := range []string{"watch", "socket", "cluster"} {
		cmd.MarkFlagsMutuallyExclusive("history", other)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("history") {
			return showHistory(cmd, *configPath, *historyOf, *asJSON)
		}
		if !cmd.Flags().Changed("cluster") {
			*cluster = cmd.Flags().Changed("socket") || (os.Getenv(cmdutil.SocketVariable) != "" || cmdutil.IsLoggedIn()) && *configPath == ""
		}
		if *cluster {
			client, err := connect()
			if err != nil {
				return err
			}
			return jobcmd.ShowCluster(cmd, client, *asJSON, *watch, *wide)
		}
		host, err := cmdutil.ObserveHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer host.Close()
		last, changed := host.Snapshot(1)
		err = printReport(cmd, host, last, *asJSON, func() error {
			return show.Devices(cmd.OutOrStdout(), show.Rows("", last.Devices, last.Missing), false, *wide)
		})
		for err == nil && *watch {
			select {
			case <-cmd.Context().Done():
				return nil
			case <-changed:
			}
			var now api.Report
			now, changed = host.Snapshot(last.Generation + 1)
			if diff, differs := last.Diff(now); differs {
				last = now
				err = printChanges(cmd, diff, *asJSON)
			}
		}
		return err
	}
	return cmd
}

// printReport writes a full report as JSON or as a table. Problems that go with a
// table are written to standard error.
func printReport(cmd *cobra.Command, h *cmdutil.Host, report api.Report, asJSON bool, printTable func() error) error {
	if asJSON {
		return cmdutil.PrintJSON(cmd, report)
	} else if err := printTable(); err != nil {
		return err
	}
	if len(h.Config.Current().Chain.Classes)+len(report.Devices)+len(report.Problems) == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "No class of device is configured in %s.\n", h.Config.Path())
	}
	for _, class := range slices.Sorted(maps.Keys(h.Config.Current().Chain.Classes)) {
		if !slices.ContainsFunc(report.Devices, func(d api.Device) bool { return d.Class == class }) {
			fmt.Fprintf(cmd.ErrOrStderr(), "Class %s has no device now.\n", class)
		}
	}
	holders := h.Registry.Holders()
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		if !cmdutil.HasDevice(report, id) {
			fmt.Fprintln(cmd.ErrOrStderr(), show.Text(fmt.Sprintf("Task %s holds %s, which no class or plug-in lists now.", holders[id][0].Task, id)))
		}
	}
	for _, line := range slices.Concat(show.Slurm(report.Slurm), show.Owners(report)) {
		fmt.Fprintln(cmd.OutOrStdout(), line)
	}
	cmdutil.PrintProblems(cmd, report)
	return nil
}

func printChanges(cmd *cobra.Command, diff api.Report, asJSON bool) error {
	if asJSON {
		return cmdutil.PrintJSON(cmd, diff)
	}
	for _, line := range show.Changes(diff) {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), time.Now().Format(time.TimeOnly), line); err != nil {
			return err
		}
	}
	return nil
}

func showHistory(cmd *cobra.Command, configPath, id string, asJSON bool) error {
	if !api.ValidID(id) {
		return fmt.Errorf("--history: %.80q is not a device's id, as hotbay devices shows them", id)
	}
	live, err := config.Open(configPath)
	if err != nil {
		return err
	}
	events, unread, err := history.Of(live.Current().StateDir, live.Current().DeviceID(id))
	if err != nil {
		return err
	} else if unread > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "Lines of the history that are damaged or from a later release: %d.\n", unread)
	}
	if len(events) == 0 {
		return fmt.Errorf("the history in %s has nothing on %s", live.Current().StateDir, id)
	} else if asJSON {
		for _, event := range events {
			if err := cmdutil.PrintJSON(cmd, event); err != nil {
				return err
			}
		}
		return nil
	}
	rows := [][]string{{"TIME", "EVENT", "TASK", "USER", "FRAMEWORK", "DETAIL"}}
	for _, e := range events {
		rows = append(rows, []string{e.Time.Local().Format(time.DateTime), string(e.Kind), e.Holder.Task, e.Holder.User, e.Holder.Framework, detailOf(e)})
	}
	return show.Table(cmd.OutOrStdout(), rows)
}

func detailOf(e history.Event) (detail string) {
	switch {
	case e.Kind == history.Ended:
		return fmt.Sprintf("%s: %s", e.Outcome, e.Cause)
	case e.State != "":
		detail = fmt.Sprintf("%s: %s", e.State, e.Reason)
	case e.Kind == history.Changed:
		detail = "in service"
	}
	if e.Late && detail != "" {
		return detail + " (then or earlier)"
	} else if e.Late {
		return "then or earlier"
	}
	return detail
}
