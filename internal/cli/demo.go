package cli

import (
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the executor follow cards as they are plugged and pulled",
		Long: `Demo runs the real executor under a fake Mesos agent, plugs and pulls cards, and
checks every update that it shows. It needs no Mesos and no hardware, and leaves
nothing behind.

As root it uses kernel devices, uevents and cgroups. Otherwise it uses stand-in
devices, and isolation is off.`,
		Args: cobra.NoArgs,
	}
	findExecutor := executorFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		executor, err := findExecutor()
		if err != nil {
			return err
		}
		return demo.Run(cmd.Context(), executor, cmd.OutOrStdout())
	}
	return cmd
}
