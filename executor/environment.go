package executor

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
)

const cudaDevices = "CUDA_VISIBLE_DEVICES"

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// environment is what every command of the task starts with. It takes only the
// path and locale from the executor's own, which holds the agent's token and
// may hold the framework's secrets.
func (t *task) environment(folder string, group group, grants []devicemgr.Grant, deviceEnv map[string]string) map[string]string {
	var nodes []string
	listed := map[string]bool{} // several devices may share a node
	for _, d := range devicesOf(grants) {
		if !listed[d.HostPath] {
			nodes, listed[d.HostPath] = append(nodes, group.DevicePath(d.Name)), true
		}
	}
	env := map[string]string{
		"PATH":             defaultPath,
		"HOME":             t.account.Home,
		"USER":             t.account.Name,
		"LOGNAME":          t.account.Name,
		"MESOS_SANDBOX":    folder,
		"MESOS_TASK_ID":    t.id,
		api.EnvDevices:     strings.Join(t.devices, ","),
		api.EnvDeviceNodes: strings.Join(nodes, ","),
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" || name == "LANG" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			env[name] = value
		}
	}
	if maps.Copy(env, deviceEnv); t.borrowed != nil {
		env[api.EnvBorrowed], env[api.EnvMaxWait] = strings.Join(t.borrowed, ","), strconv.FormatFloat(t.maxWait.Seconds(), 'f', -1, 64)
	}
	// A GPU that a class or a CDI spec has found comes with no UUID. The device
	// rules then decide what CUDA sees, where an empty list would hide it.
	if env[cudaDevices] == "" && slices.ContainsFunc(nodes, isNVIDIANode) {
		delete(env, cudaDevices)
	}
	return env
}

// in makes the program a command, with its own variables on top of base.
func (p program) in(dir string, base map[string]string) cgroup.Command {
	env := maps.Clone(base)
	maps.Copy(env, p.env)
	command := cgroup.Command{Path: p.path, Args: p.args, Dir: dir}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+env[name])
	}
	return command
}
