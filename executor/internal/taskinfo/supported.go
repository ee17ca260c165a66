package taskinfo

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/mesos"
)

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
