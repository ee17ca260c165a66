package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// script writes a program in one step, and returns its path.
func (h *host) script(name, text string) string {
	h.t.Helper()
	must(h.t, os.WriteFile(h.path("draft"), []byte("#!/bin/sh\n"+text+"\n"), 0o755))
	must(h.t, os.Rename(h.path("draft"), h.path(name)))
	return h.path(name)
}

// plugins configures plug-ins, each given as the inside of a YAML mapping.
func (h *host) plugins(entries ...string) {
	h.t.Helper()
	h.configure(noGPUs + "  - {" + strings.Join(entries, "}\n  - {") + "}")
}

// examples chains the two examples with a script of Mesos' text between them.
// The FPGA is a card under a second name.
func (h *host) examples() testbed.Card {
	h.t.Helper()
	card := h.plug(1)
	must(h.t, os.Symlink(card.Node, h.path("fpga0")))
	fpga := h.script("fpga.sh", readFile("../../examples/plugins/fpga/fpga.sh"))
	h.plugins(
		fmt.Sprintf("exec: %s, args: [%s], classes: [fpga]", fpga, h.dir),
		"exec: "+h.script("site.sh", `echo "cpus:7;mem:512;ports:[100-199];licence:{a,b};rack:r1"`),
		"exec: "+program("spare-cpu"))
	return card
}

func TestThreePluginsComposeIntoAReport(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.examples()
		a := h.start(func(o *fakeagent.Options) { o.Env = append(o.Env, "FPGA_LOG="+h.path("hotbay-fpga.log")) })
		summarizes := func(want string) {
			a.until(want, func(h *testbed.Heard) bool { return fmt.Sprint(h.Capacity.Resources, h.Capacity.Attributes) == want })
		}
		summarizes("map[cpus:6 mem:512 ports:[100-199]] map[devices:4 rack:r1]")
		a.sees(h.plug(2).ID, api.Free)
		summarizes("map[cpus:6 mem:512 ports:[100-199]] map[devices:5 rack:r1]")

		a.run(task("job", obedient, api.Request{Class: "fpga"}, api.Request{Class: "licence"}))
		wantEqual(t, "its variables", a.ask("job", "echo $HOTBAY_DEVICES $FPGA_IMAGE"), "fpga0,a default")
		a.opens("job", "$HOTBAY_DEVICE_NODES")
		a.sees(card.ID, api.Claimed)
		a.kill("job")
		log := strings.Split(readFile(h.path("hotbay-fpga.log")), "\n")
		wantIn(t, log[0], `flash {"version":1,"device":{"id":"fpga0"`, `"task":"job"`)
		wantIn(t, log[1], "wipe ")
	})
}

func TestDiscoverTracesAndPrintsAgentFlags(t *testing.T) {
	h := inBest(t)
	h.examples()
	trace, _ := output(t, h.hotbay("discover", "--trace"), 0)
	wantIn(t, trace, "host\n  + resource cpus=", "plug-in fpga.sh\n  + device fpga0 class=fpga nodes=", "  + device b class=licence\n",
		"plug-in spare-cpu\n  ~ resource cpus=6 (was 7)\n  + attribute devices=4\n")

	h.plugins("exec: " + h.script("p", `echo '{"version":1,"resources":{"cpus":1.5,"ports":"[1-2]"},"attributes":{"a":"it'\''s$HOME","b":"c"}}'`))
	flags, _ := output(t, h.hotbay("discover", "--agent-flags"), 0)
	words, _ := output(t, exec.Command("sh", "-c", `printf '%s\n' `+flags), 0)
	wantEqual(t, "the agent's arguments", words, `--resources=[{"name":"cpus","type":"SCALAR","scalar":{"value":1.5}},`+
		`{"name":"ports","type":"RANGES","ranges":{"range":[{"begin":1,"end":2}]}}]`+"\n--attributes=a:it's$HOME;b:c\n")

	for script, want := range map[string]string{`echo '{"version":1,"attributes":{"a":"b;c:d"}}'`: "would misread the attribute a", "echo oops >&2; exit 1": "oops"} {
		h.script("p", script)
		flags, complaint := output(t, h.hotbay("discover", "--agent-flags"), 1)
		wantEqual(t, "the flags", flags, "")
		wantIn(t, complaint, want)
	}
	h.script("p", "exit 1")
	trace, _ = output(t, h.hotbay("discover", "--trace"), 1)
	wantIn(t, trace, "plug-in p\n  failed\n")
	h.script("p", `echo '{"version":1,"devices":[{"id":"f","class":"fpga","nodes":["/dev/typo"]}]}'`)
	_, notes := output(t, h.hotbay("discover"), 0)
	wantIn(t, notes, "f is unhealthy: a node is missing: stat /dev/typo")
}

func TestPluginCheck(t *testing.T) {
	h := inBest(t)
	h.examples()
	for _, args := range [][]string{{h.path("fpga.sh"), "--", h.dir}, {h.path("site.sh")}, {program("spare-cpu")}} {
		out, _ := output(t, h.hotbay(append([]string{"plugin", "check"}, args...)...), 0)
		wantIn(t, out, "conforms")
	}
	for script, want := range map[string]string{
		"echo hello":                        "FAIL  it runs, and prints a valid inventory",
		`echo '{"version":1,"devices":[]}'`: "FAIL  it keeps what earlier steps found",
		`echo "pid:p$$"`:                    "FAIL  it gives the same answer twice",
		"grep earlier-1":                    "FAIL  it copes with a host that has no device",
		"sed s,/dev/null,/dev/gone,":        "/dev/gone is not a device node",
	} {
		out, _ := output(t, h.hotbay("plugin", "check", h.script("bad", script)), 1)
		wantIn(t, out, want)
	}
}

func TestAPluginRunsOnItsIntervalAndWhenItsFileChanges(t *testing.T) {
	h := inBest(t)
	h.plugins("interval: 1h, exec: "+h.script("edited", "echo 'one:{a}'"), "interval: 50ms, exec: "+h.script("polled", "cat "+h.path("state.txt")+" || cat"))
	a := h.start()
	a.sees("a", api.Free)
	h.script("edited", "echo 'one:{b}'")
	a.sees("b", api.Free)
	a.sees("a", absent)
	must(t, os.WriteFile(h.path("state.txt"), []byte("two:{c}"), 0o644))
	a.sees("c", api.Free)
}

func TestAPluginRunsOnMatchingUevents(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		h.plugins(fmt.Sprintf("interval: 1h, uevents: [{subsystem: net, interface: %s}], exec: %s", card.Port, h.script("p", "cat "+h.path("state.txt")+" || cat")))
		a := h.start()
		a.sees(card.ID, api.Free)
		must(t, os.WriteFile(h.path("state.txt"), []byte("fpga:{f}"), 0o644))
		must(t, os.WriteFile("/sys/class/net/"+card.Port+"/uevent", []byte("change"), 0))
		a.sees("f", api.Free)
	})
}

func TestABrokenPluginDisturbsOnlyItsOwnFreeDevices(t *testing.T) {
	h := inBest(t)
	const good = "echo 'fpga:{a,b}'"
	h.plugins("timeout: 2s, exec: " + h.script("p", good))
	a := h.start()
	a.sees("a", api.Free)
	a.run(task("holder", forever, api.Request{Class: "fpga"}))

	for i, fault := range []struct{ script, mention string }{
		{"echo no driver >&2; exit 1", "no driver"}, {forever, "longer than 2s"}, {"yes", "printed more than"}, {"echo '<html>'", "<html>"},
	} {
		h.script("p", fault.script)
		a.seesProblem("plug-in p", fault.mention)
		a.sees("b", api.Unknown)
		card := h.plug(byte(i + 1))
		a.sees(card.ID, api.Free)
		a.run(task(card.ID, forever, the(card)))
		a.kill(card.ID)
	}
	h.script("p", good)
	a.sees("b", api.Free)
	a.wentThrough("holder", mesos.TaskRunning)
}

func TestPrepareAndReleaseFailuresAndAKillDuringPrepare(t *testing.T) {
	h := inBest(t)
	h.plugins("exec: " + h.script("p", fmt.Sprintf(`cd %s; case $1 in
		prepare|release) test ! -e $1 || . ./$1;;
		*) echo '{"version":1,"devices":[{"id":"f","class":"fpga","prepare":true,"release":true}]}';;
		esac`, h.dir)))
	a := h.start()
	a.sees("f", api.Free)
	fpga := api.Request{Class: "fpga"}

	h.script("prepare", "echo bad bitstream >&2; exit 1")
	a.launch(task("unprepared", "true", fpga))
	a.ends("unprepared", mesos.TaskFailed, api.CausePrepareFailed, "bad bitstream")

	h.script("prepare", "touch flashing; "+forever)
	a.launch(task("impatient", "true", fpga))
	eventually(t, "it is being prepared", func() bool { return exists(h.path("flashing")) })
	a.kill("impatient")
	must(t, os.Remove(h.path("prepare")))

	h.script("release", "echo cannot wipe >&2; exit 1")
	a.launch(task("dirty", "true", fpga))
	a.ends("dirty", mesos.TaskFinished, api.CauseExited, "cannot wipe")
	wantIn(t, a.sees("f", api.Unhealthy).Reason, "cannot wipe")
	a.launch(task("next", "true", fpga))
	a.ends("next", mesos.TaskDropped, api.CauseDeviceUnavailable)
	must(t, os.Remove(h.path("release")))
	a.sees("f", api.Free)
}

func TestAFlasherThatOutlivesItsExecutorKeepsItsCard(t *testing.T) {
	h := inBest(t)
	h.plugins("exec: " + h.script("p", fmt.Sprintf(`cd %s; case $1 in
		prepare) setsid sh -c 'touch flashing; until test -e done; do sleep 0.05; done' >/dev/null 2>&1 & wait;;
		*) echo '{"version":1,"devices":[{"id":"f","class":"fpga","prepare":true}]}';;
		esac`, h.dir)))
	finish := func() { must(t, os.WriteFile(h.path("done"), nil, 0o644)) }
	defer finish()
	victim, heir := h.start(), h.start()
	victim.sees("f", api.Free)
	victim.launch(task("job", "true", api.Request{Class: "fpga"}))
	eventually(t, "it is being flashed", func() bool { return exists(h.path("flashing")) })
	must(t, victim.Process().Kill())

	heir.until("it has taken the card over", func(h *testbed.Heard) bool { return strings.Contains(h.Device("f").Reason, "being released") })
	heir.launch(task("early", "true", api.Request{Class: "fpga"}))
	heir.ends("early", mesos.TaskDropped, api.CauseDeviceUnavailable)
	finish()
	heir.sees("f", api.Free)
}

func TestRootRefusesAConfigThatOthersCanWrite(t *testing.T) {
	confinedModes(t) // for root
	h := inBest(t)
	must(t, os.Chmod(h.path("config.yaml"), 0o666))
	_, complaint := output(t, h.hotbay("discover"), 1)
	wantIn(t, complaint, "config.yaml can be written by other users")
}

func TestCDISpecsAreALiveSource(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		h.plugins(fmt.Sprintf("builtin: cdi, interval: 1h, dirs: [%s]", h.path("cdi")))
		a := h.start()
		must(t, os.Mkdir(h.path("cdi"), 0o755))
		must(t, os.WriteFile(h.path("cdi/v.json"), fmt.Appendf(nil, `{"cdiVersion":"0.5.0","kind":"v.com/dsp","devices":[{"name":"d",`+
			`"containerEdits":{"env":["DSP=d"],"deviceNodes":[{"path":%q}],"mounts":[{"hostPath":"/a","containerPath":"/a"}]}}]}`, card.Node), 0o644))
		a.sees("v.com_dsp-d", api.Free)
		a.seesProblem("plug-in cdi", "but not its mounts")
		a.run(task("job", obedient, api.Request{Class: "v.com_dsp"}))
		wantEqual(t, "its variable", a.ask("job", "echo $DSP"), "d")
		a.opens("job", card.Node)
		must(t, os.Remove(h.path("cdi/v.json")))
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved)
	})
}

func TestACordonSparesItsTaskAndSurvivesAReboot(t *testing.T) {
	h := inBest(t)
	card := h.plug(1)
	a := h.start()
	a.run(task("job", obedient, anyCard))
	out, _ := output(t, h.hotbay("cordon", card.ID, "--reason", "loose cable"), 0)
	wantIn(t, out, "Task job still holds it")
	wantEqual(t, "the reason", a.sees(card.ID, api.Cordoned).Reason, "loose cable")
	a.opens("job", "$HOTBAY_DEVICE_NODES")
	a.Drain()
	a.exitsCleanly()

	must(t, os.RemoveAll(h.path("run")))
	rebooted := h.start()
	rebooted.launch(task("refused", "true", anyCard))
	rebooted.ends("refused", mesos.TaskDropped, api.CauseDeviceUnavailable, "loose cable")
	output(t, h.hotbay("uncordon", card.ID), 0)
	rebooted.sees(card.ID, api.Free)
	_, complaint := output(t, h.hotbay("cordon", "typo"), 1)
	wantIn(t, complaint, `no device has the id "typo"`)
}

func TestTasksShareADeviceUpToItsClasssShares(t *testing.T) {
	inEach(t, allModes, func(_ *testing.T, h *host) {
		card := h.plug(1)
		h.configure("    shares: 2")
		a := h.start()
		for _, id := range []string{"one", "two"} {
			a.run(task(id, obedient, anyCard))
			a.opens(id, "$HOTBAY_DEVICE_NODES")
		}
		a.launch(task("three", "true", anyCard))
		a.ends("three", mesos.TaskDropped, api.CauseDeviceUnavailable, "task one and task two")
		h.pull(card)
		a.ends("one", mesos.TaskFailed, api.CauseDeviceRemoved)
		a.ends("two", mesos.TaskFailed, api.CauseDeviceRemoved)
	})
}
