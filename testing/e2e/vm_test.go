package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// guestTests are run again under a kernel that has only one version of cgroups.
// A hybrid host cannot give v2 the cpu, memory and pids controllers.
var guestTests = map[mode][]string{
	v1: {
		"TestATaskOpensItsOwnCardAndNoOther",
		"TestRunningOutOfMemoryEndsOnlyThatTask",
		"TestAnEndedTaskTellsWhatItHasUsed",
	},
	v2: {
		"TestATaskOpensItsOwnCardAndNoOther",
		"TestANonRootTaskReachesItsCardAndItsFolder",
		"TestTheAgentsOwnDeviceRulesAreNamed",
		"TestACardReturnsUnderANewNumberWhileAnotherTakesItsOld",
		"TestADeadExecutorsCardIsFreedOnceItsTaskIsGone",
		"TestRunningOutOfMemoryEndsOnlyThatTask",
		"TestAFullPageCacheIsNotOutOfMemory",
		"TestAnEndedTaskTellsWhatItHasUsed",
		"TestASmallTasksPeakIsNotItsExecutors",
		"TestCPUIsLimitedByResourcesOrByLimits",
		"TestAForkingTaskIsLimitedAndKilledWhole",
		"TestWhatATaskLeavesInMemoryEndsWithIt",
		"TestLimitsOutsideAMesosContainer",
		"TestTasksOutgrowTheFirstLimitsOfTheExecutorsContainer",
		"TestDemo",
	},
}

var guestCgroups = map[mode]string{
	v1: `mount -t tmpfs none /sys/fs/cgroup
for c in cpu,cpuacct devices freezer memory pids; do mkdir /sys/fs/cgroup/$c; mount -t cgroup -o $c none /sys/fs/cgroup/$c; done
ln -s cpu,cpuacct /sys/fs/cgroup/cpu`,
	v2: `mount -t cgroup2 none /sys/fs/cgroup
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control`,
}

// guestModules are in the order in which they must be loaded.
var guestModules = []string{
	"veth", "macvlan", "tap", "macvtap", "loop", "overlay", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4",
	"virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "virtio_blk",
	"usb-common", "usbcore", "xhci-hcd", "xhci-pci", "usbserial", "ftdi_sio",
	"scsi_common", "scsi_mod", "crct10dif_common", "crct10dif_generic", "crc-t10dif", "crc64", "crc64_rocksoft_generic", "crc64-rocksoft", "t10-pi", "sd_mod", "usb-storage",
}

// guestVariable is set inside the virtual machine.
const guestVariable = "HOTBAY_E2E_GUEST"

// guestInit puts /tmp on a disk, so that files go through the page cache. Its
// timeout comes before the host's, so that a test which is stuck shows its stacks.
const guestInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /dev/pts; mount -t devpts none /dev/pts
for module in /modules/*; do insmod $module; done
truncate -s 64M /disk; mke2fs -F -q /disk; mount -t ext4 -o loop /disk /tmp; chmod 1777 /tmp
%s
%s=1 %s=/hotbay /e2e.test -test.v -test.timeout=7m -test.parallel=2 -test.run='%s'
echo "exit status $?"
poweroff -f
`

func TestInVirtualMachine(t *testing.T) {
	g := findVM(t)
	for _, m := range []mode{v1, v2} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			var names []string
			for _, name := range guestTests[m] {
				names = append(names, name+"/"+string(m))
			}
			g.passes(t, m, fmt.Sprintf("^(%s)$/^%s$", strings.Join(guestTests[m], "|"), m), names)
		})
	}
}

// vm has the paths of what a virtual machine is made from.
type vm struct {
	qemu, busybox, kernel, modules string
	// tools are programs of the host that it gets too.
	tools []string
}

func findVM(t *testing.T) vm {
	t.Helper()
	root := cmp.Or(os.Getenv("HOTBAY_TEST_KERNEL_ROOT"), "/")
	kernels, _ := filepath.Glob(filepath.Join(root, "boot/vmlinuz-*"))
	qemu, noQEMU := exec.LookPath("qemu-system-x86_64")
	busybox, noBusybox := exec.LookPath("busybox")
	if len(kernels) == 0 || noQEMU != nil || noBusybox != nil || whyNoKernel != nil {
		t.Skip("needs root, qemu-system-x86_64, a static busybox, and a kernel under / or $HOTBAY_TEST_KERNEL_ROOT")
	}
	kernel := kernels[len(kernels)-1]
	return vm{qemu, busybox, kernel, filepath.Join(root, "lib/modules", strings.TrimPrefix(filepath.Base(kernel), "vmlinuz-")), nil}
}

// passes boots a machine that runs the tests which match the pattern. Those that
// are named must pass, so that none can be skipped or left out unnoticed.
func (g vm) passes(t *testing.T, m mode, pattern string, names []string, qemuArgs ...string) {
	t.Helper()
	init := fmt.Sprintf(guestInit, guestCgroups[m], guestVariable, binVariable, pattern)
	g.boot(t, init, "", 14*time.Minute, names, append(qemuArgs, "-m", "1024")...)
}

// boot runs a machine until it powers off, and looks for the named tests on its console.
func (g vm) boot(t *testing.T, init, kernelArgs string, timeout time.Duration, names []string, qemuArgs ...string) {
	t.Helper()
	initramfs := g.pack(t, init)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	// With a thread for each CPU, QEMU 7.2 can go on running code that the kernel has
	// patched since, as it does at the first cpu.max. The guest then spins with
	// interrupts off, and none of its timeouts fires.
	console, _ := output(t, exec.CommandContext(ctx, g.qemu, append([]string{
		"-accel", "tcg,thread=single", "-smp", "2", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio",
		"-no-reboot", "-kernel", g.kernel, "-initrd", initramfs, "-append", "console=ttyS0 quiet panic=-1 " + kernelArgs,
	}, qemuArgs...)...), 0)
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return strings.Contains(console, "--- PASS: "+name+" ") })
	if len(missing) > 0 || !strings.Contains(console, "exit status 0") {
		t.Fatalf("%q did not pass:\n%s", missing, console)
	}
	for line := range strings.Lines(console) {
		if _, result, is := strings.Cut(line, "--- PASS: "); is {
			t.Log("passed in the guest:", strings.TrimSpace(result))
		}
	}
}

// guestPrograms builds, once and statically, the part of the image that is ours.
var guestPrograms = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(binDir, "guest")
	if err := goTool(false, "build", "-ldflags=-s -w", "-o", dir+"/hotbay/", "../../cmd/..."); err != nil {
		return "", err
	}
	return dir, goTool(false, "test", "-tags=install", "-ldflags=-s -w", "-c", "-o", dir+"/e2e.test", ".")
})

// pack returns the path of an initramfs.
func (g vm) pack(t *testing.T, init string) string {
	t.Helper()
	programs, err := guestPrograms()
	must(t, err)
	image, initramfs := t.TempDir(), filepath.Join(t.TempDir(), "initramfs")
	put := func(path, content string) {
		must(t, os.MkdirAll(filepath.Dir(image+path), 0o755))
		must(t, os.WriteFile(image+path, []byte(content), 0o755))
	}
	must(t, os.Chmod(image, 0o755))
	must(t, os.CopyFS(image, os.DirFS(programs)))
	put("/init", init)
	put("/examples/power/usb-port", readFile("../../examples/power/usb-port"))
	put("/bin/busybox", readFile(g.busybox))
	for _, tool := range g.tools {
		path, err := exec.LookPath(tool)
		must(t, err)
		put("/bin/"+tool, readFile(path))
		libraries, _ := output(t, exec.Command("ldd", path), 0)
		for word := range strings.FieldsSeq(libraries) {
			if filepath.IsAbs(word) {
				put(word, readFile(word))
			}
		}
	}
	put("/etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
	put("/etc/group", "root:x:0:\nnogroup:x:65534:\n")
	must(t, filepath.WalkDir(g.modules, func(path string, _ fs.DirEntry, err error) error {
		name, _, isModule := strings.Cut(filepath.Base(path), ".ko")
		if i := slices.Index(guestModules, name); isModule && i >= 0 {
			put(fmt.Sprintf("/modules/%02d-%s", i, filepath.Base(path)), readFile(path))
		}
		return err
	}))
	cpio := exec.Command(g.busybox, "sh", "-c", `"$0" find . | "$0" cpio -o -H newc >"$1"`, g.busybox, initramfs)
	cpio.Dir = image
	output(t, cpio, 0)
	return initramfs
}
