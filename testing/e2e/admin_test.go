package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
)

// told returns all that a command prints.
func told(t *testing.T, cmd *exec.Cmd, status int) string {
	t.Helper()
	stdout, stderr := output(t, cmd, status)
	return stdout + stderr
}

func TestAHostIsAdministeredThroughTheScheduler(t *testing.T) { administered(t, inPlainLab(t)) }

func TestMesosAHostIsAdministeredThroughTheScheduler(t *testing.T) { administered(t, realLab(t)) }

func administered(t *testing.T, l *lab) {
	b := newBench(l, "")
	job := b.reaches(b.submit("--device card,id=bert", b.gated("job")), jobs.Running)
	wantIn(t, b.says(0, "cordon", "bert", "--reason", "loose cable"), "bert is cordoned on ", "Task job-1.1 still holds it")
	wantIn(t, b.says(0, "devices"), "loose cable")
	wantIn(t, b.saysOnHost("devices"), "loose cable")
	b.open("job")
	b.reaches(job, jobs.Finished)
	wantIn(t, b.says(0, "uncordon", "bert"), "back in service")
	b.ready(1, 2)
	wantIn(t, b.says(1, "uncordon", "bert"), "is not cordoned")
	wantIn(t, b.says(1, "cordon", "oscar"), "no device has the id")
	wantIn(t, b.says(1, "cordon", "bert", "--reason", strings.Repeat("x", 1001)), "the limit is 1000")
	wantIn(t, b.says(1, "cordon", "bert", "--agent", "elsewhere"), `there is no agent "elsewhere"`)
	eventually(t, "the history has the job and the cordon, as on the host", func() bool {
		past := b.says(0, "devices", "--history", "bert")
		return strings.Contains(past, "TASK_FINISHED") && strings.Contains(past, "in service") && past == b.saysOnHost("devices", "--history", "bert")
	})

	wantIn(t, b.says(0, "reserve", "--id", "course", "--device", "ernie", "--project", "teaching", "--lend", "--max-wait", "100ms"), "Made reservation course (ernie, for project teaching) on ")
	wantIn(t, b.says(1, "reserve", "--class", "card", "--project", "other"), "course")
	wantIn(t, b.says(1, "reserve", "--class", "card"), "it needs an owner")
	guest := b.borrow("guest", "--device card,id=ernie")
	eventually(t, "the list has the borrower", func() bool {
		return strings.Contains(squeezed(b.says(0, "reserve", "list")), "course ernie project:teaching lent 100ms - - job-2.1")
	})
	wantIn(t, b.says(0, "reserve", "list", "--json"), `"reservations":[{"agent":"`, `"borrowers":[{"agent":"`)
	wantIn(t, b.says(0, "reclaim", "course"), "Task job-2.1 of", "It is yours on ")
	wantEqual(t, "the host still shows the borrower", strings.Contains(b.saysOnHost("reserve", "list"), "job-2.1"), false)
	b.waits(guest, "not lent at the moment")
	wantIn(t, b.says(0, "reserve", "cancel", "course"), "is cancelled")
	wantEqual(t, "the list has it", strings.Contains(b.says(0, "reserve", "list"), "course"), false)
	b.reaches(guest, jobs.Running)
	b.open("guest")
}

func TestTheHostDecidesWhoItsOwnersAre(t *testing.T) {
	confinedModes(t)
	const admin = 2 // bin
	l := inPlainLab(t)
	mine, theirs := l.plainNode("mine"), l.plainNode("theirs")
	mine.configure("owners: [daemon]")
	theirs.configure("devices: {}")
	card, other := mine.plug(1), theirs.plug(2)
	s := l.schedule("lab", l.policy("version: 1\nadmins: [bin]")...)
	s.ready(2, 2)

	wantIn(t, told(t, s.as(daemon, "cordon", card.ID), 0), "is cordoned on mine")
	wantIn(t, told(t, s.as(daemon, "reserve", "--node", "--user", "daemon"), 1), "choose a node with --agent")
	told(t, s.as(daemon, "reserve", "--agent", "mine", "--id", "own", "--node", "--user", "daemon", "--lend"), 0)
	for _, args := range []string{"uncordon " + card.ID, "cordon " + card.ID, "reserve cancel own", "reclaim", "devices --history " + card.ID, "reserve --agent mine --class card --user nobody"} {
		wantIn(t, told(t, s.as(nobody, strings.Fields(args)...), 1), "on mine: only an admin and the owners", "nobody is not one")
	}
	wantIn(t, told(t, s.as(nobody, "reserve", "list"), 0), "own")
	wantIn(t, told(t, s.as(daemon, "cordon", other.ID), 1), "on theirs: only an admin and the owners")
	wantIn(t, told(t, s.as(admin, "cordon", other.ID), 0), "is cordoned on theirs")

	mine.configure(`owners: ["@nogroup"]`)
	eventually(t, "the edit has made nobody an owner", func() bool { return s.as(nobody, "reclaim").Run() == nil })
	wantIn(t, told(t, s.as(daemon, "reserve", "cancel", "own"), 1), "daemon is not one")
}

func TestAHostRefusesWhatItCouldNotReadBack(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	host := b.Host("only")
	made, err := host.Reserve(t.Context(), hostapi.Reserve{Reservation: api.Reservation{Class: "card", Users: []string{"no-such-user"}, Lend: true, Room: true}})
	must(t, err)
	wantIn(t, strings.Join(made.Warnings, "\n"), `no user named "no-such-user"`)
	wantEqual(t, "it has kept a field of reports", made.Reservation.Room, false)
	for want, request := range map[int]hostapi.Reclaim{
		http.StatusBadRequest: {Hold: 1, Mem: -1},
		http.StatusConflict:   {Hold: 1, Devices: []api.Request{{Class: "card", Count: new(-1)}}},
	} {
		_, err := host.Reclaim(t.Context(), request)
		wantEqual(t, fmt.Sprint("the status of ", err), jobs.StatusOf(err), want)
	}
	_, err = host.Cordon(t.Context(), "../bert", hostapi.Cordon{Force: true})
	wantEqual(t, "the status", jobs.StatusOf(err), http.StatusBadRequest)
	wantEqual(t, "the host's problems", len(b.ready(1, 0).Agents[0].Problems), 0)
}

func TestAHostGoesOnWithoutItsScheduler(t *testing.T) {
	l := newLab(t)
	h := inBest(t)
	card := h.plug(1)
	cut := func(status int, args ...string) string {
		t.Helper()
		cmd := h.hotbay(args...)
		cmd.Env = append(cmd.Env, "HOTBAY_SOCKET="+l.dir+"/stopped.sock")
		return told(t, cmd, status)
	}
	wantIn(t, cut(0, "cordon", card.ID), "cannot reach the scheduler", "going on with this host alone", "is cordoned.")
	wantIn(t, cut(1, "uncordon", card.ID, "--agent", "far"), "cannot reach the scheduler")
	wantIn(t, cut(0, "uncordon", card.ID), "back in service.")
}

func TestAHostActsOnAnotherOnlyWhenAFlagSaysSo(t *testing.T) {
	l := inPlainLab(t)
	far, h := l.plainNode("far"), newHost(t, allModes(t)[0])
	for _, each := range []*host{far.host, h} {
		each.configure(fmt.Sprintf("devices: {%s: {name: bert}}", each.plug(1).ID))
	}
	s := l.schedule("lab")
	s.ready(1, 1)
	onHost := func(status int, args string) string {
		t.Helper()
		cmd := h.hotbay(strings.Fields(args)...)
		cmd.Env = append(cmd.Env, "HOTBAY_SOCKET="+s.socket)
		return told(t, cmd, status)
	}
	wantIn(t, onHost(0, "cordon bert"), "it takes --agent or --socket", "is cordoned.")
	wantIn(t, onHost(0, "reserve --id own --node --role lab --lend"), "going on with this host alone")
	wantIn(t, onHost(0, "reclaim"), "It is yours, and")
	wantIn(t, onHost(0, "reserve cancel own"), "is cancelled.")
	wantIn(t, onHost(0, "reserve --class card --role lab --lend --principal ops"), "Under Mesos, ", "--acls=", `"ops"`)
	if agent := s.ready(1, 1).Agents[0]; agent.Devices[0].State != api.Free || len(agent.Reservations) > 0 {
		t.Fatalf("the other host has been changed: %+v", agent)
	}
	wantIn(t, onHost(1, "cordon --agent= bert"), `there is no agent ""`)
	wantIn(t, onHost(0, "cordon --agent far bert"), "is cordoned on far")
	wantIn(t, onHost(0, "uncordon bert"), "back in service.")
	wantIn(t, onHost(1, "uncordon bert"), "is not cordoned")

	// A login node has the package's config, and nothing of its own.
	bare := l.dir + "/bare.yaml"
	must(t, os.WriteFile(bare, fmt.Appendf(nil, "run_dir: %[1]s/bare/run\nstate_dir: %[1]s/bare/state\n%s", l.dir, noGPUs), 0o644))
	cmd := s.hotbay("uncordon", "bert")
	cmd.Env = append(cmd.Env, "HOTBAY_CONFIG="+bare)
	wantIn(t, told(t, cmd, 0), "back in service on far")
}

func TestAHostGoesOnWhenItsLoginIsRefused(t *testing.T) {
	refusing := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":"the token is revoked"}`, http.StatusUnauthorized)
	}))
	defer refusing.Close()
	h := inBest(t)
	must(t, os.WriteFile(h.path("ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: refusing.Certificate().Raw}), 0o644))
	cmd := h.hotbay("cordon", h.plug(1).ID)
	cmd.Env = append(cmd.Env, "HOTBAY_SOCKET="+refusing.URL, "HOTBAY_TOKEN=old", "HOTBAY_TLS_CA="+h.path("ca.pem"))
	wantIn(t, told(t, cmd, 0), "the token is revoked", "going on with this host alone", "is cordoned.")
}

func TestManyRequestsOfOneUserWaitTheirTurn(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	var asking sync.WaitGroup
	for range 48 {
		asking.Go(func() {
			if _, err := b.Host("only").History(t.Context(), "bert"); err != nil {
				t.Error(err)
			}
		})
	}
	asking.Wait()
}

func TestReclaimInsideAJobDoesNotOverlookTheBorrower(t *testing.T) {
	confinedModes(t)
	l := inPlainLab(t)
	n := l.plainNode("only")
	n.configure("reservations: [{id: lent, class: card, projects: [optics], lend: true, max_wait: 100ms}]")
	n.plug(1)
	s := l.schedule("lab")
	s.ready(1, 0)
	guest := s.borrow("guest", "--device card")
	inJob := func(status int, script string) string {
		t.Helper()
		return told(t, s.hotbay(runArgs("--mem 512 --env HOTBAY_CONFIG="+n.path("config.yaml"), fmt.Sprintf(script, program("hotbay")))...), status)
	}
	wantIn(t, inJob(1, "%s reclaim --config $HOTBAY_CONFIG"), "inside a job", "--socket")
	wantIn(t, inJob(1, "HOTBAY_SOCKET="+l.dir+"/stopped.sock %s reclaim"), "inside a job")
	wantEqual(t, "the borrower's attempts", len(s.reaches(guest, jobs.Running).Attempts), 1)

	// No flag and no variable names the scheduler, which is found as the user's own.
	must(t, os.Mkdir(filepath.Join(l.dir, "hotbay"), 0o755))
	must(t, os.Symlink(s.socket, filepath.Join(l.dir, "hotbay", "scheduler.sock")))
	wantIn(t, inJob(0, "XDG_STATE_HOME="+l.dir+" XDG_CONFIG_HOME="+l.dir+" %s reclaim"), "Task job-1.1 of root must go", "It is yours on only")
	s.waits(guest, "not lent at the moment")
}

func TestTopShowsWhatJobsUse(t *testing.T) { top(t, inPlainLab(t)) }

func TestMesosTopShowsWhatJobsUse(t *testing.T) { top(t, realLab(t)) }

func top(t *testing.T, l *lab) {
	n := l.plainNode("only")
	card, spare := n.plug(1), n.plug(2)
	n.plugins("exec: " + n.script("figures", fmt.Sprintf(
		`sed 's/^{/{"figures":{"%s":{"utilization":0.87,"memory_used_bytes":3221225472,"temperature_celsius":64},"%s":{"fan":7}},/'`, card.ID, spare.ID)))
	s := l.schedule("lab")
	agent := s.ready(1, 2).Agents[0]
	wantEqual(t, "an idle cluster", squeezed(told(t, s.hotbay("top"), 0)), "JOB NAME USER AGENT CPUS MEMORY PEAK CPU TIME DEVICES")

	// dd keeps its buffer for as long as nobody reads the pipe.
	busy := s.submit("--name busy --cpus 0.2 --mem 128 --device card,id="+card.ID, "dd if=/dev/zero bs=40M count=1 | while :; do :; done")
	idle := s.submit("--cpus 0.5 --mem 64", "exec sleep 3600")
	s.reaches(busy, jobs.Running)
	s.reaches(idle, jobs.Running)
	var top jobs.Top
	eventually(t, "one job is seen busy and the other idle", func() bool {
		top = jobs.Top{}
		must(t, json.Unmarshal([]byte(told(t, s.hotbay("top", "--json"), 0)), &top))
		return len(top.Jobs) == 2 && top.Jobs[0].CPUs > 0 && top.Jobs[0].Mem >= 39 && top.Jobs[1].CPUs == 0
	})
	if j := top.Jobs[0]; j.ID != busy.ID || j.GivenCPUs != 0.2 || j.PeakMem < j.Mem || j.CPUTime == 0 || top.Jobs[1].Mem > 20 {
		t.Errorf("top has %+v", top)
	}
	table := told(t, s.hotbay("top", fmt.Sprint(busy.ID)), 0)
	wantIn(t, table, "busy", "/0.2", "MiB/128MiB", card.ID+" 87% 3GiB 64°C")
	wantEqual(t, "its lines", strings.Count(table, "\n"), 2)
	wantEqual(t, "another user's lines", strings.Count(told(t, s.hotbay("top", "--user", "nobody-else"), 0), "\n"), 1)
	wantIn(t, told(t, s.hotbay("top", "99"), 1), "there is no job 99")
	all, err := s.Figures(t.Context(), agent.ID)
	must(t, err)
	wantEqual(t, "a free device's figure", all.Figures[spare.ID]["fan"], 7)

	s.kill(busy)
	wantIn(t, told(t, s.hotbay("top", fmt.Sprint(busy.ID)), 0), "is not running")
	s.kill(idle)
}

func TestWithoutStreamsTopAndCordonSayWhyNot(t *testing.T) {
	b := newBench(inPlainLab(t), "", "--streams", "off")
	job := b.reaches(b.submit("", b.gated("job")), jobs.Running)
	wantIn(t, b.says(0, "top"), "the jobs on only are missing", "--streams=off")
	wantIn(t, b.says(1, "cordon", "bert"), "--streams=off")
	b.kill(job)
}

func TestAnExecutorOfTheReleaseIsPassedOver(t *testing.T) {
	l := inPlainLab(t)
	release := needRelease(t)
	card := l.plainNode("only").plug(1)
	s := l.schedule("lab", "--executor", release.executor())
	s.ready(1, 1)
	old := s.reaches(s.submit("", l.gated("old")), jobs.Running)
	wantIn(t, told(t, s.hotbay("cordon", card.ID), 1), "the executor on only is too old")
	wantIn(t, told(t, s.hotbay("top"), 0), "the jobs on only are missing", "too old")

	// After an upgrade both executors connect, in any order.
	s.crash()
	s.start("--executor", today().executor())
	current := s.reaches(s.submit("", l.gated("current")), jobs.Running)
	wantIn(t, told(t, s.hotbay("cordon", card.ID), 0), "is cordoned on only")
	top, err := s.Top(t.Context(), jobs.TopFilter{})
	must(t, err)
	if len(top.Jobs) != 1 || top.Jobs[0].ID != current.ID {
		t.Errorf("top has %+v, want only job %d", top, current.ID)
	}
	s.kill(old)
	s.kill(current)
}
