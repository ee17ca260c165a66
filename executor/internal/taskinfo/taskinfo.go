// Package taskinfo reads a Mesos TaskInfo into a runner's spec. The task may have
// Hotbay's spec as its data, a plain command, or be a Marathon app. Whatever it asks
// for and would not get is refused, never ignored.
package taskinfo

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
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/health"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// defaultGrace is that of Mesos' default executor.
	defaultGrace = 3 * time.Second
	// leastMemory is what Mesos gives a container that asks for none.
	leastMemory = 32 * size.MiB
)

// Plan is a TaskInfo that has been understood in full.
type Plan struct {
	// Spec has no hooks yet. Its user and role are empty if the TaskInfo does not say.
	runner.Spec
	// Capacity marks the task that runs nothing, and carries the host's reports.
	Capacity bool
	// Slurm, if set, makes it a Slurm job.
	Slurm *api.SlurmJob
	// Sole marks the one task of its executor, which gets what the agent fetched.
	Sole bool
	// Image is empty for a task on the host's file system.
	Image string
	// Streams is zero for a task that asks for none.
	Streams api.Streams
	// Health may be nil.
	Health *health.Check
	// Provided is true if it has any resource of a provider.
	Provided bool
}

// Read returns the plan for a TaskInfo. Its errors are of type [runner.Result].
func Read(info mesos.TaskInfo, enforced cgroup.Enforcement) (Plan, error) {
	if err := checkSupported(info, enforced); err != nil {
		return Plan{}, runner.Invalid.For(api.CauseUnsupported, err.Error())
	}
	image, err := readContainer(info.Container)
	if err != nil {
		return Plan{}, runner.Invalid.For(api.CauseUnsupported, err.Error())
	}
	p, err := readTask(info, image)
	if err != nil {
		return Plan{}, runner.Invalid.For(api.CauseInvalidSpec, err.Error())
	}
	if p.Image != "" && !enforced.Images {
		return Plan{}, runner.Invalid.For(api.CauseUnsupported, "this executor cannot run an image, from the spec or TaskInfo.container: "+
			"that needs containers.runtime in its config, that program, and isolation")
	}
	return p, nil
}

func readTask(info mesos.TaskInfo, image string) (p Plan, err error) {
	if id := info.TaskID.Value; id == "" || id == "." || id == ".." || strings.ContainsAny(id, "/\x00") {
		return Plan{}, fmt.Errorf("the task id %q cannot name a folder", id)
	}
	if err := p.setImage(image); err != nil {
		return Plan{}, fmt.Errorf("TaskInfo.container: %w", err)
	}
	p.Limits = readLimits(info)
	p.Grace = GracePeriod(info.KillPolicy, defaultGrace)
	p.Want.CPUs = mesos.Total(info.Resources, "cpus")
	p.Want.Mem = mesos.Total(info.Resources, "mem")
	for _, r := range info.Resources {
		p.Want.Claimant.Role = cmp.Or(p.Want.Claimant.Role, r.AllocationInfo.Role)
	}
	if info.MaxCompletionTime != nil {
		p.limitTime(info.MaxCompletionTime.Nanoseconds)
	}
	if IsMarathonApp(info) {
		err = p.readMarathonApp(info)
	} else {
		err = p.readSpec(info)
	}
	if err != nil {
		return Plan{}, err
	}
	if info.HealthCheck != nil {
		if p.Health, err = readHealthCheck(*info.HealthCheck); err != nil {
			return Plan{}, fmt.Errorf("TaskInfo.health_check.%w", err)
		}
	}
	return p, nil
}

func (p *Plan) readSpec(info mesos.TaskInfo) (err error) {
	var spec api.Spec
	if len(info.Data) > 0 || info.Command == nil && p.Image == "" {
		if spec, err = api.ParseSpec(info.Data); err != nil {
			return err
		}
	}
	runsHere := info.Command != nil || info.HealthCheck != nil || info.MaxCompletionTime != nil || p.Image != ""
	switch {
	case spec.Capacity && runsHere:
		return errors.New("the capacity task runs no process, so it takes no command, container, health_check or max_completion_time")
	case spec.Capacity:
		*p = Plan{Capacity: true}
		return nil
	case spec.Slurm != nil && runsHere:
		return errors.New("a Slurm job runs elsewhere, so it takes no TaskInfo.command, container, health_check or max_completion_time")
	}
	if err := p.setImage(spec.Image); err != nil {
		return fmt.Errorf("invalid spec: image: %w", err)
	}
	p.User = spec.User
	p.Slurm = spec.Slurm
	p.Chdir = spec.Dir
	p.Streams = *cmp.Or(spec.Streams, new(api.Streams))
	p.Want.Requests = spec.Devices
	p.Want.Claimant.Project = spec.Project
	p.Want.Claimant.BestEffort = spec.BestEffort
	if spec.TimeLimit > 0 {
		p.limitTime(time.Duration(spec.TimeLimit))
	}
	if spec.Grace > 0 {
		p.Grace, p.OwnGrace = time.Duration(spec.Grace), true
	}
	if p.OwnGrace && p.TimeLimit != nil && p.Grace >= *p.TimeLimit {
		return errors.New("invalid spec: grace: it must be shorter than TaskInfo.max_completion_time")
	}
	return p.setCommand(spec, info.Command)
}

// setCommand takes the command from the spec or from the TaskInfo. A task in an image
// may have none, or only arguments for the entrypoint.
func (p *Plan) setCommand(spec api.Spec, given *mesos.CommandInfo) (err error) {
	switch {
	case given == nil && len(spec.Command) == 0 && p.Image == "":
		return errors.New("invalid spec: command: missing")
	case given == nil && len(spec.Command) == 0:
		p.Command = runner.Program{Env: spec.Env}
		return nil
	case given == nil:
		p.Command = runner.Program{Path: spec.Command[0], Args: spec.Command, Env: spec.Env}
		return nil
	case len(spec.Command) > 0:
		return errors.New("the task has a command in both TaskInfo.command and TaskInfo.data")
	case given.User != "" && spec.User != "" && given.User != spec.User:
		return errors.New("TaskInfo.command and TaskInfo.data name different users")
	case p.Image != "" && given.Value == "" && given.Shell != nil && !*given.Shell:
		p.Command.Args = given.Arguments
		p.Command.Env, err = readVariables(given.Environment)
	default:
		p.Command, err = readCommand(given)
	}
	if err != nil {
		return fmt.Errorf("TaskInfo.command.%w", err)
	}
	maps.Copy(p.Command.Env, spec.Env)
	p.User = cmp.Or(spec.User, given.User)
	return nil
}

// setImage takes one of the places in which a task can name its image.
func (p *Plan) setImage(name string) error {
	if name == "" {
		return nil
	} else if p.Image != "" && p.Image != name {
		return fmt.Errorf("the task also names the image %s", p.Image)
	}
	p.Image = name
	return api.CheckImage(name)
}

// limitTime keeps the shortest of the limits that it is given.
func (p *Plan) limitTime(limit time.Duration) {
	if p.TimeLimit == nil || limit < *p.TimeLimit {
		p.TimeLimit = &limit
		p.Want.Claimant.TimeLimit = api.Duration(limit)
	}
}

func readCommand(c *mesos.CommandInfo) (runner.Program, error) {
	if c == nil || c.Value == "" {
		return runner.Program{}, errors.New("value: missing")
	}
	env, err := readVariables(c.Environment)
	if err != nil {
		return runner.Program{}, err
	}
	p := runner.Program{Path: "/bin/sh", Args: []string{"sh", "-c", c.Value}, Env: env}
	if c.Shell != nil && !*c.Shell {
		p.Path, p.Args = c.Value, c.Arguments
		if len(p.Args) == 0 {
			p.Args = []string{c.Value}
		}
	}
	return p, nil
}

func readVariables(given mesos.Variables) (map[string]string, error) {
	env := map[string]string{}
	for _, v := range given.Variables {
		if v.Name == "" || strings.Contains(v.Name, "=") || slices.Contains(runner.OwnVariables, v.Name) {
			return nil, fmt.Errorf("environment: %.80q cannot be set", v.Name)
		}
		env[v.Name] = v.Value
	}
	return env, nil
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
		Memory:   int64(min(most("mem"), 1<<40) * size.MiB),
	}
	// Without a limit it would use up what Mesos allowed for the other tasks.
	// Only a fake agent sends a task with no resources at all.
	if _, raised := info.Limits["mem"]; limits.Memory == 0 && !raised && len(info.Resources) > 0 {
		limits.Memory = leastMemory
	}
	return limits
}

// GracePeriod returns fallback unless the policy has one.
func GracePeriod(policy *mesos.KillPolicy, fallback time.Duration) time.Duration {
	if policy == nil || policy.GracePeriod == nil {
		return fallback
	}
	return policy.GracePeriod.Nanoseconds
}
