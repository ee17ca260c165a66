//go:build !linux

package cli

import (
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/jobcmd"
)

func groups() []group {
	return append(clientGroups(), group{"Devices", []*cobra.Command{jobcmd.Devices(), jobcmd.Power(nil)}})
}
