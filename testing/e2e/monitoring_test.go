package e2e

import (
	"debug/buildinfo"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// exporter is a program that serves metrics.
type exporter struct {
	t   *testing.T
	url string
}

var metricsURL = regexp.MustCompile(`msg="serving metrics" url=(\S+)\n`)

func exporterIn(t *testing.T, log string) exporter {
	t.Helper()
	eventually(t, "metrics are served", func() bool { return metricsURL.MatchString(readFile(log)) })
	found := metricsURL.FindAllStringSubmatch(readFile(log), -1)
	return exporter{t, found[len(found)-1][1]}
}

func (h *host) serveMetrics() exporter {
	t := h.t
	t.Helper()
	log, err := os.Create(h.path("metrics.log"))
	must(t, err)
	defer log.Close()
	cmd := h.hotbay("metrics", "--listen", "127.0.0.1:0")
	cmd.Stderr = log
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil {
			t.Errorf("hotbay metrics: %v\n%s", err, readFile(log.Name()))
		}
	})
	return exporterIn(t, log.Name())
}

func (e exporter) scrape() string {
	e.t.Helper()
	resp, err := http.Get(e.url)
	must(e.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if must(e.t, err); resp.StatusCode != http.StatusOK {
		e.t.Fatalf("%s: %s", resp.Status, body)
	}
	return string(body)
}

// shows takes whole lines, less "hotbay_". It also checks that the manual has every metric.
func (e exporter) shows(lines ...string) {
	e.t.Helper()
	for _, line := range lines {
		eventually(e.t, "the metrics have "+line, func() bool { return strings.Contains(e.scrape(), "\nhotbay_"+line+"\n") })
	}
	manual := readFile("../../docs/reference/monitoring.md")
	for _, name := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(e.scrape(), -1) {
		if !strings.Contains(manual, "`"+name[1]+"`") {
			e.t.Errorf("docs/reference/monitoring.md lacks %s", name[1])
		}
	}
}

// hasHistory waits until a device's events are those, separated by spaces, and returns the table.
func (h *host) hasHistory(id, want string) (table string) {
	h.t.Helper()
	eventually(h.t, "the history of "+id+" is "+want, func() bool {
		out, _ := exec.Command(program("hotbay"), "devices", "--config", h.path("config.yaml"), "--history", id).Output() // it fails while there is none
		var kinds []string
		for line := range strings.Lines(string(out)) {
			kinds = append(kinds, strings.Fields(line)[2])
		}
		table = string(out)
		return len(kinds) > 0 && strings.Join(kinds[1:], " ") == want
	})
	return table
}

func TestMetricsAndHistoryFollowTheDevices(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		first := h.plug(1)
		metrics := h.serveMetrics()
		h.hasHistory(first.ID, "arrived")
		metrics.shows(`devices{class="card",state="free"} 1`, `devices{class="card",state="unhealthy"} 0`, `problems{source="class card"} 0`)

		a := h.start()
		a.run(task("job", forever, the(first)))
		second := h.plug(2)
		metrics.shows(`devices{class="card",state="claimed"} 1`, `claims{class="card"} 1`, `device_events_total{class="card",kind="arrived"} 1`)
		output(t, h.hotbay("cordon", second.ID, "--reason", "it smokes"), 0)
		h.hasHistory(second.ID, "arrived changed")
		h.pull(second)
		metrics.shows(`device_events_total{class="card",kind="left"} 1`, `event_latency_seconds_count 2`)
		wantIn(t, h.hasHistory(second.ID, "arrived changed left"), "cordoned: ", "it smokes")

		out, _ := output(t, h.hotbay("devices", "--history", second.ID, "--json"), 0)
		wantIn(t, out, `"kind":"left","device":"`+second.ID)
		_, complaint := output(t, h.hotbay("devices", "--history", "card-9"), 1)
		wantIn(t, complaint, "has nothing on card-9")
	})
}

func TestAnExecutorKeepsTheHistoryByItself(t *testing.T) {
	h := inBest(t)
	first := h.plug(1)
	h.start()
	wantIn(t, h.hasHistory(first.ID, "arrived"), "then or earlier")
	h.pull(first)
	h.hasHistory(first.ID, "arrived left")
}

func TestTheHistorySaysWhoHadACardUnderAnyExecutor(t *testing.T) {
	h := inBest(t)
	card := h.plug(1)
	h.configure("reservations: [{id: mine, class: card, projects: [optics], lend: true}]")
	metrics, a := h.serveMetrics(), h.start()
	h.hasHistory(card.ID, "arrived")
	a.run(guest("guest", forever, anyCard))
	a.finish(ofProject("optics", "owner", "true", anyCard))
	b := h.start(func(o *fakeagent.Options) { o.WorkDir = h.path("second") })
	b.run(ofProject("optics", "last", forever, anyCard))
	h.pull(card)
	b.ends("last", mesos.TaskFailed, api.CauseDeviceRemoved)

	metrics.shows("tasks_started_total 3", "devices_granted_total 3", "launch_latency_seconds_count 3", "evictions_total 1",
		`tasks_ended_total{cause="device-removed",state="TASK_FAILED"} 1`, `device_events_total{class="card",kind="left"} 1`)
	table, _ := output(t, h.hotbay("devices", "--history", card.ID), 0)
	me, err := user.Current()
	must(t, err)
	wantIn(t, strings.Join(strings.Fields(table), " "), "started guest "+me.Username, "TASK_KILLED: preempted", "ended owner", " left ", "ended last")
}

func TestTheExecutorDoesNotLinkPrometheus(t *testing.T) {
	info, err := buildinfo.ReadFile(program("hotbay-executor"))
	if must(t, err); strings.Contains(info.String(), "prometheus") {
		t.Errorf("each task's shim would start it:\n%s", info)
	}
}

func TestTasksRunWhenTheHistoryCannotBeWritten(t *testing.T) {
	h := inBest(t)
	must(t, os.Mkdir(h.path("state"), 0o755))
	must(t, os.WriteFile(h.path("state/history"), nil, 0o644))
	card, a := h.plug(1), h.start()
	a.launch(task("job", "true", the(card)))
	a.ends("job", mesos.TaskFinished, api.CauseExited)
	h.serveMetrics().shows(`devices{class="card",state="free"} 1`)
}

func TestMetricsShowAFailingPlugin(t *testing.T) {
	h := inBest(t)
	h.plugins("interval: 50ms, exec: " + h.script("shaky", "test ! -e "+h.path("broken")+" && cat"))
	metrics := h.serveMetrics()
	metrics.shows(`problems{source="plug-in shaky"} 0`)
	must(t, os.WriteFile(h.path("broken"), nil, 0o644))
	metrics.shows(`problems{source="plug-in shaky"} 1`)

	_, complaint := output(t, h.hotbay("metrics", "--listen", ""), 1)
	wantIn(t, complaint, `--listen: "" is not HOST:PORT`)
}

func TestMetricsFollowSlurm(t *testing.T) {
	s := besideSlurm(t, "node: node1, partitions: [main], timeout: 5s", slurmSetup{})
	metrics := s.serveMetrics()
	s.sbatch("--gres=gpu:1 -c2", "sleep 600")
	metrics.shows("slurm_up 1", "slurm_held_cpus 2", "slurm_node_closed 0", `slurm_jobs{partition="main",state="running"} 1`, `devices{class="card",state="slurm"} 1`)
	must(t, s.daemons["slurmctld"].Process.Signal(syscall.SIGSTOP))
	metrics.shows("slurm_up 0", "slurm_node_closed 1", `problems{source="slurm"} 1`)
}

func TestTheSchedulersMetrics(t *testing.T) { schedulersMetrics(t, fakeLab(t, fakemaster.Options{})) }

func schedulersMetrics(t *testing.T, l *lab) {
	l.plainNode("node1").plug(1)
	s := l.schedule("s", "--metrics", "127.0.0.1:0")
	s.ready(1, 1)
	running := s.reaches(s.submit("--device card", "sleep 600"), jobs.Running)
	s.submit("--device dongle", "true")
	metrics := exporterIn(t, s.log)
	metrics.shows(`queue_jobs{state="running"} 1`, `queue_jobs{state="waiting"} 1`, "queue_unmet_jobs 1",
		`cluster_agents{state="available"} 1`, `cluster_devices{class="card",state="claimed"} 1`)
	s.kill(running)
	metrics.shows(`queue_jobs{state="running"} 0`)
}
