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
	"testing"
	"time"
)

// guestTests are run again under a kernel that has only one version of cgroups.
// A hybrid host cannot give v2 the cpu, memory and pids controllers.
var guestTests = map[mode][]string{
	v1: {
		"TestATaskOpensItsOwnCardAndNoOther",
		"TestRunningOutOfMemoryEndsOnlyThatTask",
	},
	v2: {
		"TestATaskOpensItsOwnCardAndNoOther",
		"TestANonRootTaskReachesItsCardAndItsFolder",
		"TestTheAgentsOwnDeviceRulesAreNamed",
		"TestACardReturnsUnderANewNumberWhileAnotherTakesItsOld",
		"TestADeadExecutorsCardIsFreedOnceItsTaskIsGone",
		"TestRunningOutOfMemoryEndsOnlyThatTask",
		"TestAFullPageCacheIsNotOutOfMemory",
		"TestCPUIsLimitedByResourcesOrByLimits",
		"TestAForkingTaskIsLimitedAndKilledWhole",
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
var guestModules = []string{"veth", "macvlan", "tap", "macvtap", "loop", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"}

// guestInit puts /tmp on a disk, so that files go through the page cache.
const guestInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /dev/pts; mount -t devpts none /dev/pts
for module in /modules/*; do insmod $module; done
truncate -s 64M /disk; mke2fs -F -q /disk; mount -t ext4 -o loop /disk /tmp; chmod 1777 /tmp
%s
%s=/hotbay /e2e.test -test.v -test.parallel=2 -test.run='%s'
echo "exit status $?"
poweroff -f
`

func TestInVirtualMachine(t *testing.T) {
	root := cmp.Or(os.Getenv("HOTBAY_TEST_KERNEL_ROOT"), "/")
	kernels, _ := filepath.Glob(filepath.Join(root, "boot/vmlinuz-*"))
	qemu, noQEMU := exec.LookPath("qemu-system-x86_64")
	busybox, noBusybox := exec.LookPath("busybox")
	if len(kernels) == 0 || noQEMU != nil || noBusybox != nil || whyNoKernel != nil {
		t.Skip("needs root, qemu-system-x86_64, a static busybox, and a kernel under / or $HOTBAY_TEST_KERNEL_ROOT")
	}
	kernel := kernels[len(kernels)-1]
	image := t.TempDir()
	furnishGuest(t, image, busybox, filepath.Join(root, "lib/modules", strings.TrimPrefix(filepath.Base(kernel), "vmlinuz-")))

	for _, m := range []mode{v1, v2} {
		pattern := fmt.Sprintf("^(%s)$/^%s$", strings.Join(guestTests[m], "|"), m)
		must(t, os.WriteFile(image+"/init", fmt.Appendf(nil, guestInit, guestCgroups[m], binVariable, pattern), 0o755))
		initramfs := filepath.Join(t.TempDir(), "initramfs")
		pack := exec.Command(busybox, "sh", "-c", `"$0" find . | "$0" cpio -o -H newc >"$1"`, busybox, initramfs)
		pack.Dir = image
		output(t, pack, 0)

		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(context.Background(), 6*time.Minute)
			defer cancel()
			console, _ := output(t, exec.CommandContext(ctx, qemu, "-accel", "tcg", "-m", "1024", "-smp", "2", "-nic", "none",
				"-nographic", "-no-reboot", "-kernel", kernel, "-initrd", initramfs, "-append", "console=ttyS0 quiet panic=-1"), 0)
			missing := slices.DeleteFunc(slices.Clone(guestTests[m]), func(name string) bool {
				return strings.Contains(console, fmt.Sprintf("--- PASS: %s/%s ", name, m))
			})
			if len(missing) > 0 || !strings.Contains(console, "exit status 0") {
				t.Errorf("%q did not pass:\n%s", missing, console)
			}
		})
	}
}

func furnishGuest(t *testing.T, image, busybox, modules string) {
	t.Helper()
	put := func(path, content string) {
		must(t, os.MkdirAll(filepath.Dir(image+path), 0o755))
		must(t, os.WriteFile(image+path, []byte(content), 0o755))
	}
	must(t, os.Chmod(image, 0o755))
	put("/bin/busybox", readFile(busybox))
	put("/etc/passwd", "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
	put("/etc/group", "root:x:0:\nnogroup:x:65534:\n")
	must(t, filepath.WalkDir(modules, func(path string, _ fs.DirEntry, err error) error {
		name, _, isModule := strings.Cut(filepath.Base(path), ".ko")
		if i := slices.Index(guestModules, name); isModule && i >= 0 {
			put(fmt.Sprintf("/modules/%02d-%s", i, filepath.Base(path)), readFile(path))
		}
		return err
	}))
	must(t, goTool(false, "build", "-o", image+"/hotbay/", "../../cmd/..."))
	must(t, goTool(false, "test", "-c", "-o", image+"/e2e.test", "."))
}
