//go:build !linux

package cli

import (
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/clustercmd"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
)

func groups() []group {
	return append(clientGroups(),
		group{"Devices", []*cobra.Command{clustercmd.Devices(nil, nil), clustercmd.Cordon(nil), clustercmd.Uncordon(nil), jobcmd.Power(nil)}},
		group{"Owners", []*cobra.Command{clustercmd.Reserve(nil), clustercmd.Reclaim(nil)}},
	)
}
