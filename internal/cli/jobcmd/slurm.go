package jobcmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/sbatch"
)

// sbatchFlags are the options of sbatch that have a flag of the same name, with its usage.
var sbatchFlags = [][2]string{
	{"qos", "the quality of service, by `name`"},
	{"constraint", "the `features` that its nodes must have"},
	{"reservation", "the `name` of Slurm's reservation to run in"},
	{"ntasks", "the `number` of Slurm's tasks; --cpus is then for each"},
	{"ntasks-per-node", "the `number` of Slurm's tasks on each node; --cpus is then for each"},
}

// slurmFlags returns a function that makes a request a Slurm job, if it is to be one.
func slurmFlags(cmd *cobra.Command, connect cmdutil.Connector) func(*jobs.Request) error {
	var job api.SlurmJob
	flags := cmd.Flags()
	flags.StringVar(&job.Partition, "partition", "", "run it through Slurm, in this `partition`; --cpus and --mem are then for each node")
	flags.IntVar(&job.Nodes, "nodes", 0, "with --partition, the `number` of nodes")
	flags.StringSliceVar(&job.GRES, "gres", nil, "with --partition, `GRES` for each node, such as gpu:2")
	flags.StringVar(&job.Account, "account", "", "with --partition, the Slurm `account`")
	more := flags.StringArray("sbatch", nil, "with --partition, another `option` of sbatch, such as mem-per-cpu=2G or exclusive; may be repeated")
	dependents := []string{"nodes", "gres", "account", "sbatch"}
	for _, flag := range sbatchFlags {
		flags.String(flag[0], "", "with --partition, "+flag[1])
		dependents = append(dependents, flag[0])
	}
	_ = cmd.RegisterFlagCompletionFunc("sbatch", cobra.FixedCompletions(sbatch.Names(), cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace)) // the flags exist
	_ = cmd.RegisterFlagCompletionFunc("partition", completeFromCluster(connect, func(a jobs.Agent) (names []string) {
		for _, p := range cmp.Or(a.Slurm, new(api.SlurmLoad)).Partitions {
			names = append(names, p.Name)
		}
		return names
	}))
	return func(r *jobs.Request) error {
		if !flags.Changed("partition") {
			for _, name := range dependents {
				if flags.Changed(name) {
					return fmt.Errorf("options for Slurm, such as --%s, need --partition", name)
				}
			}
			return nil
		}
		if len(r.Devices) > 0 {
			return errors.New("with --partition, Slurm chooses the devices: give --gres, as in --gres gpu:2, in place of --device")
		}
		if flags.Changed("cpus") {
			job.CPUs = int(r.CPUs)
			if float64(job.CPUs) != r.CPUs || job.CPUs < 1 {
				return errors.New("--cpus: Slurm gives whole CPUs")
			}
		}
		if flags.Changed("mem") {
			job.Mem = int(min(max(math.Ceil(r.Mem), 1), math.MaxInt32))
		}
		job.Options = sbatchOptions(cmd, *more)
		job.Time, r.Time = r.Time, 0
		r.Slurm = &job
		r.CPUs, r.Mem = jobs.HeadCPUs, jobs.HeadMem
		if err := r.Check(); err != nil {
			return err // before the script gets the blame
		}
		return addDirectives(cmd, r)
	}
}

// sbatchOptions joins the values of --sbatch and the flags that stand for one option each.
func sbatchOptions(cmd *cobra.Command, more []string) map[string]string {
	options := map[string]string{}
	for _, option := range more {
		name, value, _ := strings.Cut(strings.TrimPrefix(option, "--"), "=")
		options[name] = value
	}
	for _, flag := range sbatchFlags {
		if given := cmd.Flags().Lookup(flag[0]); given.Changed {
			options[given.Name] = given.Value.String()
		}
	}
	return options
}

// addDirectives adds the #SBATCH lines of the job's script, if this host has that. The
// executor does the same, but this way the scheduler knows what the job takes.
//
// The script's options are left to the executor unless a flag has given some too, since
// a scheduler or an executor that is too old for options would not take the job.
func addDirectives(cmd *cobra.Command, r *jobs.Request) error {
	name, inPath := sbatch.ScriptOf(r.Command)
	if inPath || !path.IsAbs(name) && r.Dir == "" {
		return nil // only the cluster knows which file that is
	} else if !path.IsAbs(name) {
		name = r.Dir + "/" + name
	}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	script, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer script.Close()
	merged, ignored, err := r.Slurm.WithScript(script)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if len(ignored) > 0 {
		cmdutil.Remark(cmd, name+": "+sbatch.IgnoredNote(ignored))
	}
	if len(r.Slurm.Options) == 0 {
		merged.Options = nil
	}
	*r.Slurm = merged
	return nil
}
