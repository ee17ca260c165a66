package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
)

// stubborn ignores SIGTERM, but says that it came.
const stubborn = `trap 'echo told' TERM; echo "ready $HOTBAY_BORROWED $HOTBAY_MAX_WAIT"; while :; do sleep 0.02; done`

func guest(id, script string, devices ...api.Request) mesos.TaskInfo {
	return specTask(id, api.Spec{Command: []string{"sh", "-c", script}, Devices: devices, BestEffort: true})
}

func ofProject(project, id, script string, devices ...api.Request) mesos.TaskInfo {
	return specTask(id, api.Spec{Command: []string{"sh", "-c", script}, Devices: devices, Project: project})
}

func (s *scheduler) isPreempted(id, reservation string, mentions ...string) mesos.TaskStatus {
	s.t.Helper()
	status := s.ends(id, mesos.TaskKilled, api.CausePreempted, mentions...)
	wantEqual(s.t, "its reason", status.Reason, mesos.ReasonPreempted)
	wantEqual(s.t, "the reservation", status.Labels.Get(api.ReservationLabel), reservation)
	return status
}

func (s *scheduler) seesPhase(phases ...api.Phase) {
	s.t.Helper()
	s.until(fmt.Sprint("the reservations are ", phases), func(h *testbed.Heard) bool {
		return slices.EqualFunc(h.Capacity.Reservations, phases, func(r api.Reservation, phase api.Phase) bool { return r.Phase == phase })
	})
}

func (h *host) reserve(args string) {
	h.t.Helper()
	output(h.t, h.hotbay(append([]string{"reserve"}, strings.Fields(args)...)...), 0)
}

func TestAStrangersOrdinaryTaskIsRefused(t *testing.T) {
	h := inBest(t)
	mine, common := h.plug(1), h.plug(2)
	h.configure(fmt.Sprintf("reservations: [{id: mine, devices: [%s], projects: [optics], roles: [lab]}]", mine.ID))
	a := h.start()
	wantIn(t, a.sees(mine.ID, api.Reserved).Reason, "reservation mine", "project optics and role lab")
	a.run(task("common", forever, anyCard))
	a.sees(common.ID, api.Claimed)
	for _, stranger := range []mesos.TaskInfo{task("plain", "true", anyCard), ofProject("other", "named", "true", the(mine)), guest("guest", "true", anyCard)} {
		a.launch(stranger)
		a.ends(stranger.TaskID.Value, mesos.TaskDropped, api.CauseReserved, "reservation mine", "is not lent")
	}
	a.finish(ofProject("optics", "by-project", "true", anyCard))
	byRole := withResources(task("by-role", "true", anyCard), 1, 32)
	byRole.Resources[0].AllocationInfo.Role = "lab/east"
	a.finish(byRole)

	_, message := output(t, h.hotbay("reserve", "--class", "card", "--user", "ann"), 1)
	wantIn(t, message, "it overlaps reservation mine")
	h.configure("")
	a.seesPhase()
	h.reserve("--id whole --node --user ann")
	a.launch(task("no-device", "true"))
	a.ends("no-device", mesos.TaskDropped, api.CauseReserved, "the node is reserved", "reservation whole")
	list, _ := output(t, h.hotbay("reserve", "list"), 0)
	wantIn(t, list, "whole", "user:ann", "kept")
	h.reserve("cancel whole")
	a.finish(task("welcome", "true"))
	a.wentThrough("common", mesos.TaskRunning)
}

func TestAnOwnersLaunchPreemptsTheYoungestBorrower(t *testing.T) {
	h := inBest(t)
	first, second, common := h.plug(1), h.plug(2), h.plug(3)
	h.reserve(fmt.Sprintf("--id mine --device %s,%s --project optics --lend --max-wait 1s", first.ID, second.ID))
	owner, guests := h.start(), h.start()
	for _, id := range []string{"unreserved", "old", "young"} {
		guests.run(guest(id, stubborn, anyCard))
	}
	guests.prints("unreserved", "ready  \n")
	guests.prints("young", "ready mine 1\n")
	wantEqual(t, "the card of the first", guests.await("unreserved", mesos.TaskRunning).Labels.Get(api.DevicesLabel), common.ID)
	wantEqual(t, "its label", guests.await("old", mesos.TaskRunning).Labels.Get(api.BorrowedLabel), "mine")

	owner.run(ofProject("optics", "owner", forever, anyCard))
	owner.wentThrough("owner", mesos.TaskStarting, mesos.TaskRunning)
	status := guests.isPreempted("young", "mine", "reservation mine", "wanted back")
	wantEqual(t, "its exit status", status.Labels.Get(api.ExitLabel), "137")
	guests.prints("young", "told")
	guests.seesPhase(api.Lent)

	owner.launch(ofProject("optics", "greedy", "true", api.Request{Class: "card", Count: new(2)}))
	owner.ends("greedy", mesos.TaskDropped, api.CauseDeviceUnavailable)
	guests.wentThrough("old", mesos.TaskRunning)
	guests.wentThrough("unreserved", mesos.TaskRunning)
	guests.kill("old")
	guests.kill("unreserved")
}

func TestADemandNeedsNoLaunchAndHoldsWhatItFrees(t *testing.T) {
	h := inBest(t)
	h.reserve("--id mine --node --role lab --project optics --lend --max-wait 0")
	owner, guests := h.start(), h.start()
	for id, cpus := range map[string]float64{"small": 1, "large": 3, "tiny": 0.5} {
		guests.run(withResources(guest(id, stubborn), cpus, 32))
	}
	demand := func(id string, who api.Claimant, want api.ReclaimState) {
		t.Helper()
		data, err := json.Marshal(api.Message{Version: 1, Type: api.MessageReclaim, Demand: &api.Demand{ID: id, Owner: who, Task: "job", CPUs: 2}})
		must(t, err)
		owner.Message(data)
		owner.Message(data)
		owner.until(id+" is "+string(want), func(h *testbed.Heard) bool {
			return len(h.Capacity.Reclaims) == 1 && h.Capacity.Reclaims[0].ID == id && h.Capacity.Reclaims[0].State == want
		})
	}
	demand("not-its-role", api.Claimant{Role: "lab"}, api.Refused)
	demand("not-an-owner", api.Claimant{Project: "other"}, api.Refused)
	demand("mine", api.Claimant{Project: "optics"}, api.Ready)
	guests.isPreempted("large", "mine")
	guests.launch(guest("sly", "true"))
	guests.ends("sly", mesos.TaskDropped, api.CauseReserved, "not lent at the moment")
	owner.finish(ofProject("optics", "job", "true"))
	guests.finish(guest("later", "true"))
	guests.wentThrough("small", mesos.TaskRunning)

	out, _ := output(t, h.hotbay("reclaim", "--cpus", "0.75", "--hold", "1h"), 0)
	wantIn(t, out, "Task small", "It is yours")
	guests.isPreempted("small", "mine")
	guests.wentThrough("tiny", mesos.TaskRunning)
	_, message := output(t, h.hotbay("reclaim", "--cpus", "9"), 1)
	wantIn(t, message, "do not have 9 cpus")
	output(t, h.hotbay("reclaim", "mine"), 0)
	guests.isPreempted("tiny", "mine")
	guests.seesPhase(api.Kept)
}

func TestAReclaimEndsWithTheTaskThatWaitedForIt(t *testing.T) {
	h := inBest(t)
	card := h.plug(1)
	h.reserve("--id mine --class card --project optics --lend --max-wait 1h")
	owner, guests := h.start(), h.start()
	guests.run(guest("guest", stubborn, anyCard))
	guests.prints("guest", "ready")
	owner.launch(ofProject("optics", "owner", "true", anyCard))
	guests.seesPhase(api.Kept)
	owner.kill("owner")
	guests.seesPhase(api.Lent)

	for mention, args := range map[string][]string{"asks for nothing": {"--cpus", "0"}, "no class or device": {"--device", "crad"}} {
		_, message := output(t, h.hotbay(append([]string{"reclaim"}, args...)...), 1)
		wantIn(t, message, mention)
	}
	h.reserve("cancel mine")
	_, message := output(t, h.hotbay("reserve", "--node", "--role", "a//b"), 1)
	wantIn(t, message, "a role is a name")
	_, message = output(t, h.hotbay("reserve", "--node", "--user", "0", "--lend", "--max-wait", "0"), 0)
	wantIn(t, message, `no user named "0"`)
	output(t, h.hotbay("reclaim", "--device", card.ID), 0)
	guests.isPreempted("guest", "mine")
}

func TestAGroupIsPreemptedAsOne(t *testing.T) {
	h := inBest(t)
	h.plug(1)
	h.reserve("--id mine --class card --project optics --lend --max-wait 0")
	a := h.start()
	must(t, a.LaunchGroup(guest("guest", forever, anyCard), task("ordinary", forever)))
	a.ends("ordinary", mesos.TaskError, api.CauseInvalidSpec, "all must be best-effort or none")
	must(t, a.LaunchGroup(guest("main", forever, anyCard), guest("side", forever)))
	a.await("main", mesos.TaskRunning)
	a.await("side", mesos.TaskRunning)
	output(t, h.hotbay("reclaim"), 0)
	a.isPreempted("main", "mine")
	a.isPreempted("side", "mine")
}

func TestAnAdvanceWindowSurvivesARestart(t *testing.T) {
	h := inBest(t)
	h.plug(1)
	h.plug(2)
	h.reserve("--id later --class card --project optics --from 2999-01-01 --for 1h")
	a := h.start()
	a.seesPhase(api.Ahead)
	a.launch(task("endless", "true", anyCard))
	a.ends("endless", mesos.TaskDropped, api.CauseReserved, "opens at 299")
	a.finish(specTask("brief", api.Spec{Command: []string{"true"}, Devices: []api.Request{anyCard}, TimeLimit: api.Duration(time.Hour)}))
	a.Shutdown()
	a.exits()
	a = h.start()
	a.seesPhase(api.Ahead)
	a.run(guest("guest", stubborn, anyCard))
	a.prints("guest", "ready later")

	out, _ := output(t, h.hotbay("reserve", "--json", "--id=soon", "--class=card", "--project=optics", "--lend", "--max-wait=500ms", "--from=+4s", "--for=1h"), 0)
	var soon api.Reservation
	must(t, json.Unmarshal([]byte(out), &soon))
	status := a.isPreempted("guest", "soon", "opens at")
	a.prints("guest", "told")
	if gone := time.UnixMicro(int64(status.Timestamp * 1e6)); gone.After(soon.From) || gone.Before(soon.From.Add(-1500*time.Millisecond)) {
		t.Errorf("it was gone at %s, and the window opened at %s", gone, soon.From)
	}
	a.launch(guest("sly", "true", anyCard))
	a.ends("sly", mesos.TaskDropped, api.CauseReserved)
	a.finish(ofProject("optics", "owner", "true", anyCard))
}

func TestOnlyRootAndTheOwnersChangeReservations(t *testing.T) {
	confinedModes(t)
	h := inBest(t)
	open := newLab(t).dir
	config := open + "/config.yaml"
	as := func(uid uint32, status int, args ...string) string {
		t.Helper()
		cmd := h.hotbay()
		cmd.Path, cmd.Args = program("hotbay"), append([]string{"hotbay", "--config=" + config}, args...)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uid, Gid: uid}
		out, message := output(t, cmd, status)
		return out + message
	}
	owners := func(list string) {
		must(t, os.WriteFile(config, fmt.Appendf(nil, "run_dir: %[1]s/run\nstate_dir: %[1]s/state\nowners: %s\n%s", open, list, noGPUs), 0o644))
		as(0, 0, "reserve", "list")
	}
	owners("[daemon]")
	wantIn(t, as(nobody, 1, "reserve", "--node", "--user=nobody"), "only root and the owners")
	wantIn(t, as(daemon, 0, "reserve", "--id=mine", "--node", "--role=lab", "--lend"), "--resources=", `"role":"lab"`, "--acls=")
	wantIn(t, as(nobody, 0, "reserve", "list"), "mine")
	wantIn(t, as(nobody, 1, "reserve", "cancel", "mine"), "only root and the owners")
	wantIn(t, as(nobody, 1, "reclaim"), "only root and the owners")
	as(daemon, 0, "reclaim")
	owners(`["@nogroup"]`)
	as(daemon, 1, "reserve", "cancel", "mine")
	as(nobody, 0, "reserve", "cancel", "mine")
	owners("[]")
	as(nobody, 1, "reserve", "--node", "--user=nobody")
}

func TestARealSbatchEvictsABorrower(t *testing.T) {
	// No poll comes by itself, so it is the Prolog that does it.
	s := besideSlurm(t, "node: node1, lend: true, max_wait: 500ms, interval: 1h", slurmSetup{hooks: true})
	a := s.start()
	a.sees(s.cards[0].ID, api.Free)
	script := `echo $$ >` + s.shared + `/$MESOS_TASK_ID; ` + stubborn
	a.run(withResources(guest("wide", script), 5, 32))
	a.run(withResources(guest("carded", script, the(s.cards[0])), 0.5, 32))
	a.run(withResources(guest("lucky", script, the(s.cards[3])), 0.5, 32))
	a.prints("lucky", "ready slurm 0.5\n")
	wantEqual(t, "the placeholders", len(s.ours()), 0)
	a.launch(withResources(guest("too-wide", "true"), 3, 32))
	a.ends("too-wide", mesos.TaskDropped, api.CauseReserved, "no more to lend")

	for id, options := range []string{"--gres=gpu:1", "-c4"} {
		victim := []string{"carded", "wide"}[id]
		job := s.sbatch(options, fmt.Sprintf("if test -e /proc/$(cat %[1]s/%s); then echo shared; else echo alone; fi >%[1]s/saw%[3]d", s.shared, victim, id))
		a.isPreempted(victim, api.SlurmReservation, "Slurm needs")
		s.reaches(job, "COMPLETED")
		wantEqual(t, "what the job saw", readFile(fmt.Sprint(s.shared, "/saw", id)), "alone\n")
	}
	s.await("the node is in service", "idle", "sinfo", "-h", "-o", "%T")
	a.wentThrough("lucky", mesos.TaskRunning)

	must(t, s.daemons["slurmctld"].Process.Signal(syscall.SIGSTOP))
	output(t, s.hotbay("slurm", "prolog"), 0)
	a.isPreempted("lucky", api.SlurmReservation, "Slurm is starting a job")
}
