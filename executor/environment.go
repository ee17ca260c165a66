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

// ownVariables are the executor's word on what a task holds. Nothing else may set them.
var ownVariables = []string{api.EnvDevices, api.EnvDeviceNodes, api.EnvBorrowed, api.EnvMaxWait}

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// site is what depends on the file system that a task runs on.
type site struct {
	command program
	// sandbox is the task's folder as it sees that, and dir is where it starts.
	sandbox, dir string
	env          map[string]string
}

// onHost takes only the path and locale from the executor's environment, which
// holds the agent's token and may hold the framework's secrets.
func (t *task) onHost(folder string) site {
	env := map[string]string{"PATH": defaultPath, "HOME": t.account.Home}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" || name == "LANG" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			env[name] = value
		}
	}
	return site{command: t.plan.command, sandbox: folder, dir: folder, env: env}
}

// environment is what every command of the task starts with.
func (t *task) environment(site site, group group, grants []devicemgr.Grant, deviceEnv map[string]string) map[string]string {
	var nodes []string
	listed := map[string]bool{} // several devices may share a node
	for _, d := range devicesOf(grants) {
		if !listed[d.HostPath] {
			nodes, listed[d.HostPath] = append(nodes, group.DevicePath(d.Name)), true
		}
	}
	env := maps.Clone(site.env)
	env["USER"], env["LOGNAME"] = t.account.Name, t.account.Name
	env["MESOS_SANDBOX"], env["MESOS_TASK_ID"] = site.sandbox, t.id
	maps.Copy(env, deviceEnv)
	for _, name := range ownVariables {
		delete(env, name) // an image or a plug-in may have it
	}
	env[api.EnvDevices], env[api.EnvDeviceNodes] = strings.Join(t.devices, ","), strings.Join(nodes, ",")
	if t.borrowed != nil {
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
