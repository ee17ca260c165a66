package runner

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
)

// OwnVariables say what a task holds. No spec, image or plug-in may set them.
var OwnVariables = []string{api.EnvDevices, api.EnvDeviceNodes, api.EnvBorrowed, api.EnvMaxWait}

// DefaultPath is the PATH of a task that gets no other.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Program is a command, with the variables that it has asked for.
type Program struct {
	// Path may be empty if a hook fills it in.
	Path string
	Args []string
	Env  map[string]string
}

// CommandFor makes a program a command that starts where the task's own does, with its
// variables on top of the task's.
func (e *Execution) CommandFor(p Program) cgroup.Command {
	env := maps.Clone(e.Env)
	maps.Copy(env, e.Command.Env)
	maps.Copy(env, p.Env)
	command := cgroup.Command{Path: p.Path, Args: p.Args, Dir: e.Dir, Chdir: e.Chdir}
	if e.Chdir != "" {
		command.Dir = cmp.Or(e.Folder, e.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+env[name])
	}
	return command
}

// hostVariables takes only the path and the locale from this process's environment,
// which may hold tokens and secrets.
func hostVariables(home string) map[string]string {
	env := map[string]string{"PATH": DefaultPath, "HOME": home}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" || name == "LANG" || name == "TZ" || strings.HasPrefix(name, "LC_") {
			env[name] = value
		}
	}
	return env
}

// addOwnVariables tells the task its user and its devices.
func (e *Execution) addOwnVariables(deviceEnv map[string]string) {
	e.Env["USER"] = e.Account.Name
	e.Env["LOGNAME"] = e.Account.Name
	maps.Copy(e.Env, deviceEnv)
	for _, name := range OwnVariables {
		delete(e.Env, name)
	}
	var nodes, hostNodes []string
	listed := map[string]bool{} // several devices may share a node
	for _, d := range devicesOf(e.Grants) {
		if !listed[d.HostPath] {
			listed[d.HostPath] = true
			nodes = append(nodes, e.Group.DevicePath(d.Name))
			hostNodes = append(hostNodes, d.HostPath)
		}
	}
	e.Env[api.EnvDevices] = e.Labels[api.DevicesLabel]
	e.Env[api.EnvDeviceNodes] = strings.Join(nodes, ",")
	if len(e.Grants) > 0 {
		e.Env[api.EnvDeviceNames] = strings.Join(e.deviceNames(), ",")
		e.Env[api.EnvHostNodes] = strings.Join(hostNodes, ",")
	}
	if deadline := e.Labels[api.DeadlineLabel]; deadline != "" {
		e.Env[api.EnvDeadline] = deadline
	}
	parts := map[string][]string{}
	for _, grant := range e.Grants {
		for _, part := range grant.Parts {
			parts[part] = append(parts[part], e.Group.DevicePath(path.Join(grant.ID, part)))
		}
	}
	for part, paths := range parts {
		e.Env[api.PartVariable(part)] = strings.Join(paths, ",")
	}
}

// deviceNames has the id of a device that has no name.
func (e *Execution) deviceNames() (names []string) {
	for _, grant := range e.Grants {
		names = append(names, cmp.Or(grant.Name, grant.ID))
	}
	return names
}

func (e *Execution) deviceIDs() (ids []string) {
	for _, grant := range e.Grants {
		ids = append(ids, grant.ID)
	}
	return ids
}
