package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices"
	"github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

func stat(t *testing.T, path string) (s unix.Stat_t) {
	t.Helper()
	must(t, unix.Stat(path, &s))
	return s
}

func TestATaskOpensItsOwnCardAndNoOther(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		mine, theirs, spare := h.plug(1), h.plug(2), h.plug(3)
		a := h.start()
		a.run(task("me", obedient, the(mine)))
		a.run(task("them", obedient, the(theirs)))

		wantEqual(t, api.EnvDevices, a.ask("me", "echo $HOTBAY_DEVICES"), mine.ID)
		for _, path := range []string{"$HOTBAY_DEVICE_NODES", mine.Node, "/dev/null", "/dev/urandom"} {
			a.opens("me", path)
		}
		a.isDenied("me", theirs.Node)
		a.isDenied("me", spare.Node)
		a.isDenied("them", mine.Node)

		// Nothing comes before this open but the shell's own start.
		a.launch(task("early", "exec 3<"+spare.Node))
		a.ends("early", mesos.TaskFailed, api.CauseExited)
		wantIn(t, readFile(a.file("early", "stderr")), "Operation not permitted")
	})
}

func TestANonRootTaskReachesItsCardAndItsFolder(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		before := stat(t, card.Node)
		a := h.start(func(o *fakeagent.Options) { o.Framework = &mesos.FrameworkInfo{User: "nobody"} })
		a.run(task("job", obedient, the(card)))

		wantEqual(t, "the framework's user", a.ask("job", "id -un; id -G"), "nobody\n65534")
		a.opens("job", "$HOTBAY_DEVICE_NODES")
		a.opens("job", card.Node)
		if after := stat(t, card.Node); after.Mode != unix.S_IFCHR|0o600 || after.Mode != before.Mode || after.Uid != 0 {
			t.Errorf("the host's node has mode %o and uid %d, want root's alone", after.Mode, after.Uid)
		}
		wantEqual(t, "the sandbox's mode", stat(t, a.Sandbox()).Mode&0o777, 0o750)
		wantEqual(t, "a write by path", a.ask("job", `cd /; echo hello >"$MESOS_SANDBOX/note"`), "")
		wantEqual(t, "the note", readFile(a.file("job", "note")), "hello\n")

		wantEqual(t, "the requested user", a.finish(specTask("other", api.Spec{User: "root", Command: []string{"id", "-un"}})), "root\n")
		wantEqual(t, "what it sees of other tasks", a.ask("job", `ls "$MESOS_SANDBOX/.."`), "job")
	})
}

func TestAnUnconfinedTaskOfAnotherUserReachesItsFolder(t *testing.T) {
	t.Parallel()
	confinedModes(t) // for root
	h := newHost(t, unconfined)
	must(t, os.Chmod(filepath.Dir(h.dir), 0o755))
	spec := api.Spec{User: "nobody", Command: []string{"sh", "-c", `id -un >"$MESOS_SANDBOX/me"; cat me`}}
	wantEqual(t, "its output", h.start().finish(specTask("job", spec)), "nobody\n")
}

func TestARootTaskIsConfined(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start(func(o *fakeagent.Options) {
			o.Command = append([]string{"sh", "-c", `exec "$@" 7</`, "sh"}, o.Command...)
		})
		a.run(task("job", obedient, the(card)))

		wantIn(t, a.ask("job", "cat /proc/self/status"),
			"CapPrm:\t0000000000000000", "CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
		wantEqual(t, "the run folder", a.ask("job", fmt.Sprintf("cd %q; ls . devices/*", h.path("run"))),
			".:\ndevices\n\ndevices/"+card.ID+":\ntap0")
		wantIn(t, a.ask("job", "mknod node c 1 1"), "Operation not permitted")
		wantIn(t, a.ask("job", `rm -f "$HOTBAY_DEVICE_NODES"`), "Read-only file system")
		wantEqual(t, "the descriptor that the executor inherited", a.ask("job", "test -e /proc/$$/fd/7 || echo closed"), "closed")

		above := h.container.dirs[0]
		if h.mode == v2 {
			above = strings.Replace(above, unifiedRoot(), cgroupRoot, 1)
		}
		wantIn(t, a.ask("job", fmt.Sprintf("echo $$ >%s/cgroup.procs", above)), "Read-only file system")

		groups := h.container.taskGroups()
		hierarchies := 1
		if h.mode == v1 {
			hierarchies = len(v1Hierarchies()) - 1 // all but the freezer
		}
		wantEqual(t, "cgroups nested in the executor's", len(groups), hierarchies)
		eventually(t, "the task's cgroup holds the shell alone", func() bool {
			return readFile(groups[0]+"/cgroup.procs") == a.ask("job", "echo $$")+"\n"
		})
	})
}

func TestTheAgentsOwnDeviceRulesAreNamed(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		const all = config.Wildcard
		rules := []*config.Rule{
			{Type: config.WildcardDevice, Major: all, Minor: all, Permissions: "rwm"},
			{Type: config.CharDevice, Major: all, Minor: all, Permissions: "m", Allow: true},
		}
		for _, major := range []int64{1, 5, 136} {
			rules = append(rules, &config.Rule{Type: config.CharDevice, Major: major, Minor: all, Permissions: "rwm", Allow: true})
		}
		set := cgroups.DevicesSetV1
		if h.mode == v2 {
			set = cgroups.DevicesSetV2
		}
		must(t, set(h.container.dirs[0], &cgroups.Resources{Devices: rules}))

		card := h.plug(1)
		a := h.start()
		a.launch(task("job", forever, the(card)))
		a.ends("job", mesos.TaskFailed, api.CauseHostFault, card.Node, "--allowed_devices")
		a.wentThrough("job", mesos.TaskFailed)
		a.finish(task("cardless", "true"))
	})
}

func TestABlockDevice(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		control, err := os.Open("/dev/loop-control")
		must(t, err)
		t.Cleanup(func() { must(t, control.Close()) })
		number := 100_000 + rand.IntN(100_000)
		name, id := fmt.Sprint("loop", number), fmt.Sprint("disk-port-loop", number)
		h.configure(fmt.Sprintf("  disk:\n    udev: {subsystem: block, kernel: %s}", name))
		a := h.start()

		must(t, unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_ADD, number))
		remove := func() error { return unix.IoctlSetInt(int(control.Fd()), unix.LOOP_CTL_REMOVE, number) }
		t.Cleanup(func() { _ = remove() })
		a.sees(id, api.Free)
		a.run(task("me", obedient, api.Request{Class: "disk"}))
		a.run(task("them", obedient))
		wantEqual(t, "its name", filepath.Base(a.ask("me", "echo $HOTBAY_DEVICE_NODES")), "disk0")
		a.opens("me", "$HOTBAY_DEVICE_NODES")
		a.isDenied("them", "/dev/"+name)

		eventually(t, "the disk can be removed", func() bool { return remove() == nil })
		a.ends("me", mesos.TaskFailed, api.CauseDeviceRemoved)
	})
}

func TestNoTaskStartsWhereIsolationIsImpossible(t *testing.T) {
	t.Parallel()
	h := newHost(t, unconfined)
	must(t, os.WriteFile(h.path("config.yaml"), fmt.Appendf(nil, "run_dir: %q\n", h.path("run")), 0o644))
	a := h.startBare(func(o *fakeagent.Options) {
		if whyNoKernel == nil {
			o.Command = append([]string{"unshare", "--user", "--map-root-user"}, o.Command...)
		}
	})
	a.launch(task("job", "echo ran"))
	a.ends("job", mesos.TaskFailed, api.CauseHostFault, "cannot isolate tasks", "isolation: none")
	wantEqual(t, "its output", a.stdout("job"), "")
	wantEqual(t, "the executor's exit status", a.exits().ExitStatus(), 1)
}
