package jobcmd

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// LocalSwitch switches a device of this host, if that is what the command line means.
type LocalSwitch func(api.PowerRequest) (done bool, err error)

// Power is "hotbay power". local may be nil.
func Power(local LocalSwitch) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "power on|off|cycle DEVICE",
		Short: "Switch a device's power, also if it has vanished",
		Long: `Power runs the power command of the device's class. The device's holder may, from inside
its job or from anywhere, and so may an admin. A job runs on while its device is off, and
what a job has left off is switched on when it ends.`,
		Example:   `  hotbay power cycle bert`,
		Args:      cobra.ExactArgs(2),
		ValidArgs: []string{string(api.PowerOn), string(api.PowerOff), string(api.PowerCycle)},
	}
	connect := cmdutil.ClientFlag(cmd)
	agent := cmd.Flags().String("agent", "", "the `hostname` of its agent, if several have such a device")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := api.PowerRequest{Action: api.PowerAction(args[0]), Device: args[1]}
		if err := request.Check(); err != nil {
			return err
		}
		remote := cmd.Flags().Changed("socket") || *agent != ""
		if socket := os.Getenv(api.EnvPower); socket != "" && !remote {
			return printable(switchInJob(cmd, socket, request))
		} else if local != nil && !remote {
			if done, err := local(request); done || err != nil {
				return printable(err)
			}
		}
		client, err := connect()
		if err != nil {
			return err
		}
		return printable(client.Power(cmd.Context(), jobs.PowerRequest{Device: request.Device, Action: request.Action, Agent: *agent}))
	}
	return cmd
}

func switchInJob(cmd *cobra.Command, socket string, request api.PowerRequest) error {
	conn, err := new(net.Dialer).DialContext(cmd.Context(), "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(cmd.Context(), func() { _ = conn.Close() })()
	fmt.Fprintln(conn, request.Action, request.Device)
	return streamproto.ReadOutcome(conn)
}
