package jobcmd

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// requestFlags returns a function that builds the request, once flags are parsed.
func requestFlags(cmd *cobra.Command, connect cmdutil.Connector) func(command []string) (jobs.Request, error) {
	var r jobs.Request
	flags := cmd.Flags()
	devices := flags.StringArray("device", nil, "a `request` such as card or 'gpu:2,memory>=40GiB'; may be repeated")
	where := flags.StringArray("where", nil, "a `constraint` on the agent, such as rack=r1 or hostname~lab*; may be repeated")
	env := flags.StringArrayP("env", "e", nil, "`NAME=VALUE` for the job, or NAME to pass yours on; may be repeated")
	mem := flags.String("mem", fmt.Sprintf("%dMiB", jobs.DefaultMem), "memory, as a `size`; a bare number is MiB")
	flags.Float64Var(&r.CPUs, "cpus", jobs.DefaultCPUs, "`number` of CPUs, which may be a fraction")
	flags.UintVar(&r.Ports, "ports", 0, "`number` of ports, which the job finds in $HOTBAY_PORTS")
	flags.StringVar(&r.Image, "image", "", "run it in the container image of this `name`")
	flags.StringVar(&r.Project, "project", "", "the `project` whose share and reservations it uses")
	flags.StringVar(&r.Name, "name", "", "a `name` to show in lists")
	flags.BoolVar(&r.BestEffort, "best-effort", false, "let it borrow what is reserved for others; it is then preempted and placed again when they need that")
	cmdutil.DurationFlag(cmd, (*time.Duration)(&r.Time), "time", "its time limit, as a `duration` such as 90m")
	cmdutil.DurationFlag(cmd, (*time.Duration)(&r.WaitTimeout), "wait-timeout", "fail if it has waited in the queue for this `duration`")
	flags.IntVar(&r.Priority, "priority", 0, "among your own jobs, the highest `number` goes first")
	flags.IntVar(&r.Retries, "retries", jobs.DefaultRetries, "`number` of times to place it again if it loses its device, its agent or a race")
	chdir := flags.String("chdir", "", "start it in this `folder`, which the agent must have, as on a shared disk")
	exportEnv := flags.Bool("export-env", false, "pass your whole environment on, but for what names your user, your token or your devices")
	toSlurm := slurmFlags(cmd, connect)

	_ = cmd.RegisterFlagCompletionFunc("device", completeFromCluster(connect, func(a jobs.Agent) (classes []string) { // the flags exist
		for _, d := range a.Devices {
			classes = append(classes, d.Class)
		}
		return classes
	}))
	_ = cmd.RegisterFlagCompletionFunc("where", completeFromCluster(connect, func(a jobs.Agent) []string {
		pairs := []string{"hostname=" + a.Hostname}
		for name, value := range a.Attributes {
			pairs = append(pairs, name+"="+value)
		}
		return pairs
	}))

	return func(command []string) (_ jobs.Request, err error) {
		r.Command = command
		if !utf8.ValidString(strings.Join(command, " ")) {
			return r, cmdutil.ErrNotText
		} else if flags.Changed("image") && r.Image == "" {
			return r, errors.New("--image: the name is empty")
		} else if r.Mem, err = cmdutil.ParseMemory(*mem); err != nil {
			return r, fmt.Errorf("--mem: %w", err)
		} else if r.Devices, err = cmdutil.ParseEach(*devices, cmdutil.ParseRequest); err != nil {
			return r, fmt.Errorf("--device: %w", err)
		} else if r.Where, err = cmdutil.ParseEach(*where, jobs.ParseWhere); err != nil {
			return r, fmt.Errorf("--where: %w", err)
		} else if r.Env, err = cmdutil.ParseEnv(*env); err != nil {
			return r, fmt.Errorf("--env: %w", err)
		} else if r.Dir, err = sharedFolder(*chdir); err != nil {
			return r, fmt.Errorf("--chdir: %w", err)
		}
		if r.Dir != "" {
			r.Env["PWD"] = r.Dir
		}
		if *exportEnv {
			addOwnEnvironment(cmd, r.Env)
		}
		if err := toSlurm(&r); err != nil {
			return r, err
		}
		return r, r.Check()
	}
}

// sharedFolder takes a relative path to start from the current folder, as srun does.
func sharedFolder(dir string) (_ string, err error) {
	if dir != "" && !path.IsAbs(dir) {
		dir, err = filepath.Abs(dir)
	}
	if !utf8.ValidString(dir) {
		return "", errors.New("the path must be UTF-8 text")
	}
	return dir, err
}

// addOwnEnvironment adds this process's variables to those that env lacks.
func addOwnEnvironment(cmd *cobra.Command, env map[string]string) {
	shellName := regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// These are about this host or this session, and would mislead the job.
	local := regexp.MustCompile(`^(HOME|USER|LOGNAME|PWD|OLDPWD|SHLVL|_|(HOTBAY|MESOS|SLURM|SBATCH)_.*|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)$`)
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		switch _, given := env[name]; {
		case given || !shellName.MatchString(name) || local.MatchString(name):
		case !utf8.ValidString(value):
			cmdutil.Remark(cmd, "$"+name+" is not UTF-8 text, so the job does not get it")
		default:
			env[name] = value
		}
	}
}

// completeFromCluster offers what pick finds among the agents.
func completeFromCluster(connect cmdutil.Connector, pick func(jobs.Agent) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		client, err := connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		cluster, _ := client.Cluster(cmd.Context()) // a shell has no place for the error
		seen := map[string]bool{}
		for _, agent := range cluster.Agents {
			for _, word := range pick(agent) {
				if !seen[word] {
					seen[word] = true
					words = append(words, show.Text(word))
				}
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}
