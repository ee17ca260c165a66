package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// usbScenarios run one after another, since they share the controller and its device numbers.
var usbScenarios = []struct {
	name string
	run  func(*testing.T, *usbHost)
}{
	{"Plug", usbPlug},
	{"PullWhileOpen", usbPullWhileOpen},
	{"KillWhileReading", usbKillWhileReading},
	{"ReplugOnAnotherPort", usbReplugOnAnotherPort},
	{"TwinSerials", usbTwinSerials},
	{"ReusedNumber", usbReusedNumber},
	{"InitAndDoctor", usbInitAndDoctor},
	{"Bootloader", usbBootloader},
	{"HubKit", usbHubKit},
	{"InitSeesABootloader", usbInitSeesABootloader},
	{"PowerExample", usbPowerExample},
	{"Picocom", usbPicocom},
	{"CPULimit", usbCPULimit},
	{"MemoryLimit", usbMemoryLimit},
	{"DestroyedContainer", usbDestroyedContainer},
}

// TestUSB boots a machine that has only cgroup v2, and there runs itself again.
func TestUSB(t *testing.T) {
	if os.Getenv(guestVariable) == "" {
		g := findVM(t)
		needTools(t, "picocom")
		g.tools = []string{"picocom"}
		t.Parallel()
		var names []string
		for _, scenario := range usbScenarios {
			names = append(names, "TestUSB/"+scenario.name)
		}
		g.passes(t, v2, "^TestUSB$", names, usbHardware(t)...)
		return
	}
	wantEqual(t, "where cgroup v2 is", unifiedRoot(), cgroupRoot)
	m := openMonitor(t)
	for _, scenario := range usbScenarios {
		t.Run(scenario.name, func(t *testing.T) {
			h := &usbHost{newHost(t, v2), &usbRack{t, m, map[string]string{}}}
			must(t, h.rack.Close())
			h.rack = h.usb
			h.configure("")
			scenario.run(t, h)
		})
	}
}

// usbHost is a host with USB cards, whose container stands for a Mesos agent's --cgroups_root.
type usbHost struct {
	*host
	usb *usbRack
}

// start returns an executor and the cgroup of its container, which is as Mesos makes
// it on v2: ID has the limits and hands its controllers down to ID/leaf, where the
// executor has the launcher's process for company. Its tasks are nobody's.
func (h *usbHost) start() (a *agent, container string) {
	h.t.Helper()
	container = filepath.Join(h.container.dirs[0], strings.TrimSpace(readFile("/proc/sys/kernel/random/uuid")))
	must(h.t, os.MkdirAll(container+"/leaf", 0o755))
	for file, value := range map[string]string{
		"cgroup.subtree_control": "+cpu +memory +pids", "cpu.max": "200000 100000", "memory.max": "192M", "memory.oom.group": "1",
	} {
		must(h.t, os.WriteFile(filepath.Join(container, file), []byte(value), 0))
	}
	return h.host.start(func(o *fakeagent.Options) {
		o.Command = []string{"sh", "-c", `echo $$ >"$0/leaf/cgroup.procs" && "$1"; exit`, container, program("hotbay-executor")}
		o.Framework = &mesos.FrameworkInfo{User: "nobody", Capabilities: []mesos.Capability{{Type: mesos.PartitionAware}}}
	}), container
}

// reaches checks that what an obedient task writes to its own node comes out of that card.
func (h *usbHost) reaches(a *agent, id string, card testbed.Card) {
	h.t.Helper()
	word, got := rand.Text(), ""
	wantEqual(h.t, "the errors of "+id, a.ask(id, fmt.Sprintf(`printf %s >"$HOTBAY_DEVICE_NODES"`, word)), "")
	eventually(h.t, id+" is heard on "+card.Port, func() bool {
		got += h.usb.sent(card)
		return len(got) >= len(word)
	})
	wantEqual(h.t, "what came out of "+card.Port, got, word)
}

// regains waits until a task's own node leads to a card that has come back.
func (h *usbHost) regains(a *agent, id string, card testbed.Card) {
	h.t.Helper()
	minor := fmt.Sprintf("%x", unix.Minor(stat(h.t, card.Node).Rdev))
	eventually(h.t, id+" has its node again", func() bool { return a.ask(id, `stat -c %T "$HOTBAY_DEVICE_NODES"`) == minor })
	h.reaches(a, id, card)
}

// isDenied opens a node up, so that only the device rules are in the task's way.
func (h *usbHost) isDenied(a *agent, id, node string) {
	h.t.Helper()
	must(h.t, os.Chmod(node, 0o666))
	a.isDenied(id, node)
}

// holding starts a script that keeps its card open.
const holding = `exec 4<>"$HOTBAY_DEVICE_NODES"; `

// reading is the script of a task that copies its card to its output. BusyBox's cat does
// that with sendfile, which keeps the output's pipe locked while the card is silent.
const reading = holding + "echo $$ >pid; exec cat <&4"

// waitsIn waits until a task that has written its pid is blocked in a system call. It
// does not go by the task's output, which may be locked in the pipe.
func (h *usbHost) waitsIn(a *agent, id string, call int) {
	h.t.Helper()
	eventually(h.t, fmt.Sprint(id, " waits in system call ", call), func() bool {
		pid, written := strings.CutSuffix(readFile(a.file(id, "pid")), "\n")
		return written && strings.HasPrefix(readFile("/proc/"+pid+"/syscall"), fmt.Sprint(call, " "))
	})
}

func usbPlug(t *testing.T, h *usbHost) {
	early := h.plug(1)
	a, _ := h.start()
	a.sees(early.ID, api.Free)
	late := h.plug(2)
	device := a.sees(late.ID, api.Free)
	wantEqual(t, "its nodes", strings.Join(device.Nodes, " "), late.Node)
	for name, value := range map[string]string{"idVendor": "0403", "idProduct": "6001", "serial": "FT0002", "port": "1-2"} {
		wantEqual(t, name, device.Attributes[name], value)
	}

	a.run(task("job", obedient, the(late)))
	h.reaches(a, "job", late)
	h.isDenied(a, "job", early.Node)
	// Through usbfs a process could talk to the other card without its driver.
	address, err := strconv.Atoi(strings.TrimSpace(readFile(usbDevices + early.Port + "/devnum")))
	must(t, err)
	h.isDenied(a, "job", fmt.Sprintf("/dev/bus/usb/001/%03d", address))
	a.kill("job")
	a.sees(late.ID, api.Free)
}

func usbPullWhileOpen(t *testing.T, h *usbHost) {
	kept := h.plug(1)
	a, _ := h.start()
	a.run(task("bystander", holding+obedient, the(kept)))
	for _, job := range []struct {
		id, script string
		call       int
	}{
		{"sleeper", holding + "echo $$ >pid; " + forever, unix.SYS_CLOCK_NANOSLEEP},
		// The hang-up ends a read before any event is sent, and cat takes that for success.
		{"reader", reading, unix.SYS_SENDFILE},
	} {
		pulled := h.plug(2)
		a.run(task(job.id, job.script, the(pulled)))
		h.waitsIn(a, job.id, job.call)
		h.pull(pulled)
		a.ends(job.id, mesos.TaskFailed, api.CauseDeviceRemoved, pulled.ID, "unplugged")
		a.sees(pulled.ID, absent)
		wantEqual(t, "its number, which the last close gives back", pulled.Node, "/dev/ttyUSB1")
	}
	h.reaches(a, "bystander", kept)
	a.wentThrough("bystander", mesos.TaskRunning)
}

// The task reopens its output, so that the executor's descriptor is the last of the
// original. Closing that needs the pipe's lock.
func usbKillWhileReading(t *testing.T, h *usbHost) {
	card := h.plug(1)
	a, _ := h.start()
	stubborn := task("reader", "trap '' TERM; exec >/proc/self/fd/1; echo open; "+reading, the(card))
	stubborn.KillPolicy = grace(time.Millisecond)
	a.run(stubborn)
	h.waitsIn(a, "reader", unix.SYS_SENDFILE)
	a.kill("reader")
	wantEqual(t, "its output", a.stdout("reader"), "open\n")
	a.sees(card.ID, api.Free)
}

func usbReplugOnAnotherPort(t *testing.T, h *usbHost) {
	card := h.plugInto(1, 7)
	a, _ := h.start()
	a.run(task("job", holding+obedient, waiting(the(card), patience)))
	h.reaches(a, "job", card)

	h.pull(card)
	a.sees(card.ID, absent)
	back := h.plugInto(5, 7)
	wantEqual(t, "its node, while the old one is open", back.Node, "/dev/ttyUSB1")
	device := a.sees(card.ID, api.Claimed)
	wantEqual(t, "its port and node", device.Attributes["port"]+" "+device.Nodes[0], "1-5 "+back.Node)
	h.regains(a, "job", back)
	a.wentThrough("job", mesos.TaskRunning)
}

func usbTwinSerials(t *testing.T, h *usbHost) {
	first := h.plugInto(5, 9)
	a, _ := h.start()
	a.run(task("first", obedient, waiting(the(first), patience)))

	twin := h.plugInto(1, 9)
	twin.ID += "-1-1"
	a.sees(twin.ID, api.Free)
	other, _ := h.start()
	other.run(task("second", obedient, anyCard))
	wantEqual(t, "the other executor's card", other.label("second", api.DevicesLabel), twin.ID)
	h.reaches(a, "first", first)
	h.reaches(other, "second", twin)
	h.isDenied(a, "first", twin.Node)
	h.isDenied(other, "second", first.Node)

	// Only the port tells them apart, so the one that is left is no substitute.
	h.pull(first)
	a.sees(first.ID, absent)
	other.kill("second")
	a.sees(twin.ID, api.Free)
	h.isDenied(a, "first", twin.Node)
	h.regains(a, "first", h.plugInto(5, 9))
}

func usbReusedNumber(t *testing.T, h *usbHost) {
	card := h.plug(1)
	number := stat(t, card.Node).Rdev
	a, _ := h.start()
	a.run(task("job", obedient, waiting(the(card), patience)))
	h.reaches(a, "job", card)

	h.pull(card)
	usurper := h.plugInto(1, 2)
	wantEqual(t, "the next card's number", stat(t, usurper.Node).Rdev, number)
	a.sees(usurper.ID, api.Free)
	h.isDenied(a, "job", usurper.Node)
	a.run(task("next", obedient, the(usurper)))
	h.reaches(a, "next", usurper)

	back := h.plugInto(2, 1)
	h.regains(a, "job", back)
	h.isDenied(a, "job", usurper.Node)
	h.isDenied(a, "next", back.Node)
}

func usbCPULimit(t *testing.T, h *usbHost) {
	card := h.plug(1)
	a, container := h.start()
	a.run(withResources(task("spinner", holding+"while :; do :; done", the(card)), 0.05, 32))
	wantEqual(t, "the parent of its cgroup", filepath.Dir(h.container.taskGroups()[0]), container)
	wantEqual(t, "the processes beside it", len(slices.DeleteFunc(strings.Fields(readFile(container+"/leaf/cgroup.procs")), isShim)), 2)
	wantEqual(t, "its quota", h.control("cpu.max"), "5000 100000")
	eventually(t, "it has been throttled", func() bool { return counter(h.control("cpu.stat"), "nr_throttled") > 5 })
	wantEqual(t, "the container's quota", readFile(container+"/cpu.max"), "200000 100000\n")
	h.pull(card)
	a.ends("spinner", mesos.TaskFailed, api.CauseDeviceRemoved)
}

func usbMemoryLimit(t *testing.T, h *usbHost) {
	card, kept := h.plug(1), h.plug(2)
	a, container := h.start()
	a.run(withResources(task("bystander", obedient, the(kept)), 1, 32))
	// It wants more than the whole container has.
	a.launch(withResources(task("hog", holding+hog, the(card)), 1, 32))
	wantEqual(t, "the reason", a.ends("hog", mesos.TaskFailed, api.CauseOutOfMemory, "32 MiB").Reason, mesos.ReasonMemoryLimit)
	wantEqual(t, "the container's OOMs, for which the agent would destroy it", counter(readFile(container+"/memory.events"), "oom"), 0)
	a.run(withResources(task("next", obedient, the(card)), 1, 32))
	h.reaches(a, "next", card)
	h.reaches(a, "bystander", kept)
}

func usbDestroyedContainer(t *testing.T, h *usbHost) {
	card := h.plug(1)
	victim, container := h.start()
	victim.run(task("job", holding+obedient, the(card)))
	h.reaches(victim, "job", card)

	must(t, os.WriteFile(container+"/cgroup.kill", []byte("1"), 0))
	victim.exits()
	removeCgroups(t, container)
	heir, _ := h.start()
	heir.sees(card.ID, api.Free)
	heir.run(task("next", obedient, the(card)))
	h.reaches(heir, "next", card)
}
