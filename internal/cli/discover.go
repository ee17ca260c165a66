package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/show"
)

func discoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Show what the classes and plug-ins find on this host",
		Long: `Discover runs the classes and plug-ins once, as an executor would, and shows each
device with its nodes and attributes. It needs no Mesos and claims nothing.`,
		Example: `  flags=$(hotbay discover --agent-flags) && eval "exec mesos-agent $flags ..."`,
		Args:    cobra.NoArgs,
	}
	configPath := configFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one full capacity report")
	trace := cmd.Flags().Bool("trace", false, "show what each step changed")
	flags := cmd.Flags().Bool("agent-flags", false, "print --resources and --attributes for mesos-agent, quoted for a shell")
	cmd.MarkFlagsMutuallyExclusive("json", "trace", "agent-flags")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		host, err := observeHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer host.Close()
		report, _ := host.report(1)
		switch {
		case *trace:
			host.printTrace(cmd, report)
			return host.failure()
		case *flags:
			return host.printAgentFlags(cmd, report)
		}
		err = host.print(cmd, report, *asJSON, columns{[]string{"NODES", "ATTRIBUTES"}, hardware})
		if err != nil || *asJSON {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), strings.TrimSpace("Host: "+show.Resources(report.Resources)+" "+show.Pairs(report.Attributes)))
		for _, d := range report.Devices {
			if d.State != api.Free && d.State != api.Claimed {
				fmt.Fprintln(cmd.ErrOrStderr(), show.Text(fmt.Sprintf("%s is %s: %s", d.ID, d.State, d.Reason)))
			}
		}
		return host.failure()
	}
	return cmd
}

func hardware(d api.Device) []string {
	return []string{strings.Join(d.Nodes, ","), show.Pairs(show.Traits(d.Attributes, d.Topology))}
}

func (h *host) printTrace(cmd *cobra.Command, report api.Report) {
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
	printProblems(cmd, report)
}

// failure names the first step that has failed.
func (h *host) failure() error {
	for _, stage := range h.Registry.Trace() {
		if stage.Err != nil {
			return fmt.Errorf("%s failed, so something may be missing", stage.Step)
		}
	}
	return nil
}

// printAgentFlags prints nothing if a step has failed: an agent that started
// with the wrong resources could not be restarted with the right ones.
func (h *host) printAgentFlags(cmd *cobra.Command, report api.Report) error {
	printProblems(cmd, report)
	if err := h.failure(); err != nil {
		return err
	}
	flags, err := agentFlags(report, h.config.Current().Offers)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), flags)
	}
	return err
}
