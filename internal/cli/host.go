package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/internal/show"
)

// host is a view of this host's devices that claims nothing.
type host struct {
	*node.Node
	config *config.Live
	epoch  string
}

// observeHost returns once every plug-in, and Slurm, has answered or failed.
func observeHost(ctx context.Context, configPath string) (*host, error) {
	return openHost(ctx, configPath, node.StartObserver)
}

func openHost(ctx context.Context, configPath string, start func(*config.Live) (*node.Node, error)) (*host, error) {
	live, err := config.Open(configPath)
	if err != nil {
		return nil, err
	}
	n, err := start(live)
	if err != nil {
		return nil, err
	}
	n.Settle(ctx)
	if ctx.Err() != nil {
		_ = n.Close() // an observer has nothing to undo
		return nil, ctx.Err()
	}
	return &host{Node: n, config: live, epoch: strings.ToLower(rand.Text())}, nil
}

// report returns a full report, and a channel that is closed when it is out of
// date.
func (h *host) report(generation uint64) (api.Report, <-chan struct{}) {
	report, changed := h.Registry.Snapshot()
	report.Epoch, report.Generation = h.epoch, generation
	return report, changed
}

// columns describe each device, after its id, class and state.
type columns struct {
	titles []string
	cells  func(api.Device) []string
}

// print writes a full report as JSON or as a table. Problems that go with a
// table are written to standard error.
func (h *host) print(cmd *cobra.Command, report api.Report, asJSON bool, extra columns) error {
	if asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	}
	rows := [][]string{append([]string{"ID", "CLASS", "STATE"}, extra.titles...)}
	for _, d := range report.Devices {
		rows = append(rows, append([]string{d.ID, d.Class, string(d.State)}, extra.cells(d)...))
	}
	if err := show.Table(cmd.OutOrStdout(), rows); err != nil {
		return err
	}
	if len(h.config.Current().Chain.Classes)+len(report.Devices)+len(report.Problems) == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "No class of device is configured in %s.\n", h.config.Path())
	}
	for _, class := range slices.Sorted(maps.Keys(h.config.Current().Chain.Classes)) {
		if !slices.ContainsFunc(report.Devices, func(d api.Device) bool { return d.Class == class }) {
			fmt.Fprintf(cmd.ErrOrStderr(), "Class %s has no device now.\n", class)
		}
	}
	holders := h.Registry.Holders()
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		if !slices.ContainsFunc(report.Devices, func(d api.Device) bool { return d.ID == id }) {
			fmt.Fprintln(cmd.ErrOrStderr(), show.Text(fmt.Sprintf("Task %s holds %s, which no class or plug-in lists now.", holders[id][0].Task, id)))
		}
	}
	for _, line := range slices.Concat(show.Slurm(report.Slurm), show.Owners(report)) {
		fmt.Fprintln(cmd.OutOrStdout(), line)
	}
	printProblems(cmd, report)
	return nil
}

func printProblems(cmd *cobra.Command, report api.Report) {
	for _, problem := range report.Problems {
		fmt.Fprintln(cmd.ErrOrStderr(), "Problem with", show.Problem(problem))
	}
}
