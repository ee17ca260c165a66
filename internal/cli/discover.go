package cli

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
)

func discoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Show the devices that the config finds on this host",
		Long: `Discover scans this host once, as an executor would, and shows each device with
its nodes and attributes. It needs no Mesos and changes nothing.`,
		Args: cobra.NoArgs,
	}
	configPath := configFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one full capacity report")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		host, err := observeHost(*configPath)
		if err != nil {
			return err
		}
		defer host.close()
		report, _ := host.report(1)
		return host.print(cmd, report, *asJSON, columns{[]string{"NODES", "ATTRIBUTES"}, hardware})
	}
	return cmd
}

func hardware(d api.Device) []string {
	var attributes []string
	for _, name := range slices.Sorted(maps.Keys(d.Attributes)) {
		value := d.Attributes[name]
		if strings.Contains(value, " ") {
			value = strconv.Quote(value)
		}
		attributes = append(attributes, name+"="+value)
	}
	return []string{strings.Join(d.Nodes, ","), strings.Join(attributes, " ")}
}
