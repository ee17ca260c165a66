package servicecmd

import (
	"fmt"
	"log/slog"
	"net"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/metrics"
	"github.com/hotbay/hotbay/internal/node"
)

// Metrics is "hotbay metrics".
func Metrics() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "metrics",
		Short: "Serve this host's metrics to Prometheus",
		Long: `Metrics serves the state of this host's devices, and counts what all its executors
do. It also keeps the devices' history going while no executor runs. Run one on
each host, as root. It claims nothing, and no task depends on it.`,
		Args: cobra.NoArgs,
	}
	configPath := cmdutil.ConfigFlag(cmd)
	address := cmd.Flags().String("listen", "127.0.0.1:9851", "the TCP `address` to serve /metrics on, to anyone who can reach it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		syscall.Umask(0o022) // anyone may read the history
		log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		listener, err := listenForMetrics(*address)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close()
		host, err := cmdutil.OpenHost(cmd.Context(), *configPath, func(live *config.Live) (*node.Node, error) { return node.StartMonitor(live, log) })
		if err != nil {
			return err
		}
		defer host.Close()
		return metrics.ServeHost(cmd.Context(), listener, host.Config, host.Registry, log)
	}
	return cmd
}

// listenForMetrics refuses "", which would mean any port on every interface.
func listenForMetrics(address string) (net.Listener, error) {
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
		return nil, fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:9851", address)
	}
	return net.Listen("tcp", address)
}
