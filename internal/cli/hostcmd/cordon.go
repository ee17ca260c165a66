package hostcmd

import (
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/show"
)

// Cordon is "hotbay cordon".
func Cordon() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cordon DEVICE",
		Short: "Take a device out of service",
		Long: `Cordon keeps a device from being claimed until it is uncordoned, also after a
reboot or a replug. A task that holds it runs on.`,
		Args: cobra.ExactArgs(1),
	}
	configPath := cmdutil.ConfigFlag(cmd)
	reason := cmd.Flags().String("reason", "", "`text` to show with its state")
	force := cmd.Flags().Bool("force", false, "cordon an id that is not plugged in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		host, err := cmdutil.ObserveHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer host.Close()
		id := host.Config.Current().DeviceID(args[0])
		if !*force && !cmdutil.HasDevice(host.Report(), id) {
			return fmt.Errorf("no device has the id %q, or that name: see hotbay devices, or pass --force", id)
		}
		syscall.Umask(0o022) // anyone may see what is cordoned
		if err := host.Registry.Cordon(id, *reason); err != nil {
			return fmt.Errorf("cannot record the cordon, which usually needs root: %w", err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is cordoned.\n", args[0])
		for _, holder := range host.Registry.Holders()[id] {
			fmt.Fprintf(cmd.OutOrStdout(), "Task %s still holds it.\n", show.Text(holder.Task))
		}
		return nil
	}
	return cmd
}

// Uncordon is "hotbay uncordon".
func Uncordon() *cobra.Command {
	cmd := &cobra.Command{Use: "uncordon DEVICE", Short: "Put a device back into service", Args: cobra.ExactArgs(1)}
	configPath := cmdutil.ConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		live, err := config.Open(*configPath)
		if err == nil {
			err = devicemgr.Uncordon(live.Current().StateDir, live.Current().DeviceID(args[0]))
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is back in service.\n", args[0])
		}
		return err
	}
	return cmd
}
