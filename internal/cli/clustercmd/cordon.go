package clustercmd

import (
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/hostapi"
)

const whereItActs = `

With --agent or --socket, while $HOTBAY_SOCKET is set, or when you are logged in, it goes through
the scheduler. It is then for admins, and for those whom the node's config lists as its owners.
On a host, only --agent or --socket makes it act on another.`

// Cordon is "hotbay cordon". local may be nil.
func Cordon(local Local) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cordon DEVICE",
		Short: "Take a device out of service",
		Long: `Cordon keeps a device from being claimed until it is uncordoned, also after a
reboot or a replug. A task that holds it runs on.` + whereItActs,
		Args: oneName,
	}
	target := NewTarget(cmd, local)
	var how hostapi.Cordon
	cmd.Flags().StringVar(&how.Reason, "reason", "", "`text` to show with its state")
	cmd.Flags().BoolVar(&how.Force, "force", false, "cordon an id that is not plugged in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return target.do(deviceSubject(args[0]).forced(how.Force), func(host place) error {
			cordoned, err := host.Cordon(cmd.Context(), args[0], how)
			if err != nil {
				return err
			}
			say(cmd, "%s is cordoned%s.", args[0], host.on())
			for _, holder := range cordoned.Holders {
				say(cmd, "Task %s still holds it.", holder.Task)
			}
			return nil
		})
	}
	return cmd
}

// Uncordon is "hotbay uncordon". local may be nil.
func Uncordon(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "uncordon DEVICE", Short: "Put a device back into service", Args: oneName}
	target := NewTarget(cmd, local)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return target.do(deviceSubject(args[0]), func(host place) error {
			err := host.Uncordon(cmd.Context(), args[0])
			if err == nil {
				say(cmd, "%s is back in service%s.", args[0], host.on())
			}
			return err
		})
	}
	return cmd
}
