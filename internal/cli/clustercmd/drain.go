package clustercmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// Drain is "hotbay drain".
func Drain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Place no new job on a node",
		Long: `Drain keeps this scheduler's new jobs off a node until hotbay undrain, also after a restart
of either. The jobs that run there go on. It is for admins, and binds no other framework.`,
		Example: `  hotbay drain gpu7 --reason 'new driver' --wait && ssh gpu7 reboot`,
		Args:    oneName,
	}
	connect := cmdutil.ClientFlag(cmd)
	reason := cmd.Flags().String("reason", "", "`text` to show with its state")
	wait := cmd.Flags().Bool("wait", false, "return only when its last job has ended")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		node, err := client.Drain(cmd.Context(), args[0], *reason)
		if err != nil {
			return printable(err)
		}
		if node.Jobs > 0 {
			say(cmd, "%s takes no new job. Jobs that still run there: %d.", node.Hostname, node.Jobs)
			if !*wait {
				return nil
			} else if err := awaitDrained(cmd.Context(), client, node.Hostname); err != nil {
				return printable(err)
			}
		}
		say(cmd, "%s is drained.", node.Hostname)
		return nil
	}
	return cmd
}

func awaitDrained(ctx context.Context, client *jobs.Client, hostname string) error {
	for {
		list, err := client.Nodes(ctx)
		var drained bool
		var left int
		for _, n := range list.Nodes {
			if n.Hostname == hostname {
				drained = n.Drain != nil
				left += n.Jobs
			}
		}
		switch {
		case jobs.StatusOf(err) != 0:
			return err
		case err != nil: // the scheduler may be restarting
		case !drained:
			return fmt.Errorf("%s has been undrained meanwhile", hostname)
		case left == 0:
			return nil
		}
		if !wake.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}

// Undrain is "hotbay undrain".
func Undrain() *cobra.Command {
	cmd := &cobra.Command{Use: "undrain NODE", Short: "Let a drained node take jobs again", Args: oneName}
	connect := cmdutil.ClientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := connect()
		if err == nil {
			err = client.Undrain(cmd.Context(), args[0])
		}
		if err == nil {
			say(cmd, "%s is no longer drained.", args[0])
		}
		return printable(err)
	}
	return cmd
}
