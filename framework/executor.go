package framework

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/mesos"
)

const program = "hotbay-executor"

// Executor says how an agent starts Hotbay's executor. The zero value starts
// the one in the agent's PATH.
type Executor struct {
	// Path is the program on the agent, in the image, or in the fetched archive.
	Path string
	// URI, if set, is fetched into the sandbox: the program, or an archive of it.
	URI string
	// Image, if set, is run by the agent's Docker containerizer: privileged, on
	// the host's network, and with the host's /dev, /sys and Hotbay's default
	// folders. It needs a shell.
	Image string
	// Config is the config file on the agent, if that is not the default one.
	Config string
	// Env is added to the executor's environment. Tasks do not inherit it.
	Env map[string]string
	// Version is any text. Change it to upgrade a program that keeps its path.
	Version string
	// Need comes on top of the tasks'. The default is 0.1 cpus and 64 MiB.
	Need Need
}

var archive = regexp.MustCompile(`\.(tar|tar\.gz|tgz|tar\.bz2|tbz2|tar\.xz|txz|zip)$`)

// Info returns the ExecutorInfo for a root executor, with resources from
// [Take]. Keep it: Mesos wants the very same with every later task on that
// agent, whichever offer and role that comes from.
func (e Executor) Info(framework, id mesos.ID, resources []mesos.Resource) mesos.ExecutorInfo {
	command, installed := &mesos.CommandInfo{User: "root"}, program
	if e.URI != "" {
		name, _, _ := strings.Cut(e.URI, "?")
		bare := !archive.MatchString(name)
		command.URIs = []mesos.URI{{Value: e.URI, Executable: bare}}
		installed = "./" + program
		if bare {
			installed = "./" + path.Base(e.URI) // Mesos keeps the query in the name
		}
	}
	// Mesos' two containerizers agree on what a shell command means, and not on arguments.
	command.Value = "exec " + quote(cmp.Or(e.Path, installed))
	if e.Config != "" {
		command.Value += " --config " + quote(e.Config)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		command.Environment.Variables = append(command.Environment.Variables, mesos.Variable{Name: name, Value: e.Env[name]})
	}
	return mesos.ExecutorInfo{
		Type: "CUSTOM", ExecutorID: id, FrameworkID: framework, Command: command, Container: e.container(), Resources: resources,
	}
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func (e Executor) container() json.RawMessage {
	if e.Image == "" {
		return nil
	}
	var volumes []string
	for _, dir := range []string{"/dev", "/sys", "/sys/fs/cgroup", "/etc/hotbay", "/run/hotbay", "/var/lib/hotbay"} {
		volumes = append(volumes, fmt.Sprintf(`{"host_path":%[1]q,"container_path":%[1]q,"mode":"RW"}`, dir))
	}
	image, _ := json.Marshal(e.Image) // a string always encodes
	// Docker would fix memory plus swap at twice the first limit. The agent raises
	// only the memory, which cgroup v1 then refuses.
	const parameters = `[{"key":"cgroupns","value":"host"},{"key":"memory-swap","value":"-1"}]`
	return fmt.Appendf(nil, `{"type":"DOCKER","docker":{"image":%s,"network":"HOST","privileged":true,"parameters":%s},"volumes":[%s]}`,
		image, parameters, strings.Join(volumes, ","))
}

func (e Executor) need() Need {
	if len(e.Need.Amounts) == 0 {
		e.Need.Amounts = map[string]float64{"cpus": 0.1, "mem": 64}
	}
	return e.Need
}

// Overhead is what a fleet takes of an agent for the executor and its capacity task.
func (e Executor) Overhead() []mesos.Resource {
	var resources []mesos.Resource
	for _, amounts := range []map[string]float64{e.need().Amounts, capacityAmounts} {
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			resources = mesos.Add(resources, []mesos.Resource{mesos.ScalarResource(name, amounts[name])})
		}
	}
	return resources
}

// idPrefix starts the id of each executor that is as e describes it. So an id
// tells a fleet that has stored nothing whether an executor is out of date.
func (e Executor) idPrefix() string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(e.Info(mesos.ID{}, mesos.ID{}, nil)) // plain data always encodes
	fmt.Fprintf(hash, "%q %v", e.Version, e.need())
	return fmt.Sprintf("%s%x-", executorPrefix, hash.Sum(nil)[:4])
}
