package e2e

import (
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

func TestAGroupGetsAllItsDevicesOrNone(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		first := h.plug(1)
		a := h.start()
		must(t, a.LaunchGroup(task("a1", forever, anyCard), task("a2", forever, anyCard)))
		for _, id := range []string{"a1", "a2"} {
			a.ends(id, mesos.TaskDropped, api.CauseDeviceUnavailable)
			a.wentThrough(id, mesos.TaskDropped)
		}

		// The count comes first, and must leave the named card to the other task.
		second := h.plug(2)
		must(t, a.LaunchGroup(task("b1", forever, anyCard), task("b2", forever, the(first))))
		wantEqual(t, "b1's card", a.await("b1", mesos.TaskRunning).Labels.Get(api.DevicesLabel), second.ID)
		wantEqual(t, "b2's card", a.await("b2", mesos.TaskRunning).Labels.Get(api.DevicesLabel), first.ID)
	})
}

func TestAGroupEndsWhenOneOfItsTasksFails(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		setup := mesos.TaskInfo{TaskID: mesos.ID{Value: "setup"}, Command: &mesos.CommandInfo{
			Value: "echo $WORD", Environment: mesos.Variables{Variables: []mesos.Variable{{Name: "WORD", Value: "hello"}}},
		}}
		must(t, a.LaunchGroup(setup, task("main", forever, the(card)), task("sidecar", obedient)))
		a.ends("setup", mesos.TaskFinished, api.CauseExited)
		wantEqual(t, "its output", a.stdout("setup"), "hello\n")
		a.await("main", mesos.TaskRunning)
		wantEqual(t, "the sidecar after one task has finished", a.ask("sidecar", "echo alive"), "alive")

		h.pull(card)
		a.ends("main", mesos.TaskFailed, api.CauseDeviceRemoved)
		a.ends("sidecar", mesos.TaskKilled, api.CauseGroupFailed, "task main", "unplugged")
	})
}

func TestOneBadTaskKeepsItsWholeGroupFromStarting(t *testing.T) {
	a := inBest(t).start()
	must(t, a.LaunchGroup(task("good", forever), mesos.TaskInfo{TaskID: mesos.ID{Value: "bad"}, Data: []byte("{}")}))
	a.ends("bad", mesos.TaskError, api.CauseInvalidSpec, "version: missing")
	a.ends("good", mesos.TaskError, api.CauseInvalidSpec, "task bad of its group")
	a.wentThrough("good", mesos.TaskError)
}
