package e2e

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

// mode is how the executor confines its tasks.
type mode string

const (
	unconfined mode = "unconfined"
	v1         mode = "v1"
	v2         mode = "v2"
)

const cgroupRoot = "/sys/fs/cgroup"

func isFileSystem(path string, magic int64) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == magic
}

// unifiedRoot is where cgroup v2 is mounted, or "".
func unifiedRoot() string {
	for _, dir := range []string{cgroupRoot, cgroupRoot + "/unified"} {
		if isFileSystem(dir, unix.CGROUP2_SUPER_MAGIC) {
			return dir
		}
	}
	return ""
}

// confinedModes are those that this host has. TestInVirtualMachine has both.
func confinedModes(t *testing.T) []mode {
	t.Helper()
	if whyNoKernel != nil {
		t.Skipf("needs kernel devices and cgroups, but %v", whyNoKernel)
	}
	var modes []mode
	if isFileSystem(cgroupRoot+"/devices", unix.CGROUP_SUPER_MAGIC) {
		modes = append(modes, v1)
	}
	if unifiedRoot() != "" {
		modes = append(modes, v2)
	}
	if modes == nil {
		t.Skip("needs cgroups")
	}
	return modes
}

// limitedModes are the confined modes that have the memory controller.
func limitedModes(t *testing.T) []mode {
	t.Helper()
	modes := slices.DeleteFunc(confinedModes(t), func(m mode) bool {
		return m == v2 && !strings.Contains(readFile(ownCgroup(t, unifiedRoot(), "")+"/cgroup.subtree_control"), "memory")
	})
	if len(modes) == 0 {
		t.Skip("needs a cgroup that hands down its controllers")
	}
	return modes
}

// allModes needs no privileges.
func allModes(t *testing.T) []mode {
	t.Helper()
	if whyNoKernel != nil {
		return []mode{unconfined}
	}
	return append(confinedModes(t), unconfined)
}

// inEach runs the test once in each mode, beside other tests.
func inEach(t *testing.T, modes func(*testing.T) []mode, test func(*testing.T, *host)) {
	t.Helper()
	t.Parallel()
	for _, m := range modes(t) {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			test(t, newHost(t, m))
		})
	}
}

// aloneInEach is inEach for a test that depends on which device number the
// kernel hands out next.
func aloneInEach(t *testing.T, test func(*testing.T, *host)) {
	t.Helper()
	for _, m := range confinedModes(t) {
		t.Run(string(m), func(t *testing.T) { test(t, newHost(t, m)) })
	}
}

// inBest runs a test to which confinement makes no difference.
func inBest(t *testing.T) *host {
	t.Helper()
	t.Parallel()
	return newHost(t, allModes(t)[0])
}

func ownCgroup(t *testing.T, mount, controller string) string {
	t.Helper()
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	must(t, err)
	return filepath.Join(mount, own[controller])
}

// v1Hierarchies names those that Hotbay or Mesos uses, as their mounts do.
func v1Hierarchies() []string {
	names := []string{"devices", "memory", "pids", "freezer"}
	if strings.Contains(readFile("/proc/self/cgroup"), ":cpu,cpuacct:") {
		return append(names, "cpu,cpuacct")
	}
	return append(names, "cpu", "cpuacct")
}

// container is the cgroups that an agent gives an executor, nested in the
// test's own. On v2 each executor sits in ID/leaf, as under Mesos.
type container struct {
	mode mode
	// dirs starts with the one that has the device rules.
	dirs []string
}

func newContainer(t *testing.T, m mode) container {
	t.Helper()
	c, name := container{mode: m}, "e2e-"+rand.Text()[:10]
	switch m {
	case v1:
		for _, controllers := range v1Hierarchies() {
			first, _, _ := strings.Cut(controllers, ",")
			c.dirs = append(c.dirs, filepath.Join(ownCgroup(t, filepath.Join(cgroupRoot, first), first), name))
		}
	case v2:
		c.dirs = []string{filepath.Join(ownCgroup(t, unifiedRoot(), ""), name)}
	case unconfined:
	}
	for _, dir := range c.dirs {
		must(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { removeCgroups(t, dir) })
	}
	if m == v2 {
		for _, controller := range []string{"+cpu", "+memory", "+pids"} {
			_ = os.WriteFile(c.dirs[0]+"/cgroup.subtree_control", []byte(controller), 0) // a hybrid host has none
		}
	}
	return c
}

// command runs a program inside the container. A hybrid host is made to look
// like a pure v2 one, for that program alone.
func (c container) command(argv ...string) []string {
	var script string
	var prefix []string
	for _, dir := range c.dirs {
		if c.mode == v2 {
			script += fmt.Sprintf("c=%s/$(cat /proc/sys/kernel/random/uuid) && mkdir $c && ", dir)
			script += "for name in $(cat $c/cgroup.controllers); do echo +$name >$c/cgroup.subtree_control; done && "
			dir = "$c/leaf"
		}
		script += fmt.Sprintf("mkdir -p %[1]s && echo $$ >%[1]s/cgroup.procs && ", dir)
	}
	if c.mode == v2 && unifiedRoot() != cgroupRoot {
		prefix = []string{"unshare", "--mount"}
		script += fmt.Sprintf("mount --bind %s %s && ", unifiedRoot(), cgroupRoot)
	}
	return slices.Concat(prefix, []string{"sh", "-c", script + `exec "$@"`, "sh"}, argv)
}

// asRoot is the start of a command for which the container is the top of each hierarchy.
// So what "hotbay up" makes at the top stays below the test's own cgroup.
func (c container) asRoot(t *testing.T) []string {
	t.Helper()
	if c.mode == unconfined {
		return nil
	}
	var script string
	for i, dir := range c.dirs {
		top := cgroupRoot
		if c.mode == v1 {
			controller, _, _ := strings.Cut(v1Hierarchies()[i], ",")
			top = filepath.Join(cgroupRoot, controller)
		}
		script += fmt.Sprintf("mount --bind %s %s && ", dir, top)
	}
	for top, controller := range map[string]string{cgroupRoot + "/systemd": "name=systemd", cgroupRoot + "/unified": ""} {
		if c.mode != v1 || !exists(top) {
			continue
		}
		dir := filepath.Join(ownCgroup(t, top, controller), filepath.Base(c.dirs[0]))
		if !exists(dir) {
			must(t, os.Mkdir(dir, 0o755))
			t.Cleanup(func() { removeCgroups(t, dir) })
		}
		script += fmt.Sprintf("mount --bind %s %s && ", dir, top)
	}
	return []string{"unshare", "--mount", "sh", "-c", script + `exec "$@"`, "sh"}
}

// taskGroups lists the cgroups that executors have made in the container.
func (c container) taskGroups() []string {
	var groups []string
	for _, dir := range c.dirs {
		groups = append(groups, slices.DeleteFunc(cgroupsBelow(dir), func(group string) bool {
			return !strings.HasPrefix(filepath.Base(group), "hotbay-")
		})...)
	}
	return groups
}

func cgroupsBelow(root string) (dirs []string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// removeCgroups kills what a failed test has left in a cgroup that it made.
func removeCgroups(t *testing.T, root string) {
	t.Helper()
	for _, dir := range slices.Backward(cgroupsBelow(root)) {
		eventually(t, dir+" can be removed", func() bool {
			pids, _ := cgroups.GetPids(dir)
			for _, pid := range pids {
				if pid > 0 {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
			return unix.Rmdir(dir) != unix.EBUSY
		})
	}
}
