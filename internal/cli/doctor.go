package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/doctor"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/mesos/provider"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host is ready, and say what to mend",
		Long: `Doctor checks the config, cgroups, the kernel's events, devices, plug-ins, GPU
drivers, Slurm and containers, and with --agent the agent's version and flags.
Run it as root, where the agent runs. It claims no device, and exits with 1 if a
check fails.`,
		Args: cobra.NoArgs,
	}
	var opts provider.Options
	configPath, flags := configFlag(cmd), cmd.Flags()
	flags.StringVar(&opts.Agent, "agent", "", "the `address` of this host's agent: HOST:PORT, or https://HOST:PORT")
	flags.StringVar(&opts.Principal, "principal", "", "the `name` by which the agent knows the caller")
	secretFile := flags.String("secret-file", "", "`file` with the principal's secret")
	var secure mesosTLS
	secure.addFlags(cmd)
	cmd.MarkFlagsRequiredTogether("principal", "secret-file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var agent *provider.Client
		if opts.Secret, err = readSecret(*secretFile); err != nil {
			return err
		} else if opts.TLS, err = secure.config(opts.Agent); err != nil {
			return err
		} else if flags.Changed("agent") {
			if agent, err = provider.NewClient(opts); err != nil {
				return err
			}
			defer agent.Close()
		}
		return examine(cmd, *configPath, agent)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "trial", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return doctor.Trial(cmd.Context(), cmd.OutOrStdout()) },
	})
	return cmd
}

// examine prints each check as it ends, since a plug-in or Slurm may take a while.
func examine(cmd *cobra.Command, configPath string, agent *provider.Client) error {
	ctx, failed := cmd.Context(), false
	check := func(name string, findings []doctor.Finding) {
		for _, f := range findings {
			if failed = failed || f.Level == doctor.Failure; ctx.Err() == nil {
				printFinding(cmd.OutOrStdout(), name, f)
			}
		}
	}
	live, err := config.Open(configPath)
	if check("config", doctor.Config(live, err)); err != nil {
		return exitStatus{code: 1}
	}
	c := live.Current()
	check("config", doctor.Owners(ctx, c))
	check("executor", doctor.Executor(findExecutor()))
	check("folders", doctor.Folders(c))
	check("cgroups", doctor.Cgroups(ctx, c, "doctor", "trial"))
	check("events", doctor.Events(ctx))

	host, err := observeHost(ctx, configPath)
	if err != nil {
		return err
	}
	defer host.Close()
	report, _ := host.report(1)
	check("devices", doctor.Devices(c.Chain, report))
	check("plug-ins", doctor.Plugins(c.Chain, report))
	check("GPUs", doctor.GPUs(c.Chain))
	check("Slurm", doctor.Slurm(c, host.Slurm, report))
	check("runtime", doctor.Containers(c))
	check("agent", doctor.Agent(ctx, agent, c, report))
	if failed {
		err = errors.New("this host is not ready: see the lines with FAIL")
	}
	return cmp.Or(ctx.Err(), err)
}

func printFinding(w io.Writer, check string, f doctor.Finding) {
	level := string(f.Level)
	for line := range strings.Lines(f.Text + "\n" + f.Remedy) {
		fmt.Fprintf(w, "%-4s  %-8s  %s\n", level, check, show.Text(strings.TrimSpace(line)))
		level, check = "", ""
	}
}
