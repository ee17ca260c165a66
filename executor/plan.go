package executor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor/internal/health"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// defaultGrace is that of Mesos' default executor.
	defaultGrace = 3 * time.Second
	mebibyte     = 1 << 20
	// leastMemory is what Mesos gives a container that asks for none.
	leastMemory = 32 * mebibyte
)

// plan is a TaskInfo that has been understood in full.
type plan struct {
	capacity bool
	// sole marks the one task of its executor, which gets what the agent fetched.
	sole bool

	// image is empty for a task on the host's file system.
	image   string
	command program
	// user is empty for the framework's.
	user string
	// role is "" if the TaskInfo does not say.
	project, role string
	bestEffort    bool
	requests      []api.Request
	// offered are the classes of which Mesos has allocated devices to it.
	offered []string
	// provided is true if it has any resource of a provider.
	provided bool
	// wait is how long it may wait for its devices.
	wait time.Duration
	// cpus and mem, in MiB, are what Mesos has allocated to it.
	cpus, mem float64
	// slurm, if set, makes it a Slurm job.
	slurm  *api.SlurmJob
	limits cgroup.Limits
	check  *healthCheck
	grace  time.Duration
	// timeLimit is nil for none.
	timeLimit *mesos.DurationInfo
}

// program is a command with the variables that it asked for. With no path, it is
// an image's entrypoint, and args follow that.
type program struct {
	path string
	args []string
	env  map[string]string
}

// healthCheck has either a command or a network probe.
type healthCheck struct {
	schedule health.Schedule
	command  program
	probe    health.Probe
}

// makePlan reads a TaskInfo. Its errors are endings.
func makePlan(info mesos.TaskInfo, enforced cgroup.Enforcement) (plan, error) {
	if err := checkSupported(info, enforced); err != nil {
		return plan{}, invalid(api.CauseUnsupported, err.Error())
	}
	image, err := readContainer(info.Container)
	if err != nil {
		return plan{}, invalid(api.CauseUnsupported, err.Error())
	}
	p, err := readTask(info, image)
	if err != nil {
		return plan{}, invalid(api.CauseInvalidSpec, err.Error())
	}
	if p.image != "" && !enforced.Images {
		return plan{}, invalid(api.CauseUnsupported, "this executor cannot run an image, from the spec or TaskInfo.container: "+
			"that needs containers.runtime in its config, that program, and isolation")
	}
	return p, nil
}

func readTask(info mesos.TaskInfo, image string) (p plan, err error) {
	if id := info.TaskID.Value; id == "" || id == "." || id == ".." || strings.ContainsAny(id, "/\x00") {
		return plan{}, fmt.Errorf("the task id %q cannot name a folder", id)
	}
	p = plan{limits: readLimits(info), grace: gracePeriod(info.KillPolicy, defaultGrace), timeLimit: info.MaxCompletionTime}
	if err := p.setImage(image); err != nil {
		return plan{}, fmt.Errorf("TaskInfo.container: %w", err)
	}
	p.cpus, p.mem = mesos.Total(info.Resources, "cpus"), mesos.Total(info.Resources, "mem")
	if p.role = allocationRole(info.Resources); isMarathonApp(info) {
		err = p.readMarathonApp(info)
	} else {
		err = p.readSpec(info)
	}
	if err != nil {
		return plan{}, err
	}
	if info.HealthCheck != nil {
		if p.check, err = readHealthCheck(*info.HealthCheck); err != nil {
			return plan{}, fmt.Errorf("TaskInfo.health_check.%w", err)
		}
	}
	return p, nil
}

func (p *plan) readSpec(info mesos.TaskInfo) (err error) {
	var spec api.Spec
	if len(info.Data) > 0 || info.Command == nil && p.image == "" {
		if spec, err = api.ParseSpec(info.Data); err != nil {
			return err
		}
	}
	if spec.Capacity {
		if info.Command != nil || info.HealthCheck != nil || info.MaxCompletionTime != nil || p.image != "" {
			return errors.New("the capacity task runs no process, so it takes no command, container, health_check or max_completion_time")
		}
		*p = plan{capacity: true}
		return nil
	}

	if spec.Slurm != nil && (info.Command != nil || info.HealthCheck != nil || info.MaxCompletionTime != nil || p.image != "") {
		return errors.New("a Slurm job runs elsewhere, so it takes no TaskInfo.command, container, health_check or max_completion_time")
	}
	if err := p.setImage(spec.Image); err != nil {
		return fmt.Errorf("invalid spec: image: %w", err)
	}

	p.user, p.project, p.bestEffort, p.requests, p.slurm = spec.User, spec.Project, spec.BestEffort, spec.Devices, spec.Slurm
	if limit := time.Duration(spec.TimeLimit); limit > 0 && (p.timeLimit == nil || limit < p.timeLimit.Nanoseconds) {
		p.timeLimit = &mesos.DurationInfo{Nanoseconds: limit}
	}
	switch given := info.Command; {
	case given == nil && len(spec.Command) == 0 && p.image == "":
		return errors.New("invalid spec: command: missing")
	case given == nil && len(spec.Command) == 0:
		p.command = program{env: spec.Env}
	case given == nil:
		p.command = program{spec.Command[0], spec.Command, spec.Env}
	case len(spec.Command) > 0:
		return errors.New("the task has a command in both TaskInfo.command and TaskInfo.data")
	case given.User != "" && spec.User != "" && given.User != spec.User:
		return errors.New("TaskInfo.command and TaskInfo.data name different users")
	default:
		if p.image != "" && given.Value == "" && given.Shell != nil && !*given.Shell {
			p.command.args = given.Arguments
			p.command.env, err = readVariables(given.Environment)
		} else {
			p.command, err = readCommand(given)
		}
		if err != nil {
			return fmt.Errorf("TaskInfo.command.%w", err)
		}
		maps.Copy(p.command.env, spec.Env)
		p.user = cmp.Or(spec.User, given.User)
	}
	return nil
}

func readCommand(c *mesos.CommandInfo) (program, error) {
	if c == nil || c.Value == "" {
		return program{}, errors.New("value: missing")
	}
	env, err := readVariables(c.Environment)
	if err != nil {
		return program{}, err
	}
	p := program{"/bin/sh", []string{"sh", "-c", c.Value}, env}
	if c.Shell != nil && !*c.Shell {
		p.path, p.args = c.Value, c.Arguments
		if len(p.args) == 0 {
			p.args = []string{c.Value}
		}
	}
	return p, nil
}

func readVariables(given mesos.Variables) (map[string]string, error) {
	env := map[string]string{}
	for _, v := range given.Variables {
		if v.Name == "" || strings.Contains(v.Name, "=") || slices.Contains(ownVariables, v.Name) {
			return nil, fmt.Errorf("environment: %.80q cannot be set", v.Name)
		}
		env[v.Name] = v.Value
	}
	return env, nil
}

func readHealthCheck(given mesos.HealthCheck) (*healthCheck, error) {
	schedule, err := health.NewSchedule(given)
	if err != nil {
		return nil, err
	}
	check := &healthCheck{schedule: schedule}
	switch given.Type {
	case mesos.HealthCheckCommand:
		if check.command, err = readCommand(given.Command); err != nil {
			err = fmt.Errorf("command.%w", err)
		}
	case mesos.HealthCheckHTTP:
		check.probe, err = health.HTTP(given.HTTP)
	case mesos.HealthCheckTCP:
		check.probe, err = health.TCP(given.TCP)
	default:
		err = fmt.Errorf("type: %q is not COMMAND, HTTP or TCP", given.Type)
	}
	return check, err
}

// readLimits holds a task to its resources, unless its limits allow more.
func readLimits(info mesos.TaskInfo) cgroup.Limits {
	most := func(name string) float64 {
		limit, raised := info.Limits[name]
		if !raised {
			return mesos.Total(info.Resources, name)
		} else if math.IsInf(limit.Value, 1) {
			return 0
		}
		return limit.Value
	}
	limits := cgroup.Limits{
		CPUShare: mesos.Total(info.Resources, "cpus"),
		CPUs:     most("cpus"),
		Memory:   int64(min(most("mem"), 1<<40) * mebibyte),
	}
	// Without a limit it would use up what Mesos allowed for the other tasks.
	// Only a fake agent sends a task with no resources at all.
	if _, raised := info.Limits["mem"]; limits.Memory == 0 && !raised && len(info.Resources) > 0 {
		limits.Memory = leastMemory
	}
	return limits
}

func gracePeriod(policy *mesos.KillPolicy, fallback time.Duration) time.Duration {
	if policy == nil || policy.GracePeriod == nil {
		return fallback
	}
	return policy.GracePeriod.Nanoseconds
}

// checkSupported refuses whatever a TaskInfo asks for and would not get.
func checkSupported(info mesos.TaskInfo, enforced cgroup.Enforcement) error {
	if info.Check != nil {
		return errors.New("TaskInfo.check is not supported: use health_check")
	}
	for _, r := range info.Resources {
		if r.Name == "gpus" && mesos.Total(info.Resources, r.Name) > 0 {
			return errors.New(`TaskInfo.resources: the agent's own "gpus" are not supported: ask for devices in the spec`)
		} else if r.Disk != nil {
			return errors.New("TaskInfo.resources: volumes and separate disks are not supported")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(info.Limits)) {
		can := name == "cpus" && enforced.CPU || name == "mem" && enforced.Memory
		if limit := info.Limits[name].Value; !math.IsInf(limit, 1) && (!can || !(limit > 0)) {
			return fmt.Errorf("TaskInfo.limits: this executor cannot limit %.40q to %g", name, limit)
		}
	}
	if err := checkCommandSupported(info.Command); err != nil {
		return fmt.Errorf("TaskInfo.command.%w", err)
	}
	if check := info.HealthCheck; check != nil && check.Command != nil {
		if check.Command.User != "" {
			return errors.New("TaskInfo.health_check.command.user is not supported: a check runs as its task's user")
		} else if err := checkCommandSupported(check.Command); err != nil {
			return fmt.Errorf("TaskInfo.health_check.command.%w", err)
		}
	}
	return nil
}

func checkCommandSupported(c *mesos.CommandInfo) error {
	switch {
	case c == nil:
		return nil
	case len(c.URIs) > 0:
		return errors.New("uris is not supported: the agent fetches only the executor's")
	case slices.ContainsFunc(c.Environment.Variables, func(v mesos.Variable) bool { return v.Secret != nil }):
		return errors.New("environment: secrets are not supported")
	default:
		return nil
	}
}
