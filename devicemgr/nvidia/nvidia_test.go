package nvidia

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
)

var four = []gputree.GPU{
	{Address: "0000:1a:00.0", UUID: "GPU-a", Minor: 2, NUMA: 0, Mebibytes: 40960},
	{Address: "0000:3b:00.0", UUID: "GPU-b", Minor: 3, NUMA: 0, Mebibytes: 40960},
	{Address: "0000:8c:00.0", UUID: "GPU-c", Minor: 0, NUMA: 1, Mebibytes: 81920},
	{Address: "0000:ad:00.0", UUID: "GPU-d", Minor: 1, NUMA: 2, Mebibytes: 81920},
}

func discover(t *testing.T, p *Plugin) []api.Item {
	t.Helper()
	return inventory(t, p).Devices
}

func inventory(t *testing.T, p *Plugin) api.Inventory {
	t.Helper()
	inv, err := p.Discover(t.Context(), api.Inventory{})
	if err == nil {
		err = inv.Check()
	}
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

// expect compares one line for each device.
func expect(t *testing.T, p *Plugin, line func(api.Item) string, want ...string) {
	t.Helper()
	var got []string
	for _, item := range discover(t, p) {
		got = append(got, strings.TrimSpace(strings.ReplaceAll(line(item), p.Root, "")))
	}
	if !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func health(item api.Item) string { return item.ID + " " + item.Unhealthy }

func installed(t *testing.T, gpus ...gputree.GPU) (gputree.Tree, *Plugin) {
	t.Helper()
	tree := gputree.New(t)
	tree.Install(gpus...)
	return tree, &Plugin{Root: tree.Root, SMI: tree.SMI()}
}

func TestTheNodeMatchesTheUUIDAndNotTheIndex(t *testing.T) {
	_, p := installed(t, four...)
	expect(t, p, func(d api.Item) string {
		return fmt.Sprint(d.Env[visibleDevices], d.Nodes, d.Attributes["memory"], " numa", *d.Topology.NUMANode, " ", d.Topology.Group, d.Topology.Links)
	},
		"GPU-a[/dev/nvidia2]40960MiB numa0 nvlink-0000:1a:00.0map[GPU-b:110 GPU-c:0 GPU-d:0]",
		"GPU-b[/dev/nvidia3]40960MiB numa0 nvlink-0000:1a:00.0map[GPU-a:110 GPU-c:0 GPU-d:0]",
		"GPU-c[/dev/nvidia0]81920MiB numa1 map[GPU-a:0 GPU-b:0 GPU-d:0]",
		"GPU-d[/dev/nvidia1]81920MiB numa2 map[GPU-a:0 GPU-b:0 GPU-c:0]")
}

func TestOneGPUOfFourFallsOffTheBusAndRecovers(t *testing.T) {
	tree, p := installed(t, four...)
	discover(t, p)
	const lost = "echo 'Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error'; exit 15"
	tree.Misbehave("-q -x", lost)
	tree.Misbehave("-q -x -i 0000:3b:00.0", lost)
	tree.Misbehave("topo -m", lost)
	tree.Drive(gputree.GPU{Address: four[1].Address, UUID: "GPU-????????-????", Minor: 3})
	expect(t, p, health, "GPU-a", "GPU-b it has fallen off the bus", "GPU-c", "GPU-d")
	tree.Install(four...)
	expect(t, p, health, "GPU-a", "GPU-b", "GPU-c", "GPU-d")
}

func TestHealthComesAndGoes(t *testing.T) {
	tree, p := installed(t, four[0])
	good, err := os.ReadFile(tree.Root + "/smi/-q -x")
	if err != nil {
		t.Fatal(err)
	}
	for element, want := range map[string]string{
		"<gpu_recovery_action>Reset</gpu_recovery_action>":                                "GPU-a the driver asks for the recovery action Reset",
		"<gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status>":       "GPU-a the driver asks for a reset",
		"<remapped_rows><remapped_row_failure>Yes</remapped_row_failure></remapped_rows>": "GPU-a it has bad memory that could not be remapped",
		"<gpu_recovery_action>[Unknown Error]</gpu_recovery_action>":                      "GPU-a",
		"<mig_mode><current_mig>Enabled</current_mig></mig_mode>":                         "GPU-a it is in MIG mode, and nvidia-smi shows no instance",
	} {
		tree.Answer("-q -x", strings.Replace(string(good), "</gpu>", element+"</gpu>", 1))
		expect(t, p, health, want)
		tree.Misbehave("-q -x", "cat './-q -x -i 0000:1a:00.0'; exit 14") // a warning about its ROM
		expect(t, p, health, "GPU-a")
	}
}

func TestWhenNvidiaSMIFailsForAllNothingIsVouchedFor(t *testing.T) {
	tree, p := installed(t, four[0])
	for want, script := range map[string]string{
		"exit status 18: Driver/library version mismatch": "echo Driver/library version mismatch; exit 18",
		"describes no GPU":  "echo rubbish",
		"deadline exceeded": "exec sleep 600",
	} {
		for _, args := range []string{"-q -x", "-q", "-q -x -i 0000:1a:00.0"} {
			tree.Misbehave(args, script)
		}
		ctx, cancel := context.WithTimeout(t.Context(), map[bool]time.Duration{true: 100 * time.Millisecond, false: time.Minute}[strings.Contains(script, "sleep")])
		if _, err := p.Discover(ctx, api.Inventory{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		cancel()
	}
}

func TestTheTopologyIsAskedForOnceAndIsNotNeeded(t *testing.T) {
	tree, p := installed(t, four...)
	tree.Misbehave("topo -m", "kill -KILL $$")
	expect(t, p, health, "GPU-a", "GPU-b", "GPU-c", "GPU-d")
	tree.Install(four...)
	discover(t, p)
	if group := discover(t, p)[0].Topology.Group; group == "" || strings.Count(tree.Calls(), "topo") != 2 {
		t.Errorf("got the group %q after\n%s", group, tree.Calls())
	}
}

func TestAnNvidiaSMIThatGoesMissingIsAFailure(t *testing.T) {
	tree, p := installed(t, four[0])
	p.SMI = ""
	t.Setenv("PATH", filepath.Dir(tree.SMI())+":"+os.Getenv("PATH"))
	discover(t, p)
	t.Setenv("PATH", "")
	if err := os.Remove(tree.SMI()); err != nil {
		t.Fatal(err)
	}
	if inv, err := p.Discover(t.Context(), api.Inventory{}); err == nil {
		t.Errorf("got %+v", inv)
	}
}

func TestWithoutNvidiaSMI(t *testing.T) {
	t.Setenv("PATH", "")
	tree := gputree.New(t)
	p := &Plugin{Root: tree.Root}
	if inv, err := p.Discover(t.Context(), api.Inventory{}); err != nil || len(inv.Devices)+len(inv.Env) > 0 {
		t.Errorf("without a driver: got %+v, %v", inv, err)
	}
	tree.Drive(four[0], four[1], gputree.GPU{Address: "0000:8c:00.0", UUID: "GPU-????"}, four[3])
	tree.Write("sys/bus/pci/devices/0000:3b:00.0/config", strings.Repeat("\xff", 64))
	tree.Write("proc/driver/nvidia/capabilities/gpu1/mig/gi3/access", "")
	tree.Write("proc/driver/nvidia/gpus/0000:ff:00.0/information", "GPU Excluded:\t Yes\n")
	expect(t, p, health, "GPU-a", "GPU-b it has fallen off the bus",
		"nvidia-0000_8c_00.0 the driver does not know its UUID yet: run nvidia-smi once", "GPU-d it is in MIG mode, and nvidia-smi shows no instance")
}

const migMinors = "config 1\nmonitor 2\ngpu0/gi2/access 21\ngpu0/gi2/ci0/access 22\ngpu0/gi2/ci1/access 23\ngpu0/gi3/access 30\ngpu0/gi3/ci0/access 31\n" +
	"gpu0/gi9/access 84\ngpu0/gi9/ci0/access 85\ngpu0/gi10/access 93\ngpu0/gi10/ci0/access 94\n"

func migLine(d api.Item) string {
	return fmt.Sprint(d.Class, " ", d.Env[visibleDevices], " ", d.Attributes["profile"], " ", d.Attributes["memory"], d.Nodes, d.SharedNodes[:2], d.Unhealthy)
}

func TestMIGInstancesShareAllButTheirOwnNode(t *testing.T) {
	tree, p := installed(t, four[2])
	instance := func(compute int) string {
		return fmt.Sprintf("<mig_device><gpu_instance_id>2</gpu_instance_id><compute_instance_id>%d</compute_instance_id>"+
			"<fb_memory_usage><total>20096 MiB</total></fb_memory_usage></mig_device>", compute)
	}
	tree.Answer("-q -x", "<nvidia_smi_log><gpu><pci><pci_bus_id>00000000:8C:00.0</pci_bus_id></pci><mig_mode><current_mig>Enabled</current_mig></mig_mode>"+
		"<mig_devices>"+instance(0)+instance(1)+"</mig_devices></gpu></nvidia_smi_log>")
	tree.Answer("-L", "GPU 0: X (UUID: GPU-c)\n  MIG 1c.2g.20gb  Device  0: (UUID: MIG-0)\n  MIG 1c.2g.20gb  Device  1: (UUID: MIG-1)\n")
	tree.Write("proc/driver/nvidia-caps/mig-minors", migMinors)
	expect(t, p, migLine,
		"mig MIG-0 1c.2g.20gb 20096MiB[/dev/nvidia-caps/nvidia-cap22] [/dev/nvidia0 /dev/nvidia-caps/nvidia-cap21]",
		"mig MIG-1 1c.2g.20gb 20096MiB[/dev/nvidia-caps/nvidia-cap23] [/dev/nvidia0 /dev/nvidia-caps/nvidia-cap21]")

	tree.Write("proc/driver/nvidia-caps/mig-minors", "")
	expect(t, p, func(d api.Item) string { return fmt.Sprint(d.Nodes, d.Unhealthy) },
		"[/dev/nvidia-caps/nvidia-cap22]the driver's mig-minors cannot be read", "[/dev/nvidia-caps/nvidia-cap23]the driver's mig-minors cannot be read")
	tree.Misbehave("-L", "exit 1")
	p.readings.last.Layout = layout{}
	expect(t, p, health, "MIG-0 nvidia-smi -L does not name its MIG instances", "MIG-1 nvidia-smi -L does not name its MIG instances")
}

func TestMIGNamesFromBeforeDriver470(t *testing.T) {
	const parent = "GPU-11111111-2222-3333-4444-555555555555"
	g := gputree.GPU{Address: "0000:8c:00.0", UUID: parent, XML: "<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices>" +
		"<mig_device><gpu_instance_id>2</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device>" +
		"<mig_device><gpu_instance_id>3</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device></mig_devices>"}
	tree, p := installed(t, g)
	tree.Answer("-L", fmt.Sprintf("GPU 0: A100 (UUID: %[1]s)\n  MIG 3g.20gb Device 0: (UUID: MIG-%[1]s/2/0)\n  MIG 3g.20gb Device 1: (UUID: MIG-%[1]s/3/0)\n", parent))
	tree.Write("proc/driver/nvidia-caps/mig-minors", migMinors)
	expect(t, p, func(d api.Item) string { return fmt.Sprintln(d.Class, d.ID, d.Env[visibleDevices], d.Unhealthy) },
		fmt.Sprintf("mig MIG-%[1]s_2_0 MIG-%[1]s/2/0", parent), fmt.Sprintf("mig MIG-%[1]s_3_0 MIG-%[1]s/3/0", parent))
}

func TestNodesForGraphicsAndIMEX(t *testing.T) {
	tree, p := installed(t, four[0])
	for _, file := range []string{"sys/bus/pci/devices/0000:1a:00.0/drm/card1/dev", "sys/bus/pci/devices/0000:1a:00.0/drm/renderD129/dev",
		"sys/bus/pci/devices/0000:1a:00.0/drm/controlD65", "dev/dri/card0", "dev/dri/card1", "dev/dri/renderD129", "dev/nvidia-caps-imex-channels/channel0"} {
		tree.Write(file, "")
	}
	nodes := func(d api.Item) string { return fmt.Sprint(d.Nodes, d.SharedNodes[3:]) }
	expect(t, p, nodes, "[/dev/nvidia2] []")
	p.Graphics, p.IMEXChannels = true, []int{0, 7}
	expect(t, p, nodes, "[/dev/nvidia2 /dev/dri/card1 /dev/dri/renderD129] "+
		"[/dev/nvidia-caps-imex-channels/channel0 /dev/nvidia-caps-imex-channels/channel7 /dev/nvidia-modeset]")
	if problems := inventory(t, p).Problems; len(problems) != 1 || !strings.Contains(problems[0], "channel7 is missing") {
		t.Errorf("got %q", problems)
	}
}

// replay has nvidia-smi answer as it did in a recording: XML, or sections of
// text that each start with their command.
func replay(t *testing.T, file string, addresses ...string) *Plugin {
	t.Helper()
	recording, err := os.ReadFile(filepath.Join(gputree.Captures(t), file))
	if err != nil {
		t.Fatal(err)
	}
	tree := gputree.New(t)
	for _, address := range addresses {
		tree.Drive(gputree.GPU{Address: address, Minor: 99})
	}
	tree.Write("proc/driver/nvidia-caps/mig-minors", migMinors)
	tree.Answer("-q -x", string(recording[:map[bool]int{true: len(recording)}[strings.HasSuffix(file, ".xml")]]))
	for _, args := range []string{"-q", "-L", "topo -m"} {
		_, section, _ := strings.Cut(string(recording), "# $ nvidia-smi "+args+"\n")
		_, section, _ = strings.Cut(section, "\n")
		section, _, _ = strings.Cut(section, "\n####")
		tree.Answer(args, section)
	}
	return &Plugin{Root: tree.Root, SMI: tree.SMI()}
}

func TestRealGPUs(t *testing.T) {
	known := map[string]struct {
		description string
		buses       []string
	}{
		"nvidia-smi-q-x.a100.xml":               {"NVIDIA A100-SXM4-40GB Ampere 40960MiB", []string{"06:00"}},
		"nvidia-smi-q-x.gb200.xml":              {"NVIDIA GB200 Blackwell 189471MiB", []string{"29:00", "3f:00", "9c:00", "b2:00"}},
		"nvidia-smi-q-x.h100.xml":               {"NVIDIA H100 80GB HBM3 Hopper 81559MiB", []string{"53:00", "64:00", "75:00", "86:00", "97:00", "a8:00", "b9:00", "ca:00"}},
		"nvidia-smi-q-x.t4.xml":                 {"Tesla T4 Turing 15360MiB", []string{"00:1e"}},
		"nvidia-smi.geforce-rtx-2080-super.txt": {"NVIDIA GeForce RTX 2080 SUPER Turing 8192MiB", []string{"0c:00"}},
	}
	for _, file := range slices.Sorted(maps.Keys(known)) {
		var addresses, want []string
		for i, bus := range known[file].buses {
			addresses = append(addresses, "0000:"+bus+".0")
			want = append(want, fmt.Sprintf("gpu GPU-0000000%[1]d-0000-0000-0000-00000000000%[1]d [/dev/nvidia%[1]d] %[2]s", i, known[file].description))
		}
		expect(t, replay(t, file, addresses...), func(d api.Item) string {
			return fmt.Sprintln(d.Class, d.ID, d.Nodes, d.Attributes["model"], d.Attributes["arch"], d.Attributes["memory"], d.Unhealthy)
		}, want...)
	}

	instance := func(i int, description string, own, outer int) string {
		return fmt.Sprintf("mig MIG-0000000%[1]d-0000-0000-0000-00000000000%[1]d %[2]s[/dev/nvidia-caps/nvidia-cap%[3]d] [/dev/nvidia0 /dev/nvidia-caps/nvidia-cap%[4]d]", i, description, own, outer)
	}
	expect(t, replay(t, "nvidia-smi.h100-mig.txt", "0000:00:09.0"), migLine,
		instance(0, "3g.40gb 40448MiB", 22, 21), instance(1, "2g.20gb 20096MiB", 31, 30), instance(2, "1g.10gb 9984MiB", 85, 84), instance(3, "1g.10gb 9984MiB", 94, 93))
}

func TestRealGPUsHaveFiguresAndProcesses(t *testing.T) {
	for file, c := range map[string]struct{ address, figures string }{
		"nvidia-smi-q-x.gb200.xml":              {"0000:29:00.0", "map[memory_used_bytes:0 temperature_celsius:27 utilization:0]"},
		"nvidia-smi.h100-mig.txt":               {"0000:00:09.0", "map[memory_used_bytes:2.7262976e+07 temperature_celsius:42]"},
		"nvidia-smi.geforce-rtx-2080-super.txt": {"0000:0c:00.0", "map[memory_used_bytes:2.24395264e+08 temperature_celsius:40 utilization:0]"},
	} {
		inv := inventory(t, replay(t, file, c.address))
		if got := fmt.Sprint(inv.Figures[inv.Devices[0].ID]); got != c.figures || inv.Devices[0].Attributes["persistence"] == "" {
			t.Errorf("%s: got %s and %v", file, got, inv.Devices[0].Attributes)
		}
	}
	desktop, err := os.ReadFile(replay(t, "nvidia-smi.geforce-rtx-2080-super.txt").Root + "/smi/-q")
	if err != nil {
		t.Fatal(err)
	}
	first := processesIn(parseText(desktop).all("gpu")[0])[0]
	if got := fmt.Sprintln(first.number("pid"), first.get("type"), first.get("used_gpu_memory")); got != "1696 G 176 MiB\n" {
		t.Errorf("got %q", got)
	}
}
