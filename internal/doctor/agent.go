package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/mesos/provider"
)

// Agent asks an agent for its release and flags. client is nil if none was named.
func Agent(ctx context.Context, client *provider.Client, c config.Config, report api.Report) []Finding {
	if client == nil {
		return []Finding{skip("give --agent HOST:PORT to check its version and flags; hotbay up needs none")}
	}
	version, err := client.Version(ctx)
	if err != nil {
		return []Finding{unanswered(err)}
	}
	findings := []Finding{judgeVersion(version, c.Offers != nil)}
	flags, err := client.Flags(ctx)
	if err != nil {
		return append(findings, unanswered(err))
	}
	return append(findings, judgeFlags(ctx, flags, c, report, thisHost())...)
}

func unanswered(err error) Finding {
	if refusal, is := errors.AsType[*provider.Refusal](err); is && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return warn(err.Error(), "Give --principal and --secret-file, for a principal that may view its flags.")
	}
	return fail(err.Error(), "See that the agent runs there, and that its address has https:// if, and only if, it uses TLS. "+
		"If it does not start, compare its flags with those in the manual's reference/install.md.")
}

func judgeVersion(version string, offers bool) Finding {
	release := make([]int, 2)
	switch _, err := fmt.Sscanf(version, "%d.%d", &release[0], &release[1]); {
	case err != nil:
		return fail(fmt.Sprintf("%.40q is no release of Mesos", version), "Give the address of a Mesos agent, whose port is usually 5051.")
	case slices.Compare(release, []int{1, 3}) < 0:
		return fail(fmt.Sprintf("Mesos %.40s is too old", version), "Upgrade to 1.3 or later.")
	case offers && slices.Compare(release, []int{1, 8}) < 0:
		return fail(fmt.Sprintf("Mesos %.40s is too old for offers", version), "Upgrade to 1.8 or later, or take offers out of the config.")
	default:
		return ok("Mesos %.40s", version)
	}
}

func judgeFlags(ctx context.Context, flags agentFlags, c config.Config, report api.Report, host agentHost) (findings []Finding) {
	if _, isAgent := flags["containerizers"]; !isAgent {
		return []Finding{fail("its flags are not those of an agent", "Give the address of this host's agent, and not of the master.")}
	}
	if !flags.lists("containerizers", "mesos") {
		return []Finding{warn("without Mesos' own containerizer, it can run the executor only from an image",
			"Add mesos to its --containerizers, or give the scheduler --executor-image.")}
	}
	findings = slices.Concat(host.judgeCgroups(flags), host.judgeHostname(ctx, flags), judgeWorkDir(flags))
	if flags["launcher"] != "linux" {
		findings = append(findings, warn("the tasks of an executor that dies may run on", "Start it as root, with --launcher=linux."))
	}
	if c.Isolation && host.unified != "" && (!flags.isolates("cpu") || !flags.isolates("mem") || !flags.isolates("pids")) {
		findings = append(findings, warn("on cgroup v2 it will not delegate the controllers for all of a task's limits",
			"Add cgroups/cpu, cgroups/mem and cgroups/pids to its --isolation."))
	}
	if flags.isolates("devices") && flags["allowed_devices"] == "" {
		findings = append(findings, fail("it denies every card to the executor, and so to its tasks",
			"Take cgroups/devices and cgroups/all out of its --isolation, and name the other controllers."))
	} else if flags.isolates("devices") {
		findings = append(findings, warn("tasks can have only the nodes that --allowed_devices named when it started",
			"For cards that come and go, take cgroups/devices and cgroups/all out of its --isolation."))
	}
	if flags.lists("isolation", "gpu/nvidia") {
		findings = append(findings, warn("it hands out NVIDIA GPUs itself, so Hotbay withholds them", "Take gpu/nvidia out of its --isolation."))
	}
	var listed []string
	for _, d := range report.Devices {
		if !slices.Contains(listed, d.Class) && listsResource(flags["resources"], d.Class) {
			listed = append(listed, d.Class)
			findings = append(findings, warn(fmt.Sprintf("its --resources has %s, which will not follow the hardware", d.Class),
				"Take that out. hotbay discover --agent-flags prints the flags for this host."))
		}
	}
	if len(findings) == 0 {
		return []Finding{ok("its flags suit Hotbay")}
	}
	return findings
}

// listsResource reads both forms of --resources: name(role):value;... and JSON.
func listsResource(text, name string) bool {
	text = strings.Join(strings.Fields(text), "")
	return strings.Contains(text, fmt.Sprintf(`"name":%q`, name)) || strings.Contains(";"+text, ";"+name+":") || strings.Contains(";"+text, ";"+name+"(")
}

// agentFlags are by their names less the dashes.
type agentFlags map[string]string

func (f agentFlags) lists(flag, item string) bool {
	return slices.Contains(strings.Split(f[flag], ","), item)
}

func (f agentFlags) isolates(controller string) bool {
	return f.lists("isolation", "cgroups/"+controller) || f.lists("isolation", "cgroups/all")
}

// agentHost is what the agent's flags have to fit.
type agentHost struct {
	// unified is where cgroup v2 is mounted, or "" on v1.
	unified string
	systemd bool
	// lookup resolves a hostname.
	lookup func(ctx context.Context, name string) ([]string, error)
}

func thisHost() agentHost {
	_, err := os.Stat("/run/systemd/system")
	return agentHost{unified: unifiedRoot(), systemd: err == nil, lookup: net.DefaultResolver.LookupHost}
}

// judgeCgroups finds what makes an agent exit on cgroup v2.
func (h agentHost) judgeCgroups(flags agentFlags) (findings []Finding) {
	if h.unified == "" {
		return nil
	}
	if h.systemd && flags["systemd_enable_support"] == "true" {
		findings = append(findings, fail("on cgroup v2 it does not start under systemd", "Give it --no-systemd_enable_support."))
	}
	var needed []string
	for _, c := range []struct{ isolator, controller string }{
		{"cpu", "cpu"}, {"mem", "memory"}, {"pids", "pids"}, {"io", "io"}, {"cpuset", "cpuset"}, {"hugetlb", "hugetlb"},
	} {
		if flags.isolates(c.isolator) {
			needed = append(needed, c.controller)
		}
	}
	root := filepath.Join(h.unified, cmp.Or(flags["cgroups_root"], "mesos"))
	enabled, err := os.ReadFile(root + "/cgroup.subtree_control")
	missing := func(controller string) bool { return !slices.Contains(strings.Fields(string(enabled)), controller) }
	if strings.Contains(flags["isolation"], "cgroups/") && (err != nil || slices.ContainsFunc(needed, missing)) {
		findings = append(findings, fail(fmt.Sprintf("every launch will fail, or abort it: %s does not exist or does not hand its controllers down", root),
			"Give it --agent_subsystems="+cmp.Or(strings.Join(needed, ","), "cpu,memory,pids")+"."))
	}
	return findings
}

func (h agentHost) judgeHostname(ctx context.Context, flags agentFlags) []Finding {
	name := flags["hostname"]
	if name == "" && flags["hostname_lookup"] == "true" {
		name, _ = os.Hostname() // there is then nothing to check
	}
	if name == "" {
		return nil
	}
	if _, err := h.lookup(ctx, name); err != nil {
		return []Finding{warn(fmt.Sprintf("its hostname %.80q does not resolve, so whatever goes by that name cannot reach it", name),
			"Add the name to DNS or /etc/hosts, or give it another --hostname.")}
	}
	return nil
}

func judgeWorkDir(flags agentFlags) []Finding {
	if dir := flags["work_dir"]; isFileSystem(dir, unix.TMPFS_MAGIC) {
		return []Finding{fail(fmt.Sprintf("%.200s is in memory, so what tasks leave there gets the executor killed", dir), "Give it a --work_dir on a disk.")}
	}
	return nil
}
