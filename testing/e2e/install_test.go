package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed"
)

// installStep runs in a guest, and builds on those before it.
type installStep struct {
	name string
	run  func(*installation)
}

// installSteps are those of TestMesosInstall.
var installSteps = []installStep{
	{"Package", (*installation).installPackage},
	{"Init", (*installation).initClass},
	{"Agent", (*installation).startAgent},
	{"FirstJob", (*installation).firstJob},
	{"HotplugAndIsolation", (*installation).hotplug},
	{"Limits", (*installation).limits},
	{"AgentRestarts", (*installation).restartAgent},
	{"KilledExecutor", (*installation).killExecutor},
}

// installation is a whole host, and its user alice.
type installation struct {
	*service
	usb  *usbRack
	card testbed.Card
	// bystander is a job on that card, which nothing may disturb.
	bystander jobs.Job
}

func followTheManual(t *testing.T, steps []installStep) {
	i := &installation{
		service: &service{lab: new(lab), Client: jobs.NewClient("/run/hotbay/scheduler.sock", "")},
		usb:     &usbRack{t, openMonitor(t), map[string]string{}},
	}
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { i.t, i.usb.t = t, t; step.run(i) }) {
			logs, _ := i.shell("journalctl -n 150 --no-pager; tail -n 30 /var/lib/mesos/slaves/*-S*/frameworks/*/executors/*/runs/latest/stderr " +
				"/var/lib/hotbay/scheduler/engine/frameworks/*/executors/*/runs/*/stderr").CombinedOutput()
			t.Fatalf("%s", logs)
		}
	}
}

func (*installation) shell(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = "/checkout"
	return cmd
}

func (i *installation) asRoot(script string) string {
	i.t.Helper()
	out, _ := output(i.t, i.shell(script), 0)
	return out
}

func (*installation) asAlice(args ...string) *exec.Cmd {
	return exec.Command("sudo", append([]string{"-u", "alice"}, args...)...)
}

func (i *installation) queue(flags, script string) jobs.Job {
	i.t.Helper()
	return i.detach(i.asAlice(append([]string{"hotbay"}, runArgs("--detach --json --cpus 0.5 --retries 0 "+flags, script)...)...))
}

// manual returns the commands of the manual from those words to the end of their block.
func (i *installation) manual(start string) string {
	i.t.Helper()
	return example(i.t, "docs/reference/install.md", "\n("+start+".*?)```")
}

func (i *installation) installPackage() {
	i.asRoot(i.manual("sudo apt install") + "useradd --create-home alice; systemctl is-active systemd-udevd")
}

func (i *installation) initClass() {
	cmd := i.shell(i.manual("sudo hotbay init"))
	cmd.Stdin = strings.NewReader("y\n")
	pipe, err := cmd.StdoutPipe()
	must(i.t, err)
	must(i.t, cmd.Start())
	out := bufio.NewReader(pipe)
	_, err = out.ReadString('\n')
	must(i.t, err)
	i.card, err = i.usb.Plug(1, 1)
	must(i.t, err)
	rest, _ := io.ReadAll(out)
	must(i.t, cmd.Wait())
	wantIn(i.t, string(rest), i.card.ID, "Added class card")
}

func (i *installation) awaitAgent(text string) {
	i.t.Helper()
	eventually(i.t, "the agent has logged "+text, func() bool {
		return i.shell(`sleep 1; journalctl _PID=$(systemctl show -P MainPID mesos-agent) | grep -q "`+text+`"`).Run() == nil
	})
}

func (i *installation) startAgent() {
	doctor := i.manual("sudo hotbay doctor")
	if unifiedRoot() != "" {
		i.asRoot("systemd-run --unit bare mesos-agent --master=mesos1:5050 --work_dir=/var/lib/bare --launcher_dir=/usr/sbin --hostname=nameless " +
			"--launcher=linux --isolation=cgroups/cpu,cgroups/mem,cgroups/pids --no-systemd_enable_support")
		var findings []byte
		eventually(i.t, "the agent answers the doctor", func() bool {
			findings, _ = i.shell(doctor).Output()
			return strings.Contains(string(findings), "--agent_subsystems")
		})
		wantIn(i.t, strings.Join(strings.Fields(string(findings)), " "), "FAIL agent every launch will fail", `"nameless" does not resolve`)
		i.asRoot("systemctl stop bare")
	}
	i.asRoot(i.manual("sudo cp /usr/share"))
	i.awaitAgent("Registered with master")
	wantIn(i.t, i.asRoot(doctor), "its flags suit Hotbay")
}

func (i *installation) firstJob() {
	i.asRoot(fmt.Sprintf("echo '%s' >>/etc/default/hotbay\n", example(i.t, "docs/reference/install.md", "`(SCHEDULER_FLAGS=.*?)`")) +
		i.manual("sudo systemctl enable --now hotbay-scheduler"))
	i.answers()
	i.ready(1, 1)
	out, _ := output(i.t, i.asAlice("sh", "-ec", i.manual("hotbay devices --cluster")), 0)
	wantIn(i.t, out, "/run/hotbay/devices/"+i.card.ID+"/ttyUSB0")
}

func (i *installation) answers() {
	i.t.Helper()
	eventually(i.t, "the scheduler answers", func() bool {
		_, err := i.Cluster(context.Background())
		return err == nil
	})
}

// beating notes its executor's pid, and writes to its card whenever it finds the file "beat" in alice's home.
const beating = `echo $PPID >~/executor; until test -e ~/stop; do if rm ~/beat 2>/dev/null; then echo beat >$HOTBAY_DEVICE_NODES; fi; sleep 1; done`

func (i *installation) bystanderRunsOn() {
	i.t.Helper()
	must(i.t, os.WriteFile("/home/alice/beat", nil, 0o644))
	var sent string
	eventually(i.t, "the bystander has written to its card", func() bool {
		sent += i.usb.sent(i.card)
		return strings.Contains(sent, "beat")
	})
	wantEqual(i.t, "its attempts", len(i.reaches(i.bystander, jobs.Running).Attempts), 1)
}

func (i *installation) hotplug() {
	i.bystander = i.reaches(i.queue("--device card --mem 32", beating), jobs.Running)
	// Only the device rules are in the way, then.
	i.asRoot("udevadm settle; chmod 666 " + i.card.Node)
	job := i.waits(i.queue("--device card --mem 32", "cat "+i.card.Node+" 2>~/denied; echo hello >$HOTBAY_DEVICE_NODES; exec sleep 6000"), "card")
	second, err := i.usb.Plug(2, 2)
	must(i.t, err)
	var sent string
	eventually(i.t, "the job has written to its card", func() bool {
		sent += i.usb.sent(second)
		return strings.Contains(sent, "hello")
	})
	wantIn(i.t, readFile("/home/alice/denied"), "Operation not permitted")
	must(i.t, i.usb.Pull(second))
	wantEqual(i.t, "the cause", i.reaches(job, jobs.Failed).Cause, api.CauseDeviceRemoved)
	i.bystanderRunsOn()
}

func (i *installation) limits() {
	i.asRoot("echo 'max_output: 96MiB' >>/etc/hotbay/config.yaml")
	wantEqual(i.t, "the cause", i.reaches(i.queue("--mem 32", hog), jobs.Failed).Cause, api.CauseOutOfMemory)
	for _, script := range []string{
		"dd if=/dev/zero of=/dev/shm/big bs=1M count=300",
		"dd if=/dev/zero of=/tmp/big bs=1M count=300",
		`perl -e 'shmwrite(shmget(0, 300<<20, 0600), "", 0, 300<<20) or die $!'`,
	} {
		i.reaches(i.queue("--mem 400", script), jobs.Finished)
	}
	wantEqual(i.t, "the cause", i.reaches(i.queue("--mem 16", "yes"), jobs.Failed).Cause, api.CauseOutputLimit)
	i.bystanderRunsOn()
}

func (i *installation) restartAgent() {
	const restart = "systemctl reset-failed mesos-agent; systemctl restart mesos-agent"
	i.asRoot(restart)
	i.awaitAgent("Re-registered with master")
	i.bystanderRunsOn()

	i.asRoot("systemctl daemon-reload; " + restart)
	i.awaitAgent("Recovering isolators")
	i.asRoot(restart)
	i.awaitAgent("Re-registered with master")
	wantEqual(i.t, "the starts that failed", i.asRoot("systemctl show -P NRestarts mesos-agent"), "0\n")
	i.reaches(i.queue("--mem 32", "true"), jobs.Finished)
	i.bystanderRunsOn()
}

func (i *installation) killExecutor() {
	i.asRoot("systemctl stop mesos-agent; kill -KILL $(cat /home/alice/executor); systemctl start mesos-agent")
	i.reaches(i.bystander, jobs.Failed)
	i.ready(1, 1)
	i.reaches(i.queue("--device card --mem 32", "echo again >$HOTBAY_DEVICE_NODES"), jobs.Finished)
}
