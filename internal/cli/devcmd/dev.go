// Package devcmd has the tools for trying Hotbay without Mesos, and for writing plug-ins.
package devcmd

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/cli/servicecmd"
	"github.com/hotbay/hotbay/internal/demo"
	"github.com/hotbay/hotbay/internal/testbed"
)

const devHelp = `A fake Mesos master with %d agents runs the real scheduler and the real executor.
The cards are stand-ins, and ISOLATION IS OFF. Ctrl-C ends it all. In another shell:

  export HOTBAY_SOCKET=%s
  hotbay devices
  hotbay run --device card -- sh -c 'echo running with $HOTBAY_DEVICES; sleep 60'

A card is a link. To pull one and to plug it in again:

  mv %[3]s/node1/cards/card-1 %[3]s/
  mv %[3]s/card-1 %[3]s/node1/cards/

`

// Dev is "hotbay dev".
func Dev() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a fake Mesos cluster with the scheduler, to try jobs on this machine",
		Long: `Dev runs a fake master, agents with stand-in cards, and the scheduler, until it
is interrupted. It needs no Mesos, no hardware and no root, and leaves nothing
behind. Jobs run on this machine, as you, with no isolation.`,
		Args: cobra.NoArgs,
	}
	findExecutor := cmdutil.ExecutorFlag(cmd)
	agents := cmd.Flags().Uint8("agents", 2, "`number` of agents")
	cards := cmd.Flags().Uint8("cards", 2, "`number` of cards on each")
	socket := cmd.Flags().String("socket", "", "`path` of the scheduler's socket (default $"+cmdutil.SocketVariable+", else in a temporary folder)")
	var web servicecmd.WebFlags
	web.Add(cmd, true)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		executor, err := findExecutor()
		if err := cmp.Or(web.Check(), err); err != nil {
			return err
		}
		lab, err := testbed.StartLab(int(*agents), int(*cards))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, lab.Close()) }()
		*socket = cmp.Or(*socket, os.Getenv(cmdutil.SocketVariable), filepath.Join(lab.Dir, "scheduler.sock"))
		ready := func(page string) {
			fmt.Fprintf(cmd.OutOrStdout(), devHelp, *agents, *socket, lab.Dir)
			if page != "" {
				fmt.Fprintf(cmd.OutOrStdout(), "The web page is at %s. For a link that logs you in:\n\n  hotbay web\n\n", page)
			}
		}
		return servicecmd.ServeLab(cmd.Context(), lab, executor, *socket, web, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)), ready)
	}
	return cmd
}

// Demo is "hotbay demo".
func Demo() *cobra.Command {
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
	findExecutor := cmdutil.ExecutorFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		executor, err := findExecutor()
		if err != nil {
			return err
		}
		return demo.Run(cmd.Context(), executor, cmd.OutOrStdout())
	}
	return cmd
}
