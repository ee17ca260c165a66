package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// relayScript has the test carry a switching out, in [host.relays].
const relayScript = `cd "$(dirname "$0")"; echo $1 $2 $HOTBAY_ATTR_SOC >asking; mv asking asked; while test -e asked; do sleep 0.02; done`

// relays waits until the relay is asked for that, and lets it return after the effect.
func (h *host) relays(want string, effect func()) {
	h.t.Helper()
	eventually(h.t, "the relay is asked for "+want, func() bool { return exists(h.path("asked")) })
	wantEqual(h.t, "what the relay is asked for", strings.TrimSpace(readFile(h.path("asked"))), want)
	effect()
	must(h.t, os.Remove(h.path("asked")))
}

func (b *bench) switchesBertOff() {
	b.node.relays("off "+b.bert.ID+" stm32", func() { b.node.pull(b.bert) })
}

func (b *bench) switchesBertOn() {
	b.node.relays("on "+b.bert.ID+" stm32", func() { b.bert = b.node.plug(1) })
}

// succeedsAfter runs a command while the test plays the relay.
func (b *bench) succeedsAfter(cmd *exec.Cmd, steps ...func()) {
	b.t.Helper()
	cmd.Stderr = b.t.Output()
	must(b.t, cmd.Start())
	for _, step := range steps {
		step()
	}
	must(b.t, cmd.Wait())
}

func switchedBench(l *lab) *bench {
	b := newBench(l, "power: [DIR/relay]")
	b.node.script("relay", relayScript)
	return b
}

func TestABoardIsSwitchedAlsoWhenItHasVanished(t *testing.T) { power(t, inPlainLab(t)) }

func TestMesosABoardIsSwitchedAlsoWhenItHasVanished(t *testing.T) { power(t, realLab(t)) }

func power(t *testing.T, l *lab) {
	b := switchedBench(l)
	// Its class has no replug_wait.
	job := b.reaches(b.submit("--device card,id=bert --retries 0", b.gated("job")+"; test -e $HOTBAY_DEVICE_NODES"), jobs.Running)
	b.succeedsAfter(b.hotbay("power", "cycle", "bert"), b.switchesBertOff, b.switchesBertOn)
	b.shows("bert", api.Claimed, "")
	b.succeedsAfter(b.node.hotbay("power", "off", "bert"), b.switchesBertOff)
	b.shows("bert", api.Missing, "switched off")
	b.succeedsAfter(b.hotbay("power", "on", b.bert.ID), b.switchesBertOn)
	b.desk("").shell(fmt.Sprintf(`hotbay exec %d -- sh -c 'until test -e $HOTBAY_DEVICE_NODES; do sleep 0.05; done'`, job.ID))
	b.open("job")
	b.reaches(job, jobs.Finished)

	b.node.pull(b.bert)
	b.shows("bert", api.Missing, "not plugged in")
	b.succeedsAfter(b.hotbay("power", "on", "bert"), b.switchesBertOn)
	b.ready(1, 2)

	b.node.script("relay", "echo the relay is stuck >&2; exit 1")
	wantIn(t, b.says(1, "power", "off", "ernie"), "the relay is stuck")
	b.ready(1, 2)
	wantIn(t, b.says(1, "power", "on", "oscar"), "no agent knows a device oscar")
	wantIn(t, b.says(1, "power", "up", "bert"), "not on, off or cycle")
}

func TestAJobSwitchesItsOwnBoardAndLeavesItOn(t *testing.T) {
	b := switchedBench(inPlainLab(t))
	job := b.submit("--device card,id=bert --retries 0", fmt.Sprintf("%[1]s power off ernie; %[1]s power off bert && exit 3", program("hotbay")))
	b.switchesBertOff()
	b.switchesBertOn()
	wantEqual(t, "its exit code", *b.reaches(job, jobs.Failed).ExitCode, 3)
	wantIn(t, b.says(0, "logs", fmt.Sprint(job.ID)), "this job does not hold ernie")
	b.ready(1, 2)
}

func TestWhatADeadExecutorsJobHasLeftOffIsSwitchedOn(t *testing.T) {
	b := switchedBench(inPlainLab(t))
	b.racy = true
	job := b.submit("--device card,id=bert --retries 0", program("hotbay")+" power off bert; "+b.gated("job"))
	b.switchesBertOff()
	eventually(t, "the job has gone on", func() bool { return exists(b.dir + "/journal") })
	must(t, b.node.executors()[0].Kill())
	b.switchesBertOn()
	b.reaches(job, jobs.Failed)
	b.ready(1, 2)
}

func TestOnlyItsHolderOrAnAdminSwitchesABoard(t *testing.T) {
	confinedModes(t)
	const holder, stranger = 1, 2
	b := switchedBench(inPlainLab(t))
	refused := func(uid uint32) {
		t.Helper()
		_, message := output(t, b.as(uid, "power", "off", "bert"), 1)
		wantIn(t, message, "only its holder or an admin")
	}
	refused(holder)
	lease := b.detach(b.as(holder, "lease", "--json", "--device", "card,id=bert"))
	refused(stranger)
	_, message := output(t, b.as(stranger, "lease", fmt.Sprint(lease.ID), "--extend", "1m"), 1)
	wantIn(t, message, "belongs to")
	b.succeedsAfter(b.as(holder, "power", "off", "bert"), b.switchesBertOff)
	output(t, b.as(holder, "kill", fmt.Sprint(lease.ID)), 0)
	b.switchesBertOn()
	b.ready(1, 2)
}

func TestAPrepareStepMayPowerCycleItsDevice(t *testing.T) {
	h := inBest(t)
	card, relay := h.plug(1), h.script("relay", relayScript)
	h.plugins("exec: " + h.script("p", fmt.Sprintf(`case $1 in
		prepare) %[1]s off; %[1]s on;;
		*) sed 's/"class":"card"/&,"prepare":true/';;
		esac`, relay)))
	a := h.start()
	a.sees(card.ID, api.Free)
	a.launch(task("job", obedient, the(card)))
	h.relays("off", func() {
		h.pull(card)
		a.sees(card.ID, absent)
	})
	h.relays("on", func() {})
	card = h.plug(1)
	a.await("job", mesos.TaskRunning)
	a.opens("job", "$HOTBAY_DEVICE_NODES")
	// The leniency ends with the step.
	h.pull(card)
	wantEqual(t, "the message", a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved).Message, "device "+card.ID+" was unplugged")
}

func TestTheHostsPathFollowsAReplug(t *testing.T) {
	scenario := func(h *host, task func(testbed.Card) mesos.TaskInfo) {
		t, card := h.t, h.plug(1)
		a := h.start()
		a.run(task(card))
		wantEqual(t, "its host's path", a.ask("job", "echo $HOTBAY_HOST_NODES"), card.Node)
		h.pull(card)
		other, back := h.plug(2), h.plugInto(3, 1)
		eventually(t, "the task opens "+back.Node, func() bool { return a.ask("job", "ls -ln "+back.Node+" | grep -c 65534") == "1" })
		a.opens("job", back.Node)
		for _, node := range []string{card.Node, other.Node} {
			if answer := a.ask("job", "dd count=0 if="+node); !strings.Contains(answer, "No such file") && !strings.Contains(answer, "ermi") {
				t.Errorf("for %s the task got %q", node, answer)
			}
		}
		wantEqual(t, "the owner of the host's node", stat(t, back.Node).Uid, 0)
	}
	inEach(t, confinedModes, func(_ *testing.T, h *host) {
		scenario(h, func(card testbed.Card) mesos.TaskInfo {
			return specTask("job", api.Spec{User: "nobody", Command: []string{"sh", "-c", obedient}, Devices: []api.Request{waiting(the(card), patience)}})
		})
	})
	t.Run("image", func(t *testing.T) {
		h := bestConfined(t)
		h.images("podman", "overlay", "")
		scenario(h, func(card testbed.Card) mesos.TaskInfo {
			return imageTask("job", obedient, waiting(the(card), patience))
		})
	})
}
