package servicecmd

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/provider"
)

// Provider is "hotbay provider".
func Provider() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "provider --agent HOST:PORT",
		Short: "Put this host's devices into Mesos' own offers",
		Long: `Provider makes the agent's resources follow the host's devices, with no restart.
It needs Mesos 1.8 and "offers: true" in the config. Run one on each host, as root,
under a supervisor that stops it with SIGTERM.`,
		Args: cobra.NoArgs,
	}
	opts := provider.Options{RelayArgs: []string{"provider", "relay"}}
	var auth cmdutil.MesosAuth
	configPath := cmdutil.ConfigFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&opts.Agent.Agent, "agent", "", "the `address` of this host's agent: HOST:PORT, or https://HOST:PORT")
	flags.StringVar(&opts.Agent.Principal, "principal", "", "the `name` by which the agent knows the provider")
	auth.AddFlags(cmd)
	_ = cmd.MarkFlagRequired("agent") // it exists
	cmd.MarkFlagsRequiredTogether("principal", "secret-file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.Agent.Secret, err = auth.Secret(); err != nil {
			return err
		} else if opts.Config, err = config.Open(*configPath); err != nil {
			return err
		}
		opts.TLSFiles = auth.Files
		if opts.Agent.TLS, err = auth.TLS(opts.Agent.Agent); err != nil {
			return err
		}
		opts.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return provider.Run(cmd.Context(), opts)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "relay", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return provider.Relay(cmd.Context()) },
	})
	return cmd
}
