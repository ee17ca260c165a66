package nvidia

import (
	"fmt"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed/gputree"
)

func TestAGPUThatCannotRunCUDAIsUnhealthyUntilTheDriverSaysOtherwise(t *testing.T) {
	for _, c := range []struct {
		kind      FaultKind
		xml, want string
	}{
		{FaultFabric, "<fabric><state>In Progress</state><status>N/A</status></fabric>", "its NVLink fabric is not ready (In Progress): is the fabric manager running?"},
		{FaultFabric, "<fabric><state>Completed</state><status>Timeout</status></fabric>", "it has failed to join its NVLink fabric: Timeout"},
		{FaultComputeMode, "<compute_mode>Prohibited</compute_mode>", "its compute mode is Prohibited"},
		{FaultRemapPending, "<remapped_rows><remapped_row_pending>Yes</remapped_row_pending></remapped_rows>", "it has bad memory, which is remapped at its next reset"},
		{FaultRemapPending, "<retired_pages><pending_retirement>Yes</pending_retirement></retired_pages>", "it has bad memory, which is remapped at its next reset"},
		{FaultECC, "<ecc_errors><volatile><dram_uncorrectable>2</dram_uncorrectable></volatile></ecc_errors>", "it has had uncorrectable ECC errors since its last reset"},
		{FaultECC, "<ecc_errors><volatile><double_bit><total>1</total></double_bit></volatile></ecc_errors>", "it has had uncorrectable ECC errors since its last reset"},
		{FaultRecovery, "<temperature><gpu_temp>[GPU requires reset]</gpu_temp></temperature>", "the driver asks for a reset"},
	} {
		tree, p := installed(t, four[0].With(c.xml), four[1])
		expect(t, p, health, "GPU-a "+c.want, "GPU-b")
		expect(t, &Plugin{Root: p.Root, SMI: p.SMI, IgnoreFaults: []FaultKind{c.kind}}, health, "GPU-a", "GPU-b")
		expect(t, &Plugin{Root: p.Root, SMI: p.SMI, IgnoreFaults: []FaultKind{FaultXID}}, health, "GPU-a "+c.want, "GPU-b")
		tree.Install(four[:2]...)
		expect(t, p, health, "GPU-a", "GPU-b")
	}
}

func TestWhatIsNoFault(t *testing.T) {
	_, p := installed(t, four[0].With("<fabric><state>Not Supported</state><status>N/A</status></fabric><compute_mode>Exclusive_Process</compute_mode>"+
		"<ecc_errors><volatile><dram_correctable>9</dram_correctable><dram_uncorrectable>N/A</dram_uncorrectable></volatile>"+
		"<aggregate><dram_uncorrectable>3</dram_uncorrectable></aggregate></ecc_errors>"+
		"<processes><process_info><process_name>GPU is lost</process_name></process_info></processes>"))
	expect(t, p, health, "GPU-a")
}

func TestErrorTextIsNeverAValue(t *testing.T) {
	for text, want := range map[string]string{
		"GPU is lost": "the driver says that it is lost", "[GPU requires reset]": "the driver asks for a reset",
		"Insufficient Permissions": "", "Unknown Error": "", "ERR!": "", "Function Not Found": "",
	} {
		tree, p := installed(t, four[0])
		tree.Answer("-q -x", fmt.Sprintf("<nvidia_smi_log><gpu><product_name>%[1]s</product_name><product_architecture>%[1]s</product_architecture>"+
			"<uuid>%[1]s</uuid><minor_number>%[1]s</minor_number><pci><pci_bus_id>00000000:1A:00.0</pci_bus_id></pci><persistence_mode>%[1]s</persistence_mode>"+
			"<fb_memory_usage><total>%[1]s</total><used>%[1]s</used></fb_memory_usage><temperature><gpu_temp>%[1]s</gpu_temp></temperature></gpu></nvidia_smi_log>", text))
		expect(t, p, func(d api.Item) string { return fmt.Sprint(d.ID, d.Nodes, d.Attributes, d.Unhealthy) },
			"GPU-a[/dev/nvidia2] map[model:Made-up GPU pci:0000:1a:00.0 vendor:nvidia]"+want)
		if figures := inventory(t, p).Figures["GPU-a"]; len(figures) > 0 {
			t.Errorf("%s: got %v", text, figures)
		}
	}
}

func TestCriticalXIDs(t *testing.T) {
	tree, p := installed(t, four...)
	log := "5,10,1,-;NVRM: loading NVIDIA UNIX x86_64 Kernel Module  535.104.05\n" +
		"4,11,2,-;NVRM: Xid (PCI:0000:1a:00): 13, pid=7, name=a.out, Graphics Exception\n" +
		"4,12,3,-,caller=T1;NVRM: Xid (PCI:0000:3b:00): 74, pid=7, NVLink: fatal error\n SUBSYSTEM=pci\n" +
		"4,13,4,-;NVRM: Xid (PCI:0000:8c:00 GPU-I:05): 95, Uncontained\n" +
		"12,14,5,-;NVRM: Xid (PCI:0000:ad:00): 79, from a program and not the kernel\n"
	tree.Write("dev/kmsg", log)
	const b, c = "GPU-b the driver has logged Xid 74", "GPU-c the driver has logged Xid 95"
	expect(t, p, health, "GPU-a", b, c, "GPU-d")
	expect(t, &Plugin{Root: p.Root, SMI: p.SMI, IgnoreFaults: []FaultKind{"xid-74"}}, health, "GPU-a", "GPU-b", c, "GPU-d")
	expect(t, &Plugin{Root: p.Root, SMI: p.SMI, IgnoreFaults: []FaultKind{FaultXID}}, health, "GPU-a", "GPU-b", "GPU-c", "GPU-d")

	tree.Write("dev/kmsg", "6,99,9,-;the log has moved on\n")
	expect(t, p, health, "GPU-a", b, c, "GPU-d")

	tree.Write("dev/kmsg", log)
	tree.Install(four[0], four[1].With("<gpu_recovery_action>None</gpu_recovery_action>"), four[2], four[3])
	expect(t, p, health, "GPU-a", "GPU-b", c, "GPU-d")
	tree.Install(four...)
	expect(t, p, health, "GPU-a", "GPU-b", c, "GPU-d")

	const sound = "<remapped_rows><remapped_row_pending>No</remapped_row_pending></remapped_rows>"
	log += "4,15,6,-;NVRM: Xid (PCI:0000:1a:00): 63, Row Remapper\n4,16,7,-;NVRM: Xid (PCI:0000:ad:00): 119, Timeout\n"
	tree.Write("dev/kmsg", log)
	tree.Install(four[0].With(sound), four[1], four[2], four[3].With(sound))
	const d = "GPU-d the driver has logged Xid 119"
	expect(t, p, health, "GPU-a the driver has logged Xid 63", "GPU-b", c, d)
	expect(t, p, health, "GPU-a", "GPU-b", c, d)

	tree.Write("dev/kmsg", log+"5,20,9,-;NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.1\n")
	expect(t, p, health, "GPU-a", "GPU-b", "GPU-c", "GPU-d")

	tree.Write("dev/kmsg", log) // a new boot counts from 0 again
	tree.Write("proc/sys/kernel/random/boot_id", "next")
	expect(t, p, health, "GPU-a the driver has logged Xid 63", b, c, d)
}

func TestUseOutsideHotbay(t *testing.T) {
	for _, c := range []struct {
		name, kind, program, cgroup, env string
		mebibytes                        int
		counts                           bool
	}{
		{"CUDA", "C", "python3", "/user.slice", "", 300, true},
		{"a long name", "C+G", "a-very-long-name-indeed", "/", "", 300, true},
		{"a game", "G", "doom", "/", "", 4000, true},
		{"a window", "G", "firefox", "/", "", 200, false},
		{"a display server", "G", "Xorg", "/", "", 4000, false},
		{"a remote desktop", "C+G", "gnome-remote-desktop-daemon", "/", "", 300, false},
		{"a monitor", "C", "nv-hostengine", "/", "", 1, false},
		{"the operator's exception", "C", "an-encoder-of-our-own", "/", "", 300, false},
		{"a task", "C", "python3", "/mesos/c/hotbay-abcdefgh2345-7/payload", "", 300, false},
		{"a task with no isolation", "C", "python3", "/", "HOTBAY_DEVICES=GPU-a", 300, false},
		{"a service of a like name", "C", "python3", "/system.slice/hotbay-metrics.service", "", 300, true},
	} {
		tree, p := installed(t, four[0].With(gputree.Processes(c.kind, c.mebibytes, 41, 42)), four[1]) // 41 has gone
		p.Outside.Except = "obs|an-encoder-of-our-own"
		tree.AddProcess(42, c.program, c.cgroup, "A=b", c.env)
		want := "map[]"
		if c.counts {
			want = fmt.Sprintf("map[GPU-a:{root, with %s (pid 42) false}]", c.program)
		}
		if got := fmt.Sprint(inventory(t, p).InUse); got != want {
			t.Errorf("%s: got %s, want %s", c.name, got, want)
		}
	}
}

func TestMIGInstancesAreUsedAndFailApart(t *testing.T) {
	instance := func(id, used int) string {
		return fmt.Sprintf("<mig_device><gpu_instance_id>%d</gpu_instance_id><compute_instance_id>0</compute_instance_id>"+
			"<fb_memory_usage><used>%d MiB</used></fb_memory_usage></mig_device>", id, used)
	}
	tree, p := installed(t, four[2].With("<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices>"+instance(2, 0)+instance(3, 1)+"</mig_devices>"+
		"<temperature><gpu_temp>50 C</gpu_temp></temperature><processes><process_info><gpu_instance_id>3</gpu_instance_id>"+
		"<compute_instance_id>0</compute_instance_id><pid>42</pid><type>C</type></process_info></processes>"))
	tree.Answer("-L", "GPU 0: X (UUID: GPU-c)\n  MIG 1g.5gb Device 0: (UUID: MIG-0)\n  MIG 1g.5gb Device 1: (UUID: MIG-1)\n")
	tree.Write("proc/driver/nvidia-caps/mig-minors", migMinors)
	tree.AddProcess(42, "train", "/")
	inv := inventory(t, p)
	const want = "map[MIG-1:{root, with train (pid 42) false}] map[memory_used_bytes:1.048576e+06 temperature_celsius:50]"
	if got := fmt.Sprint(inv.InUse, inv.Figures["MIG-1"]); got != want {
		t.Errorf("got %s", got)
	}
	tree.Write("dev/kmsg", "4,1,1,-;NVRM: Xid (PCI:0000:8c:00 GPU-I:02 GPU-CI:00): 94, Contained\n")
	expect(t, p, health, "MIG-0 the driver has logged Xid 94", "MIG-1")
}
