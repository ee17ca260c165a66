package hostcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/doctor"
	"github.com/hotbay/hotbay/internal/show"
	"github.com/hotbay/hotbay/mesos/provider"
)

// Doctor is "hotbay doctor".
func Doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this host is ready, and say what to mend",
		Long: `Doctor checks the config, cgroups, the kernel's events, devices, plug-ins, GPU
drivers, Slurm and containers, and with --agent the agent's version and flags.
Run it as root, where the agent runs. It claims no device, and exits with 1 if a
check fails. On a Slurm node it takes one CPU for a moment, as a placeholder.`,
		Args: cobra.NoArgs,
	}
	var opts provider.Options
	var auth cmdutil.MesosAuth
	configPath := cmdutil.ConfigFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&opts.Agent, "agent", "", "the `address` of this host's agent: HOST:PORT, or https://HOST:PORT")
	flags.StringVar(&opts.Principal, "principal", "", "the `name` by which the agent knows the caller")
	auth.AddFlags(cmd)
	cmd.MarkFlagsRequiredTogether("principal", "secret-file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var agent *provider.Client
		if opts.Secret, err = auth.Secret(); err != nil {
			return err
		} else if opts.TLS, err = auth.TLS(opts.Agent); err != nil {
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
	ctx := cmd.Context()
	failed := false
	check := func(name string, findings []doctor.Finding) {
		for _, f := range findings {
			failed = failed || f.Level == doctor.Failure
			if ctx.Err() == nil {
				printFinding(cmd.OutOrStdout(), name, f)
			}
		}
	}
	live, err := config.Open(configPath)
	check("config", doctor.Config(live, err))
	if err != nil {
		return cmdutil.ExitStatus{Code: 1}
	}
	c := live.Current()
	check("config", doctor.Owners(ctx, c))
	check("executor", doctor.Executor(cmdutil.FindExecutor()))
	check("folders", doctor.Folders(c))
	check("cgroups", doctor.Cgroups(ctx, c, "doctor", "trial"))
	check("events", doctor.Events(ctx))

	host, err := cmdutil.ObserveHost(ctx, configPath)
	if err != nil {
		return err
	}
	defer host.Close()
	report := host.Report()
	check("devices", doctor.Devices(c.Chain, report))
	if len(c.Chain.Classes) > 0 {
		check("devices", doctor.Daemons(os.DirFS("/"), report))
	}
	check("plug-ins", doctor.Plugins(c.Chain, report))
	check("GPUs", append(doctor.GPUs(c.Chain), doctor.Persistence(report.Devices)...))
	check("Slurm", doctor.Slurm(c, host.Slurm, report))
	check("Slurm", doctor.SlurmNode(ctx, c, host.Slurm))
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
