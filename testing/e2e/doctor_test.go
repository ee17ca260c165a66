package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// doctor returns the findings with single spaces between their words.
func (h *host) doctor(wantStatus int, args ...string) string {
	h.t.Helper()
	return findingsOf(h.t, h.hotbay(append([]string{"doctor"}, args...)...), wantStatus)
}

func findingsOf(t *testing.T, cmd *exec.Cmd, wantStatus int) string {
	t.Helper()
	out, _ := output(t, cmd, wantStatus)
	return strings.Join(strings.Fields(out), " ")
}

func TestTheDoctorPassesAGoodHost(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		h.plug(1)
		wantIn(t, h.doctor(0), "ok config", "ok executor "+program("hotbay-executor"), "ok folders", "ok cgroups a trial task was confined, on cgroup "+string(h.mode),
			"ok events", "ok devices class card has 1 free", "skip agent give --agent")
		if exists(h.path("run")) || exists(h.path("state")) {
			t.Error("it made a folder")
		}
		for _, dir := range h.container.dirs {
			wantEqual(t, "a supervisor cgroup", exists(dir+"/*/supervisor"), false)
		}
	})
}

func TestTheDoctorSaysWhatToMend(t *testing.T) {
	t.Parallel()
	h := newHost(t, unconfined)
	h.writeConfig("clases: {}")
	wantIn(t, h.doctor(1), "FAIL config", "clases: unknown key", "Mend that")

	must(t, os.WriteFile(h.path("state"), nil, 0o644))
	broken := h.script("broken", "echo no firmware >&2; exit 1")
	h.plugins("exec: "+broken, "exec: "+h.script("fine", "cat"))
	notAnAgent := httptest.NewServer(http.NotFoundHandler())
	defer notAnAgent.Close()
	wantIn(t, h.doctor(1, "--agent", notAnAgent.URL), "FAIL folders", "Set state_dir", "warn cgroups isolation is off", "warn devices class card has no device",
		"FAIL plug-ins broken", "no firmware", "hotbay plugin check "+broken, "ok plug-ins fine answers", "FAIL agent", "See that the agent runs there")
}

func TestTheDoctorKnowsAUserNamespace(t *testing.T) {
	t.Parallel()
	cmd := newHost(t, confinedModes(t)[0]).hotbay("doctor")
	cmd.Args = slices.Insert(cmd.Args, len(cmd.Args)-2, "unshare", "--user", "--map-root-user", "--net")
	wantIn(t, findingsOf(t, cmd, 1), "FAIL cgroups", "inside a user namespace", "FAIL events", "host's network")
}

func TestTheDoctorWithoutRoot(t *testing.T) {
	t.Parallel()
	config := newLab(t).dir + "/config.yaml"
	must(t, os.WriteFile(config, fmt.Appendf(nil, "run_dir: %[1]s.run\nstate_dir: %[1]s.state\n%s", config, noGPUs), 0o644))
	cmd := newHost(t, unconfined).hotbay("doctor", "--config", config)
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	wantIn(t, findingsOf(t, cmd, 0), "Run the doctor as root", "skip events", "Run hotbay init")
}

func TestTheDoctorMapsSlurmsGRES(t *testing.T) {
	s := besideSlurm(t, "node: node1, partitions: [main]", slurmSetup{})
	findings := s.doctor(0)
	wantIn(t, findings, "ok Slurm node node1 is idle", "ok Slurm partition main is up")
	for i, card := range s.cards {
		wantIn(t, findings, fmt.Sprintf("ok Slurm GRES gpu %d (%sgpu%[1]d) is %[3]s", i, strings.TrimSuffix(s.shared, "shared"), card.ID))
	}

	s.run("scontrol", "update", "nodename=node1", "state=drain", "reason=new fan")
	s.writeConfig(fmt.Sprintf("slurm: {conf: %q, node: node1, timeout: 1m}", s.conf()))
	wantIn(t, s.doctor(0), "warn Slurm node node1 takes no task now", "new fan", "gpu0) is none of Hotbay's devices")
	s.configure("node: node9")
	wantIn(t, s.doctor(1), "FAIL Slurm", "node9", "config's slurm section")
	s.host.configure("")
	wantIn(t, s.doctor(0), "warn Slurm slurmd runs here", "slurm: {node: auto}")
}

func TestMesosTheDoctorReadsTheAgentsFlags(t *testing.T) {
	for isolation, c := range map[string]struct {
		status int
		want   string
	}{
		"cgroups/cpu,cgroups/mem": {0, "ok agent its flags suit Hotbay"},
		"cgroups/devices":         {1, "FAIL agent it denies every card"},
	} {
		t.Run(isolation, func(t *testing.T) {
			m, port := newRealMesos(t), freePort(t)
			m.set("port", port)
			m.set("isolation", isolation)
			m.start()
			wantIn(t, m.doctor(c.status, "--agent", "127.0.0.1:"+port), "ok agent Mesos 1.", c.want)
			wantIn(t, m.doctor(1, "--agent", m.master), "not of the master")
		})
	}
}
