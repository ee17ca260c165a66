package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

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
