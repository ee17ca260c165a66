package hostcmd

import (
	"cmp"
	"errors"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
)

// Power is "hotbay power" on a host. Root switches a device of this host with no scheduler.
func Power() *cobra.Command {
	var cmd *cobra.Command
	var configPath *string
	cmd = jobcmd.Power(func(request api.PowerRequest) (done bool, _ error) {
		chosen := *configPath != ""
		if !chosen && (os.Geteuid() != 0 || os.Getenv(cmdutil.SocketVariable) != "" || cmdutil.IsLoggedIn()) {
			return false, nil
		}
		host, err := cmdutil.GlanceAtHost(cmd.Context(), *configPath)
		if err != nil {
			return false, err
		}
		defer host.Close()
		syscall.Umask(0o022) // anyone may see what is off
		request.User = cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"))
		err = host.Registry.Upkeep().Power(cmd.Context(), request)
		if errors.Is(err, devicemgr.ErrUnknownDevice) && !chosen {
			return false, nil
		}
		return true, err
	})
	configPath = cmdutil.ConfigFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("config", "socket")
	cmd.MarkFlagsMutuallyExclusive("config", "agent")
	return cmd
}
