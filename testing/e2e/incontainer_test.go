package e2e

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

const ownImage = "localhost/hotbay:latest"

// buildOwnImage does what "make image" does, with the suite's programs if they will do.
func (p *podman) buildOwnImage() {
	p.t.Helper()
	bin := binDir
	if !isStatic(program("hotbay")) {
		bin = p.t.TempDir()
		must(p.t, goTool(false, "build", "-o", bin+"/", "../../cmd/..."))
	}
	script := exec.Command("../../packaging/image.sh")
	script.Env = append(os.Environ(), "BUILDER="+p.program(), "BIN="+bin, "IMAGE=", "BUSYBOX=")
	output(p.t, script, 0)
}

// rightFlags are those of the documented command, by what they are for.
func (h *host) rightFlags() map[string]string {
	flags := map[string]string{
		"privileged": "--privileged", "namespace": "--cgroupns=host", "dev": "-v /dev:/dev", "cgroups": "-v /sys:/sys -v /sys/fs/cgroup:/sys/fs/cgroup",
	}
	for _, name := range []string{"run", "state", "agent"} {
		must(h.t, os.MkdirAll(h.path(name), 0o755))
		flags[name] = "-v " + h.path(name) + ":" + h.path(name)
	}
	return flags
}

// fromImage starts the executor in a container. A relative parent keeps that
// among the test's own cgroups.
func (h *host) fromImage(p *podman, flags map[string]string) func(*fakeagent.Options) {
	h.t.Cleanup(p.removeAll) // before the host kills what is in its cgroups
	return func(o *fakeagent.Options) {
		o.Command = h.container.command(slices.Concat(
			[]string{p.program(), "run", "--pull=never", "--net=host", "--pids-limit=-1", "--cgroups=no-conmon", "--cgroup-parent=."},
			strings.Fields(strings.Join(slices.Sorted(maps.Values(flags)), " ")),
			[]string{"-v", h.path("config.yaml") + ":/etc/hotbay/config.yaml:ro", "--env=MESOS_*", ownImage, "hotbay-executor"},
		)...)
	}
}

// flagsSaidMissing waits for a report.
func (s *scheduler) flagsSaidMissing() string {
	var flags []string
	s.until("there is a report", func(h *testbed.Heard) bool {
		for _, problem := range h.Capacity.Problems {
			for line := range strings.Lines(problem.Message) {
				if flag, _, _ := strings.Cut(line, " is missing"); problem.Source == "own container" {
					flags = append(flags, flag)
				}
			}
		}
		return h.Capacity.Full
	})
	return strings.Join(flags, " ")
}

func TestTheExecutorRunsFromItsImage(t *testing.T) {
	t.Parallel()
	p := newPodman(t, "overlay")
	p.buildOwnImage()
	best := confinedModes(t)[0]

	for _, m := range confinedModes(t) {
		t.Run("with every flag on "+string(m), func(t *testing.T) {
			h := newHost(t, m)
			a := h.start(h.fromImage(p, h.rightFlags()))
			wantEqual(t, "the problems", a.flagsSaidMissing(), "")
			mine, other := h.plug(1), h.plug(2)
			a.sees(mine.ID, api.Free)
			a.run(task("job", obedient, the(mine)))
			wantEqual(t, "the programs", a.ask("job", "ls /usr/local/bin"), "hotbay\nhotbay-executor")
			a.opens("job", "$HOTBAY_DEVICE_NODES")
			a.isDenied("job", other.Node)
			h.pull(mine)
			a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved)

			// An executor in another container shares the ledger, and reaps this one.
			a.run(task("held", clingy, the(other)))
			heir := h.start(h.fromImage(p, h.rightFlags()))
			heir.sees(other.ID, api.Claimed)
			p.run("kill", strings.Fields(p.run("ps", "--quiet", "--sort=created"))[0])
			heir.sees(other.ID, api.Free)
		})
	}

	without := func(name string, test func(*host, map[string]string, string)) {
		t.Run("without "+name, func(t *testing.T) {
			h := newHost(t, best)
			flags := h.rightFlags()
			missing := flags[name]
			delete(flags, name)
			test(h, flags, missing)
		})
	}
	isNamed := func(h *host, flags map[string]string, missing string) *agent {
		a := h.start(h.fromImage(p, flags))
		wantEqual(h.t, "the problems", a.flagsSaidMissing(), missing)
		return a
	}
	without("dev", func(h *host, flags map[string]string, missing string) {
		a := isNamed(h, flags, missing)
		card := h.plug(1)
		a.sees(card.ID, api.Free)
		a.run(task("job", obedient, the(card)))
		wantIn(h.t, a.ask("job", "ls "+card.Node), "No such file")
		a.opens("job", "$HOTBAY_DEVICE_NODES")
	})
	without("run", func(h *host, flags map[string]string, missing string) {
		isNamed(h, flags, missing)
		wantEqual(h.t, "the host has its ledger", exists(h.path("run/ledger")), false)
	})
	without("state", func(h *host, flags map[string]string, missing string) { isNamed(h, flags, missing) })
	without("cgroups", func(h *host, flags map[string]string, _ string) {
		flags["sys"] = "-v /sys:/sys"
		isNamed(h, flags, "-v /sys/fs/cgroup:/sys/fs/cgroup")
	})
	without("agent", func(h *host, flags map[string]string, missing string) {
		// The agent sees its folder as the container does.
		must(h.t, os.Mkdir(h.path("elsewhere"), 0o755))
		must(h.t, unix.Mount(h.path("elsewhere"), h.path("agent"), "", unix.MS_BIND, ""))
		h.t.Cleanup(func() { must(h.t, unix.Unmount(h.path("agent"), unix.MNT_DETACH)) })
		flags["moved"] = "-v " + h.path("elsewhere") + ":" + h.path("agent")
		isNamed(h, flags, missing)
	})
	without("privileged", func(h *host, flags map[string]string, missing string) {
		a := h.startBare(h.fromImage(p, flags))
		a.launch(task("job", "true"))
		a.ends("job", mesos.TaskFailed, api.CauseHostFault, missing+" is missing")
	})
}
