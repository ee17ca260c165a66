//go:build install

package e2e

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

// upBoots are the steps of each start of the guest.
var upBoots = [][]installStep{{
	{"Package", (*installation).installPackage},
	{"Init", (*installation).initClass},
	{"Up", (*installation).startUp},
	{"HotplugAndIsolation", (*installation).hotplug},
	{"Limits", (*installation).limits},
	{"Restarts", (*installation).restartUp},
	{"KilledExecutor", (*installation).killUpsExecutor},
	{"Boards", (*installation).setUpBoards},
	{"Bootloader", (*installation).flashOnTheHostsFiles},
	{"BootloaderInAnImage", (*installation).flashInAnImage},
	{"Shutdown", (*installation).leaveJobs},
}, {
	{"Reboot", (*installation).findJobs},
}}

// TestInstallOnOneHost boots Debian with systemd, USB and no Mesos, and there follows docs/reference/up.md.
func TestInstallOnOneHost(t *testing.T) {
	if os.Getenv(guestVariable) == installedGuest && !exists("/usr/bin/hotbay") {
		followTheManual(t, upBoots[0])
		return
	} else if os.Getenv(guestVariable) == installedGuest {
		followTheManual(t, upBoots[1])
		return
	}
	unit := testUnit("TestInstallOnOneHost", "hotbay.service", "systemctl poweroff --no-block")
	g, disk := findVM(t), makeGuestDisk(t, map[string]string{"etc/systemd/system/e2e.service": unit}, nil)
	for cgroups := range systemdKernelArgs {
		t.Run(string(cgroups), func(t *testing.T) {
			t.Parallel()
			own := t.TempDir() + "/disk"
			output(t, exec.Command("cp", "--sparse=always", disk, own), 0)
			for _, steps := range upBoots {
				var names []string
				for _, step := range steps {
					names = append(names, "TestInstallOnOneHost/"+step.name)
				}
				g.bootDebian(t, cgroups, "file="+own, names)
			}
		})
	}
}

func (i *installation) startUp() {
	i.asRoot(example(i.t, "docs/reference/up.md", "\n(sudo systemctl enable --now hotbay\n)"))
	i.answers()
	out, _ := output(i.t, i.asAlice("sh", "-ec", example(i.t, "docs/reference/up.md", "\n(hotbay run --device card.*?\n)")), 0)
	wantIn(i.t, out, "/run/hotbay/devices/"+i.card.ID+"/ttyUSB0")
	wantIn(i.t, i.asRoot("hotbay doctor; journalctl -u hotbay"), "a trial task was confined", "card: "+i.card.ID)
	wantEqual(i.t, "the problems", len(i.ready(1, 1).Agents[0].Problems), 0)
	_, message := output(i.t, i.shell("hotbay up"), 1)
	wantIn(i.t, message, "running on this host already")
}

func (i *installation) restartUp() {
	for _, script := range []string{
		"systemctl restart hotbay",
		"systemctl daemon-reload; kill -KILL $(systemctl show -P MainPID hotbay)",
		"dpkg -i dist/hotbay_*_amd64.deb",
	} {
		before := i.asRoot("systemctl show -P MainPID hotbay")
		i.asRoot(script)
		eventually(i.t, "it has restarted", func() bool {
			return !slices.Contains([]string{before, "0\n"}, i.asRoot("systemctl show -P MainPID hotbay"))
		})
		i.answers()
		i.reaches(i.queue("--mem 32", "true"), jobs.Finished)
		i.bystanderRunsOn()
	}
}

func (i *installation) killUpsExecutor() {
	i.asRoot("systemctl stop hotbay; kill -KILL $(cat /home/alice/executor); systemctl start hotbay")
	i.answers()
	i.reaches(i.bystander, jobs.Failed)
	i.ready(1, 1)
	i.reaches(i.queue("--device card --mem 32", "echo again >$HOTBAY_DEVICE_NODES"), jobs.Finished)
}

func (i *installation) leaveJobs() {
	i.reaches(i.queue("--name interrupted --retries 1 --device card --mem 32", "test -e ~/ran && exit; touch ~/ran; exec sleep 6000"), jobs.Running)
	i.waits(i.queue("--name waiting --device card --mem 32", "true"), "held by")
	eventually(i.t, "the job has started", func() bool { return exists("/home/alice/ran") })
}

func (i *installation) findJobs() {
	i.answers()
	_, err := i.usb.Plug(1, 1)
	must(i.t, err)
	last, err := i.Jobs(context.Background(), "", 100)
	must(i.t, err)
	for n, job := range last[len(last)-2:] {
		wantEqual(i.t, "the attempts of job "+job.Name, len(i.reaches(job, jobs.Finished).Attempts), 2-n)
	}
}
