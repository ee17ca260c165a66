package cmdutil

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/internal/show"
)

// Host is a view of this host's devices that claims nothing.
type Host struct {
	*node.Node
	Config *config.Live
	epoch  string
}

// ObserveHost returns once every plug-in, and Slurm, has answered or failed.
func ObserveHost(ctx context.Context, configPath string) (*Host, error) {
	return OpenHost(ctx, configPath, node.StartObserver)
}

// GlanceAtHost is ObserveHost, but does without NVIDIA's GPUs if nvidia-smi is slow and no
// executor has its answer.
func GlanceAtHost(ctx context.Context, configPath string) (*Host, error) {
	return OpenHost(ctx, configPath, node.StartHurriedObserver)
}

// OpenHost is ObserveHost for another kind of node.
func OpenHost(ctx context.Context, configPath string, start func(*config.Live) (*node.Node, error)) (*Host, error) {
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
	return &Host{Node: n, Config: live, epoch: strings.ToLower(rand.Text())}, nil
}

// Snapshot returns a full report, and a channel that is closed when it is out of date.
func (h *Host) Snapshot(generation uint64) (api.Report, <-chan struct{}) {
	report, changed := h.Registry.Snapshot()
	report.Epoch, report.Generation = h.epoch, generation
	return report, changed
}

// Report returns a full report.
func (h *Host) Report() api.Report {
	report, _ := h.Snapshot(1)
	return report
}

// Failure names the first class or plug-in that has failed.
func (h *Host) Failure() error {
	for _, stage := range h.Registry.Trace() {
		if stage.Err != nil {
			return fmt.Errorf("%s failed, so something may be missing", stage.Step)
		}
	}
	return nil
}

// PrintProblems writes a report's problems to standard error.
func PrintProblems(cmd *cobra.Command, report api.Report) {
	for _, problem := range report.Problems {
		fmt.Fprintln(cmd.ErrOrStderr(), "Problem with", show.Problem(problem))
	}
}

// AwaitBorrowers returns when none matches, or else with one that does when ctx ends.
func AwaitBorrowers(ctx context.Context, registry *devicemgr.Registry, match func(api.Borrower) bool) (late api.Borrower, gone bool) {
	for {
		report, changed := registry.Snapshot()
		i := slices.IndexFunc(report.Borrowers, match)
		if i < 0 {
			return late, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return report.Borrowers[i], false
		}
	}
}

// HasDevice reports whether a report lists the device with that id or name, if only as missing.
func HasDevice(report api.Report, idOrName string) bool {
	_, has := report.Find(idOrName)
	return has
}
