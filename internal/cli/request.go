package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/size"
)

// requestFlags returns a function that builds the request, once flags are parsed.
func requestFlags(cmd *cobra.Command, connect connector) func(command []string) (jobs.Request, error) {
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
	flags.Var((*durationValue)(&r.Time), "time", "its time limit, as a `duration` such as 90m")
	flags.IntVar(&r.Priority, "priority", 0, "among your own jobs, the highest `number` goes first")
	flags.IntVar(&r.Retries, "retries", jobs.DefaultRetries, "`number` of times to place it again if it loses its device, its agent or a race")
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
		if r.Command = command; slices.ContainsFunc(command, isNotText) {
			return r, errNotText
		} else if flags.Changed("image") && r.Image == "" {
			return r, errors.New("--image: the name is empty")
		} else if r.Mem, err = parseMemory(*mem); err != nil {
			return r, fmt.Errorf("--mem: %w", err)
		} else if r.Devices, err = parseEach(*devices, readRequest); err != nil {
			return r, fmt.Errorf("--device: %w", err)
		} else if r.Where, err = parseEach(*where, jobs.ParseWhere); err != nil {
			return r, fmt.Errorf("--where: %w", err)
		} else if r.Env, err = parseEnv(*env); err != nil {
			return r, fmt.Errorf("--env: %w", err)
		}
		if err := toSlurm(&r); err != nil {
			return r, err
		}
		return r, r.Check()
	}
}

// slurmFlags returns a function that makes a request a Slurm job, if it is to be one.
func slurmFlags(cmd *cobra.Command, connect connector) func(*jobs.Request) error {
	var job api.SlurmJob
	flags := cmd.Flags()
	flags.StringVar(&job.Partition, "partition", "", "run it through Slurm, in this `partition`; --cpus and --mem are then for each node")
	flags.IntVar(&job.Nodes, "nodes", 0, "with --partition, the `number` of nodes")
	flags.StringSliceVar(&job.GRES, "gres", nil, "with --partition, `GRES` for each node, such as gpu:2")
	flags.StringVar(&job.Account, "account", "", "with --partition, the Slurm `account`")
	_ = cmd.RegisterFlagCompletionFunc("partition", completeFromCluster(connect, func(a jobs.Agent) (names []string) { // the flag exists
		for _, p := range cmp.Or(a.Slurm, new(api.SlurmLoad)).Partitions {
			names = append(names, p.Name)
		}
		return names
	}))
	return func(r *jobs.Request) error {
		if !flags.Changed("partition") {
			if slices.ContainsFunc([]string{"nodes", "gres", "account"}, flags.Changed) {
				return errors.New("--nodes, --gres and --account need --partition")
			}
			return nil
		}
		if flags.Changed("cpus") {
			if job.CPUs = int(r.CPUs); float64(job.CPUs) != r.CPUs || job.CPUs < 1 {
				return errors.New("--cpus: Slurm gives whole CPUs")
			}
		}
		if flags.Changed("mem") {
			job.Mem = int(min(max(math.Ceil(r.Mem), 1), math.MaxInt32))
		}
		job.Time, r.Time = r.Time, 0
		r.Slurm, r.CPUs, r.Mem = &job, jobs.HeadCPUs, jobs.HeadMem
		return nil
	}
}

// JSON would change such bytes without a word.
var errNotText = errors.New("a job's command and environment must be UTF-8 text")

func isNotText(s string) bool { return !utf8.ValidString(s) }

func parseEach[T api.Request | api.Constraint | jobs.ID](texts []string, parse func(string) (T, error)) (list []T, _ error) {
	for _, text := range texts {
		item, err := parse(text)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

func parseEnv(entries []string) (map[string]string, error) {
	env := map[string]string{}
	for _, entry := range entries {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return nil, fmt.Errorf("%.80q is not set here: give NAME=VALUE", name)
			}
		}
		if env[name] = value; isNotText(name + value) {
			return nil, errNotText
		}
	}
	return env, nil
}

// parseMemory gives MiB, which is also the unit of a bare number.
func parseMemory(text string) (float64, error) {
	mem, ok := size.Parse(strings.TrimSpace(text))
	if !ok || mem.Value < 0 || mem.Unit == "B" {
		return 0, fmt.Errorf("%.40q is not a size such as 512MiB or 4GiB", text)
	}
	return mem.In(size.MiB), nil
}
