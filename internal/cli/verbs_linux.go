package cli

import (
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/devcmd"
	"github.com/hotbay/hotbay/internal/cli/hostcmd"
	"github.com/hotbay/hotbay/internal/cli/ownercmd"
	"github.com/hotbay/hotbay/internal/cli/servicecmd"
	"github.com/hotbay/hotbay/internal/cli/statecmd"
)

func groups() []group {
	return append(clientGroups(servicecmd.Scheduler()),
		group{"Devices", []*cobra.Command{
			hostcmd.Devices(), hostcmd.Discover(), hostcmd.Explain(), hostcmd.Cordon(), hostcmd.Uncordon(), hostcmd.Power(),
			devcmd.Plugin(), hostcmd.Slurm(), servicecmd.Provider(),
		}},
		group{"Setting up", []*cobra.Command{servicecmd.Up(), hostcmd.Init(), hostcmd.Doctor(), servicecmd.Token(), servicecmd.Metrics()}},
		group{"The scheduler's state", []*cobra.Command{statecmd.Backup(), statecmd.Restore(), statecmd.Salvage()}},
		group{"Owners", []*cobra.Command{ownercmd.Reserve(), ownercmd.Reclaim()}},
		group{"Trying it out", []*cobra.Command{devcmd.Demo(), devcmd.Dev(), devcmd.FakeAgent()}},
	)
}
