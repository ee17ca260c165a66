package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// podman is a Podman with a store, locks and a config of a test's own.
type podman struct {
	t       *testing.T
	dir     string
	busybox string
}

// crun refuses hybrid hosts, and Podman's default limits may exceed a test's own.
const podmanConfig = `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
default_sysctls = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "%[1]s/tmp"
[engine.runtimes]
runc = ["%[1]s/runc"]
[network]
network_config_dir = "%[1]s/networks"
`

func needPodman(t *testing.T) (busybox string) {
	t.Helper()
	confinedModes(t) // for root and the namespaces
	for _, name := range []string{"podman", "runc", "busybox"} {
		var err error
		if busybox, err = exec.LookPath(name); err != nil {
			t.Skip("needs podman, runc and busybox-static")
		}
	}
	if !isStatic(busybox) {
		t.Skip("needs a static busybox")
	}
	return busybox
}

func isStatic(program string) bool {
	libraries, _ := exec.Command("ldd", program).Output() // it fails for a static one
	return !strings.Contains(string(libraries), "=>")
}

// newPodman takes the storage driver, which is overlay or vfs.
func newPodman(t *testing.T, driver string) *podman {
	t.Helper()
	p := &podman{t: t, busybox: needPodman(t)}
	var err error
	p.dir, err = os.MkdirTemp("", "hotbay-pod-") // Podman wants a short path
	must(t, err)
	// An overlay cannot be on another, as in a container's /tmp.
	must(t, unix.Mount("podman", p.dir, "tmpfs", 0, "mode=700"))
	t.Cleanup(func() {
		p.removeAll()
		must(t, unix.Unmount(p.dir, unix.MNT_DETACH))
		must(t, os.Remove(p.dir))
	})
	must(t, os.WriteFile(p.dir+"/containers.conf", fmt.Appendf(nil, podmanConfig, p.dir), 0o644))
	must(t, os.WriteFile(p.dir+"/storage.conf", fmt.Appendf(nil, "[storage]\ndriver = %q\ngraphroot = \"%s/store\"\nrunroot = \"%[2]s/run\"\n", driver, p.dir), 0o644))
	script := fmt.Sprintf(`#!/bin/sh
echo "$* $(env | xargs)" >>%[1]s/calls
test ! -e %[1]s/before || . %[1]s/before
export CONTAINERS_CONF=%[1]s/containers.conf CONTAINERS_STORAGE_CONF=%[1]s/storage.conf
# No setting moves the cache that a build writes.
test "$1" != build || exec unshare --mount sh -c 'mount -t tmpfs cache /var/lib && exec podman "$@"' sh "$@"
exec podman "$@"
`, p.dir)
	p.install("podman", script)
	runc, _ := exec.LookPath("runc")
	p.install("runc", fmt.Sprintf("#!/bin/sh\nexec %s --root %s/runc.state \"$@\"\n", runc, p.dir))
	return p
}

// install has another process write a script. If this one had it open, a fork
// for another test could keep it busy.
func (p *podman) install(name, script string) {
	p.t.Helper()
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(p.dir, name))
	write.Stdin = strings.NewReader(script)
	output(p.t, write, 0)
}

func (p *podman) removeAll() {
	p.t.Helper()
	p.run("rm", "--all", "--force", "--time=0")
	eventually(p.t, "Podman has tidied up", func() bool {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		return !slices.ContainsFunc(commands, func(path string) bool { return strings.Contains(readFile(path), p.dir+"/") })
	})
}

func (p *podman) program() string { return p.dir + "/podman" }

// before has a shell run the script ahead of each later call, with its arguments.
func (p *podman) before(script string) {
	must(p.t, os.WriteFile(p.dir+"/before", []byte(script), 0o644))
}

// calls has the arguments and the environment of each call so far.
func (p *podman) calls() string { return readFile(p.dir + "/calls") }

func (p *podman) run(args ...string) string {
	p.t.Helper()
	out, _ := output(p.t, exec.Command(p.program(), args...), 0)
	return strings.TrimSpace(out)
}

// build makes an image of busybox, and of what a script adds to the folder that
// it runs in. The instructions follow in its Containerfile.
func (p *podman) build(name, script string, instructions ...string) {
	p.t.Helper()
	dir := p.t.TempDir()
	fill := exec.Command("sh", "-ec", `umask 022; mkdir -p root/bin; cd root; mkdir -m 1777 tmp; cp "$0" bin/busybox
		for applet in sh sleep cat dd grep id ls mkfifo rm setsid touch; do ln -s busybox bin/$applet; done; `+script, p.busybox)
	fill.Dir = dir
	output(p.t, fill, 0)
	lines := slices.Concat([]string{"FROM scratch", "COPY root/ /"}, instructions)
	must(p.t, os.WriteFile(filepath.Join(dir, "Containerfile"), []byte(strings.Join(lines, "\n")), 0o644))
	p.run("build", "--layers=false", "--tag", name, dir)
}

// containers lists all that exist, by name, and what they have mounted.
func (p *podman) containers() string {
	p.t.Helper()
	names := p.run("ps", "--all", "--external", "--format={{.Names}}")
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(p.dir))
	must(p.t, err)
	for _, m := range mounts {
		if m.FSType == "overlay" {
			names += " " + m.Mountpoint
		}
	}
	return names
}
