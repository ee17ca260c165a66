package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// installedGuest is the value of guestVariable in a machine that is set up as a user's would be.
const installedGuest = "installed"

// systemdInit hands over to the disk. The second address is for getaddrinfo, as in package testbed.
const systemdInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /root
mount -t devtmpfs none /dev
for module in /modules/*; do insmod $module; done
mount -t ext4 /dev/vda /root || exit
cp /e2e.test /root/
ip link set lo up; ip address add 127.0.0.2/8 dev lo
umount /dev
exec switch_root /root /sbin/init
`

// systemdFiles are laid over a plain Debian. /tmp is in memory, as on Debian 13.
var systemdFiles = map[string]string{
	"etc/hostname": "node1\n",
	"etc/hosts":    "127.0.0.1 node1 mesos1 localhost\n",
	"etc/fstab":    "tmpfs /tmp tmpfs mode=1777 0 0\n",
}

// testUnit runs a test, after what it wants, and then the command that powers off.
func testUnit(test, wants, powerOff string) string {
	return fmt.Sprintf(`[Unit]
Wants=%s dbus.service
[Service]
WorkingDirectory=/checkout/testing/e2e
Environment=%s=%s %s=/nowhere
ExecStart=sh -c '/e2e.test -test.v -test.timeout=20m -test.run=^%s$; echo "exit status $?"; %s'
StandardOutput=tty
TTYPath=/dev/ttyS0
`, wants, guestVariable, installedGuest, binVariable, test, powerOff)
}

var mesosFiles = map[string]string{
	// That is where a package of Mesos would have compiled in its helpers' folder.
	"etc/systemd/system/mesos-agent.service.d/helpers.conf": "[Service]\nEnvironment=MESOS_LAUNCHER_DIR=/usr/sbin\n",
	"etc/systemd/system/mesos-master.service":               "[Service]\nExecStart=mesos-master --work_dir=/var/lib/mesos-master\n",
	"etc/systemd/system/e2e.service":                        testUnit("TestMesosInstall", "mesos-master.service", "systemctl poweroff -ff"),
}

// TestMesosInstall boots Debian with systemd and udevd, and there follows docs/reference/install.md.
func TestMesosInstall(t *testing.T) {
	if os.Getenv(guestVariable) == installedGuest {
		followTheManual(t, installSteps)
		return
	}
	needMesos(t)
	programs, _ := filepath.Glob(os.Getenv("MESOS_BIN_DIR") + "/mesos-*")
	g, disk := findVM(t), makeGuestDisk(t, mesosFiles, programs)
	var names []string
	for _, step := range installSteps {
		names = append(names, "TestMesosInstall/"+step.name)
	}
	for cgroups := range systemdKernelArgs {
		t.Run(string(cgroups), func(t *testing.T) {
			t.Parallel()
			g.bootDebian(t, cgroups, "snapshot=on,file="+disk, names)
		})
	}
}

var systemdKernelArgs = map[mode]string{v2: "cgroup_no_v1=all", v1: "systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1"}

func (g vm) bootDebian(t *testing.T, cgroups mode, drive string, names []string) {
	t.Helper()
	g.boot(t, systemdInit, systemdKernelArgs[cgroups]+" systemd.unit=e2e.service", 22*time.Minute, names,
		append(usbHardware(t), "-m", "3072", "-drive", "if=virtio,format=raw,"+drive)...)
}

// makeGuestDisk adds files and programs to a Debian, and a checkout in which make dist has run.
func makeGuestDisk(t *testing.T, files map[string]string, programs []string) string {
	t.Helper()
	debian := os.Getenv("HOTBAY_TEST_GUEST_ROOT")
	if !exists(debian+"/usr/lib/systemd/systemd") || debian == "" {
		t.Skip("needs a Debian in $HOTBAY_TEST_GUEST_ROOT, which make test-mesos and make test-install make")
	}
	root, disk := filepath.Join(t.TempDir(), "root"), filepath.Join(t.TempDir(), "disk")
	run := func(argv ...string) string {
		t.Helper()
		out, _ := output(t, exec.Command(argv[0], argv[1:]...), 0)
		return out
	}
	run("cp", "-a", debian, root)
	files = maps.Clone(files)
	maps.Copy(files, systemdFiles)
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	for _, program := range programs {
		run("cp", "-L", program, root+"/usr/sbin")
		for _, library := range regexp.MustCompile(`=> (/\S+)`).FindAllStringSubmatch(run("sh", "-c", `ldd "$0" || true`, program), -1) {
			if own := filepath.Join(root, "usr/lib/x86_64-linux-gnu", filepath.Base(library[1])); !exists(own) {
				run("cp", "-L", library[1], own)
			}
		}
	}
	must(t, os.MkdirAll(root+"/checkout/testing/e2e", 0o755))
	run("cp", "-r", "../../docs", root+"/checkout")
	run("make", "-C", "../..", "dist", "ARCHES=amd64", "CLIENTS=", "DIST="+root+"/checkout/dist")
	run("mkfs.ext4", "-q", "-d", root, disk, "4G")
	return disk
}
