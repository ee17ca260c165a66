package e2e

import (
	"fmt"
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
	// That is where a package of Mesos would have compiled in its helpers' folder.
	"etc/systemd/system/mesos-agent.service.d/helpers.conf": "[Service]\nEnvironment=MESOS_LAUNCHER_DIR=/usr/sbin\n",
	"etc/systemd/system/mesos-master.service":               "[Service]\nExecStart=mesos-master --work_dir=/var/lib/mesos-master --registry=in_memory\n",
	"etc/systemd/system/e2e.service": fmt.Sprintf(`[Unit]
Wants=mesos-master.service dbus.service
[Service]
WorkingDirectory=/checkout/testing/e2e
Environment=%s=%s %s=/nowhere
ExecStart=sh -c '/e2e.test -test.v -test.timeout=20m -test.run=^TestMesosInstall$; echo "exit status $?"; systemctl poweroff -ff'
StandardOutput=tty
TTYPath=/dev/ttyS0
`, guestVariable, installedGuest, binVariable),
}

// TestMesosInstall boots Debian with systemd and udevd, and there follows docs/install.md.
func TestMesosInstall(t *testing.T) {
	if os.Getenv(guestVariable) == installedGuest {
		followTheManual(t)
		return
	}
	needMesos(t)
	g, debian := findVM(t), os.Getenv("HOTBAY_TEST_GUEST_ROOT")
	if !exists(debian+"/usr/lib/systemd/systemd") || debian == "" {
		t.Skip("needs a Debian in $HOTBAY_TEST_GUEST_ROOT, which make test-mesos makes")
	}
	disk := makeGuestDisk(t, debian)
	var names []string
	for _, step := range installSteps {
		names = append(names, "TestMesosInstall/"+step.name)
	}
	for _, c := range []struct {
		cgroups    mode
		kernelArgs string
	}{{v2, "cgroup_no_v1=all"}, {v1, "systemd.unified_cgroup_hierarchy=0 systemd.legacy_systemd_cgroup_controller=1"}} {
		t.Run(string(c.cgroups), func(t *testing.T) {
			t.Parallel()
			g.boot(t, systemdInit, c.kernelArgs+" systemd.unit=e2e.service", 22*time.Minute, names,
				append(usbHardware(t), "-m", "3072", "-drive", "if=virtio,format=raw,snapshot=on,file="+disk)...)
		})
	}
}

// makeGuestDisk adds Mesos to a Debian, and a checkout in which make dist has run.
func makeGuestDisk(t *testing.T, debian string) string {
	t.Helper()
	root, disk := filepath.Join(t.TempDir(), "root"), filepath.Join(t.TempDir(), "disk")
	run := func(argv ...string) string {
		t.Helper()
		out, _ := output(t, exec.Command(argv[0], argv[1:]...), 0)
		return out
	}
	run("cp", "-a", debian, root)
	for name, text := range systemdFiles {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	programs, _ := filepath.Glob(os.Getenv("MESOS_BIN_DIR") + "/mesos-*")
	run(append([]string{"cp", "-L", "-t", root + "/usr/sbin"}, programs...)...)
	for _, library := range regexp.MustCompile(`=> (/\S+)`).FindAllStringSubmatch(run("ldd", root+"/usr/sbin/mesos-agent", root+"/usr/sbin/mesos-master"), -1) {
		if own := filepath.Join(root, "usr/lib/x86_64-linux-gnu", filepath.Base(library[1])); !exists(own) {
			run("cp", "-L", library[1], own)
		}
	}
	must(t, os.MkdirAll(root+"/checkout/testing/e2e", 0o755))
	run("cp", "-r", "../../docs", root+"/checkout")
	run("make", "-C", "../..", "dist", "ARCHES=amd64", "DIST="+root+"/checkout/dist")
	run("mkfs.ext4", "-q", "-d", root, disk, "4G")
	return disk
}
