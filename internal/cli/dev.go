package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos/scheduler"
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

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a fake Mesos cluster with the scheduler, to try jobs on this machine",
		Long: `Dev runs a fake master, agents with stand-in cards, and the scheduler, until it
is interrupted. It needs no Mesos, no hardware and no root, and leaves nothing
behind. Jobs run on this machine, as you, with no isolation.`,
		Args: cobra.NoArgs,
	}
	findExecutor := executorFlag(cmd)
	agents := cmd.Flags().Uint8("agents", 2, "`number` of agents")
	cards := cmd.Flags().Uint8("cards", 2, "`number` of cards on each")
	socket := cmd.Flags().String("socket", "", "`path` of the scheduler's socket (default $"+socketVariable+", else in a temporary folder)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var s service
		if s.Framework.Executor.Path, err = findExecutor(); err != nil {
			return err
		}
		lab, err := testbed.StartLab(int(*agents), int(*cards))
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, lab.Close()) }()
		s.mesos = scheduler.Options{Master: lab.Master.Address(), Principal: lab.Principal, Secret: lab.Secret}
		s.StateDir, s.allowRoot, s.Framework.FailoverTimeout = filepath.Join(lab.Dir, "scheduler"), true, time.Hour
		s.socket = cmp.Or(*socket, os.Getenv(socketVariable), filepath.Join(lab.Dir, "scheduler.sock"))
		s.socketMode, s.Log = 0o600, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return s.serve(cmd.Context(), func() { fmt.Fprintf(cmd.OutOrStdout(), devHelp, *agents, s.socket, lab.Dir) })
	}
	return cmd
}
