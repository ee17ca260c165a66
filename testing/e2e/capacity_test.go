package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

func TestReportsAreFullThenDifferencesThenFullOnRequest(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		first := h.plug(1)
		a := h.start()
		second := h.plug(2)
		a.sees(second.ID, api.Free)
		a.Message([]byte(api.ResyncMessage))
		a.until("there are three reports", func(h *testbed.Heard) bool { return len(h.Reports) == 3 })
		a.heard(func(h *testbed.Heard) {
			var got string
			for _, report := range h.Reports {
				got += fmt.Sprintln(report.Generation, report.Full, len(report.Devices), report.Devices[0].ID)
			}
			wantEqual(t, "the reports", got, fmt.Sprintf("1 true 1 %[1]s\n2 false 1 %[2]s\n3 true 2 %[1]s\n", first.ID, second.ID))
		})
	})
}

func TestTheCapacityTaskRotates(t *testing.T) {
	h := inBest(t)
	h.configure("report_budget: 100B")
	a := h.start()
	a.run(task("job", forever))
	card := h.plug(1)
	a.ends("capacity", mesos.TaskFinished, api.CauseRotated)
	a.sees(card.ID, api.Free)

	missed := h.plug(2)
	a.launchCapacity("next")
	a.sees(missed.ID, api.Free)
	a.heard(func(h *testbed.Heard) {
		wantEqual(t, "the epoch", h.Reports[2].Epoch, h.Reports[0].Epoch)
		wantEqual(t, "the third report is full", h.Reports[2].Full && h.Reports[2].Generation == 3, true)
	})
	a.wentThrough("job", mesos.TaskRunning)
}

func TestANewCapacityTaskSupersedesTheOld(t *testing.T) {
	h := inBest(t)
	a := h.start()
	a.launchCapacity("next")
	a.ends("capacity", mesos.TaskFinished, api.CauseSuperseded, "next")
	a.sees(h.plug(1).ID, api.Free)
}

func TestConfigEditsTakeEffectLive(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		held, free := h.plug(1), h.plug(2)
		a := h.start()
		a.run(task("job", obedient, the(held)))

		dongles := fmt.Sprintf("  dongle:\n    glob: %q\n", h.path("not/yet/*"))
		h.configure(dongles)
		must(t, os.MkdirAll(h.path("not/yet"), 0o755))
		must(t, os.Symlink("/dev/null", h.path("not/yet/d7")))
		a.sees("d7", api.Free)

		h.configure("  dongle:\n    golb: /dev/x")
		a.seesProblem("config", ": classes.dongle.golb: unknown key")
		wantEqual(t, "a dongle under the previous config", a.finish(task("user", "echo $HOTBAY_DEVICES", api.Request{Class: "dongle"})), "d7\n")

		// A dropped class takes no card from its task, and is still watched.
		h.writeConfig("classes:\n" + dongles)
		a.seesProblem("config", "")
		a.sees(free.ID, absent)
		a.sees(held.ID, api.Claimed)
		a.opens("job", "$HOTBAY_DEVICE_NODES")
		h.pull(held)
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved)
	})
}

func TestABrokenConfigAtStartIsToldToTheFramework(t *testing.T) {
	h := inBest(t)
	must(t, os.WriteFile(h.path("config.yaml"), []byte("version: 1\nidle_timeout: soon\n"), 0o644))
	a := h.startBare()
	a.launch(task("job", "true"))
	a.ends("job", mesos.TaskFailed, api.CauseHostFault, h.path("config.yaml")+":2: idle_timeout: ")
	wantEqual(t, "the exit status", a.exits().ExitStatus(), 1)
}

// An executor that has started without Slurm cannot see what Slurm's jobs hold.
func TestAnExecutorThatPredatesSlurmInTheConfigGrantsNothing(t *testing.T) {
	h := inBest(t)
	held, free := h.plug(1), h.plug(2)
	a := h.start()
	a.run(task("running", forever, the(held)))
	h.configure("slurm: {node: node1}")
	wantIn(t, a.sees(free.ID, api.Unknown).Reason, "slurm.node", "--executor-env")
	h.configure("slurm: [")
	a.seesProblem("config", "the previous config stays in force")
	a.launch(task("late", "true", anyCard))
	a.ends("late", mesos.TaskDropped, api.CauseDeviceUnavailable)
	h.configure("")
	a.sees(free.ID, api.Free)
	a.wentThrough("running", mesos.TaskRunning)
}
