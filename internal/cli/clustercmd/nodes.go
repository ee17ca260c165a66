package clustercmd

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// Nodes is "hotbay nodes".
func Nodes() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show each node, with what is free of its total",
		Args:  cobra.NoArgs,
	}
	connect := cmdutil.ClientFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		list, err := client.Nodes(cmd.Context())
		if err != nil {
			return printable(err)
		} else if *asJSON {
			return cmdutil.PrintJSON(cmd, list)
		}
		return printNodes(cmd, list)
	}
	return cmd
}

func printNodes(cmd *cobra.Command, list jobs.Nodes) error {
	rows := [][]string{{"NODE", "STATE", "JOBS", "FREE CPUS", "FREE MEMORY", "FREE DEVICES", "REASON"}}
	for _, n := range list.Nodes {
		var devices []string
		for _, class := range slices.Sorted(maps.Keys(n.Devices)) {
			devices = append(devices, fmt.Sprintf("%s %d/%d", class, n.Devices[class].Free, n.Devices[class].Total))
		}
		rows = append(rows, []string{
			n.Hostname, string(n.State), fmt.Sprint(n.Jobs), freeOf(n, "cpus", number), freeOf(n, "mem", memory), strings.Join(devices, ", "), noteOn(n),
		})
	}
	err := show.Table(cmd.OutOrStdout(), rows)
	if list.Problem != "" {
		cmdutil.Remark(cmd, "what is free is not known: "+list.Problem)
	} else if len(list.Nodes) == 0 {
		cmdutil.Remark(cmd, "Mesos has offered the scheduler no agent yet")
	}
	return err
}

func number(amount float64) string { return fmt.Sprintf("%.6g", amount) }

// freeOf is such as "2/8".
func freeOf(n jobs.Node, resource string, format func(float64) string) string {
	total, hasTotal := n.Total[resource]
	switch free, hasFree := n.Free[resource]; {
	case !hasTotal:
		return ""
	case !hasFree:
		return "?/" + format(total)
	default:
		return format(free) + "/" + format(total)
	}
}

func noteOn(n jobs.Node) string {
	if n.Reason != "" || n.Maintenance == nil {
		return n.Reason
	}
	return "maintenance begins at " + n.Maintenance.From.Local().Format(time.DateTime)
}
