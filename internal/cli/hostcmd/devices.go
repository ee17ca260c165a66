// Package hostcmd has the verbs that set up, show and check one host.
package hostcmd

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/clustercmd"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/show"
)

// Devices is "hotbay devices".
func Devices() *cobra.Command {
	cmd := clustercmd.Devices(storedHost{}, showOwnDevices)
	cmd.Short = "Show the devices of this host or of the cluster, and who holds them"
	cmd.Long = `Devices shows each device on this host with its state and its holder, whichever
executor that is under. It works with no executor running, and changes nothing.

With --cluster or --socket it asks the scheduler for those of every agent. That is
also the default while $HOTBAY_SOCKET is set or you are logged in, unless --config is given.

With --history it shows when one device came and went, and who had it. Through the
scheduler, that is for admins and the node's owners.`
	return cmd
}

func showOwnDevices(cmd *cobra.Command, configPath string, view clustercmd.DevicesView) error {
	host, err := cmdutil.ObserveHost(cmd.Context(), configPath)
	if err != nil {
		return err
	}
	defer host.Close()
	last, changed := host.Snapshot(1)
	err = printReport(cmd, host, last, view.JSON, func() error {
		return show.Devices(cmd.OutOrStdout(), show.Rows("", last.Devices, last.Missing), false, view.Wide)
	})
	for err == nil && view.Watch {
		select {
		case <-cmd.Context().Done():
			return nil
		case <-changed:
		}
		var now api.Report
		now, changed = host.Snapshot(last.Generation + 1)
		if diff, differs := last.Diff(now); differs {
			last = now
			err = printChanges(cmd, diff, view.JSON)
		}
	}
	return err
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
		fmt.Fprintf(cmd.ErrOrStderr(), "No class of device is configured in %s. sudo hotbay init adds one.\n", h.Config.Path())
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
