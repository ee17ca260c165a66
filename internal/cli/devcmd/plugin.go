package devcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/show"
)

// Plugin is "hotbay plugin".
func Plugin() *cobra.Command {
	check := &cobra.Command{
		Use:   "check FILE [-- ARG...]",
		Short: "Tell whether an exec plug-in conforms",
		Long: `Check runs a plug-in's discovery three times, on made-up inventories, and says
what is wrong with its answers. It never runs prepare or release.`,
		Args: cobra.MinimumNArgs(1),
	}
	timeout := 10 * time.Second
	cmdutil.DurationFlag(check, &timeout, "timeout", "how long each run may take")
	check.RunE = func(cmd *cobra.Command, args []string) error {
		path, err := filepath.Abs(args[0])
		if err != nil {
			return err
		}
		c := checker{out: cmd.OutOrStdout(), plugin: &plugin.Exec{Path: path, Args: args[1:]}, timeout: timeout}
		c.run(cmd.Context())
		if c.failed {
			return fmt.Errorf("%s does not conform", args[0])
		}
		fmt.Fprintln(c.out, args[0], "conforms.")
		return nil
	}
	cmd := &cobra.Command{
		Use: "plugin", Short: "Help for authors of plug-ins", Args: cobra.NoArgs,
		// Without this, cobra answers a mistyped verb with the help and status 0.
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(check)
	return cmd
}

type checker struct {
	out     io.Writer
	plugin  *plugin.Exec
	timeout time.Duration
	failed  bool
}

// earlier stands for what other steps have found. No plug-in has reason to
// touch what is called "earlier".
var earlier = api.Inventory{
	Devices:    []api.Item{{ID: "earlier-1", Class: "earlier", Nodes: []string{"/dev/null"}, Attributes: map[string]string{"note": `a "b" {c};`}}},
	Resources:  map[string]api.Amount{"cpus": {Value: 8}, "mem": {Value: 4096}, "earlier": {Value: 1.5}},
	Attributes: map[string]string{"earlier": "yes"},
}.Clone()

func (c *checker) report(claim string, fault error) bool {
	if fault != nil {
		c.failed = true
		fmt.Fprintf(c.out, "FAIL  %s: %s\n", claim, show.Text(strings.ReplaceAll(fault.Error(), "\n", "; ")))
	} else {
		fmt.Fprintf(c.out, "ok    %s\n", claim)
	}
	return fault == nil
}

func (c *checker) discover(ctx context.Context, given api.Inventory) (api.Inventory, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("it took longer than %s", c.timeout))
	defer cancel()
	result, err := c.plugin.Discover(ctx, given)
	return result.Clone(), err
}

func (c *checker) run(ctx context.Context) {
	result, err := c.discover(ctx, earlier)
	if !c.report("it runs, and prints a valid inventory", err) {
		return
	}
	for _, line := range show.InventoryChanges(earlier, result) {
		fmt.Fprintln(c.out, "        "+line)
	}
	for _, problem := range result.Problems {
		fmt.Fprintln(c.out, "note  it reports a problem:", show.Text(problem))
	}
	if _, err := cmdutil.AgentFlags(api.Report{Attributes: result.Attributes}, nil); err != nil {
		fmt.Fprintln(c.out, "note  discover --agent-flags will fail:", show.Text(err.Error()))
	}
	kept := slices.ContainsFunc(result.Devices, func(d api.Item) bool { return d.ID == earlier.Devices[0].ID }) &&
		result.Resources["earlier"].Equal(earlier.Resources["earlier"]) && result.Attributes["earlier"] == "yes"
	c.report("it keeps what earlier steps found", unless(kept, "add to the inventory on standard input, or leave out the sections that you do not change"))
	c.report("its ids are unique, and its nodes exist", checkDevices(result.Devices))

	again, err := c.discover(ctx, earlier)
	if err == nil && !reflect.DeepEqual(byID(result), byID(again)) {
		err = fmt.Errorf("each run would cause a report: %s", strings.Join(show.InventoryChanges(result, again), "; "))
	}
	c.report("it gives the same answer twice", err)
	_, err = c.discover(ctx, api.Inventory{Resources: map[string]api.Amount{"cpus": {Value: 1}, "mem": {Value: 512}}})
	c.report("it copes with a host that has no device", err)
}

func unless(ok bool, advice string) error {
	if ok {
		return nil
	}
	return errors.New(advice)
}

func byID(inv api.Inventory) api.Inventory {
	slices.SortStableFunc(inv.Devices, func(a, b api.Item) int { return strings.Compare(a.ID, b.ID) })
	return inv
}

func checkDevices(devices []api.Item) (faults error) {
	seen := map[string]bool{}
	for _, d := range devices {
		faults = errors.Join(faults, unless(!seen[d.ID], d.ID+" is listed twice"))
		seen[d.ID] = true
		for _, path := range d.Nodes {
			info, err := os.Stat(path)
			faults = errors.Join(faults, unless(d.Unhealthy != "" || err == nil && info.Mode()&os.ModeDevice != 0, path+" is not a device node"))
		}
	}
	return faults
}
