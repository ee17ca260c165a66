package hostcmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/show"
)

// Discover is "hotbay discover".
func Discover() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Show what the classes and plug-ins find on this host",
		Long: `Discover runs the classes and plug-ins once, as an executor would, and shows each
device with its nodes and attributes. It needs no Mesos and claims nothing.`,
		Example: `  flags=$(hotbay discover --agent-flags) && eval "exec mesos-agent $flags ..."`,
		Args:    cobra.NoArgs,
	}
	configPath := cmdutil.ConfigFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one full capacity report")
	trace := cmd.Flags().Bool("trace", false, "show what each step changed")
	flags := cmd.Flags().Bool("agent-flags", false, "print --resources and --attributes for mesos-agent, quoted for a shell")
	cmd.MarkFlagsMutuallyExclusive("json", "trace", "agent-flags")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		host, err := cmdutil.ObserveHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer host.Close()
		report := host.Report()
		switch {
		case *trace:
			printTrace(cmd, host, report)
			return host.Failure()
		case *flags:
			return printAgentFlags(cmd, host, report)
		}
		err = printReport(cmd, host, report, *asJSON, func() error { return show.Table(cmd.OutOrStdout(), hardware(report.Devices)) })
		if err != nil || *asJSON {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace("Host: "+show.Resources(report.Resources)+" "+show.Pairs(report.Attributes)))
		for _, d := range slices.Concat(report.Devices, report.Missing) {
			if d.State != api.Free && d.State != api.Claimed {
				fmt.Fprintln(cmd.ErrOrStderr(), show.Text(fmt.Sprintf("%s is %s: %s", d.NameOrID(), d.State, d.Reason)))
			}
		}
		return host.Failure()
	}
	return cmd
}

func hardware(devices []api.Device) [][]string {
	rows := [][]string{{"ID", "CLASS", "STATE", "NODES", "ATTRIBUTES"}}
	for _, d := range devices {
		traits := show.Traits(d.Attributes, d.Topology)
		if d.Name != "" {
			traits["name"] = d.Name
		}
		rows = append(rows, []string{d.ID, d.Class, string(d.State), strings.Join(d.Nodes, ","), show.Pairs(traits)})
	}
	return rows
}

func printTrace(cmd *cobra.Command, h *cmdutil.Host, report api.Report) {
	var before api.Inventory
	for _, stage := range h.Registry.Trace() {
		lines := show.InventoryChanges(before, stage.Inventory)
		if stage.Err != nil {
			lines = []string{"failed"}
		} else if len(lines) == 0 {
			lines = []string{"no change"}
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n  %s\n", stage.Step, strings.Join(lines, "\n  "))
		before = stage.Inventory
	}
	cmdutil.PrintProblems(cmd, report)
}

// printAgentFlags prints nothing if a step has failed: an agent that started
// with the wrong resources could not be restarted with the right ones.
func printAgentFlags(cmd *cobra.Command, h *cmdutil.Host, report api.Report) error {
	cmdutil.PrintProblems(cmd, report)
	if err := h.Failure(); err != nil {
		return err
	}
	flags, err := cmdutil.AgentFlags(report, h.Config.Current().Offers)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), flags)
	}
	return err
}
