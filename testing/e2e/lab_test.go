package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// lab is a master, fake or real, to which a test adds agents and schedulers.
type lab struct {
	t *testing.T
	// dir is open to every user.
	dir    string
	master string
	// fake is nil for a real Mesos.
	fake      *fakemaster.Master
	nodes     []*node
	services  []*service
	providers []*provider
	// agentFlags are for real agents, by name.
	agentFlags map[string]string
	// embedded is true if there is no master, and the lab's one node runs "hotbay up".
	embedded bool
	// racy is true if launches may meet an executor's exit, and be refused.
	racy bool
	// release is the folder of the hotbay that schedulers and providers start from, if that is not today's.
	release string
}

// node is an agent and its host.
type node struct {
	*host
	// id is known for a fake one, and agent is set for a real one.
	id    mesos.ID
	agent *realMesos
	// cpus and engine, which is its folder, are for "hotbay up".
	cpus   float64
	engine string
}

func newLab(t *testing.T) *lab {
	t.Helper()
	dir, err := os.MkdirTemp("", "hotbay-lab-")
	must(t, err)
	must(t, os.Chmod(dir, 0o777|os.ModeSticky))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return &lab{t: t, dir: dir}
}

// inFakes runs a test on the fake master, and again on its strict Mesos 1.3.
func inFakes(t *testing.T, test func(*testing.T, *lab)) {
	t.Helper()
	t.Parallel()
	for name, old := range map[string]bool{"latest": false, "1.3": true} {
		t.Run(name, func(t *testing.T) { test(t, fakeLab(t, fakemaster.Options{Mesos13: old})) })
	}
}

func fakeLab(t *testing.T, opts fakemaster.Options) *lab {
	t.Helper()
	t.Parallel()
	return serialLab(t, opts)
}

// serialLab is a fake lab that has the machine to itself, as far as this suite goes.
func serialLab(t *testing.T, opts fakemaster.Options) *lab {
	t.Helper()
	l := newLab(t)
	var err error
	l.fake, err = fakemaster.Start(opts)
	must(t, err)
	l.master = l.fake.Address()
	t.Cleanup(l.close)
	return l
}

func realLab(t *testing.T, masterFlags ...string) *lab {
	t.Helper()
	m, l := newRealMesos(t), newLab(t)
	m.startMaster(masterFlags...)
	l.master = m.master
	return l
}

// close ends the executors, and comes before the hosts look for leftovers.
func (l *lab) close() {
	nodes := l.nodes
	for _, s := range l.services {
		s.crash()
	}
	for _, p := range l.providers {
		_ = p.process.Process.Signal(syscall.SIGCONT) // it may have exited
		_ = p.process.Process.Signal(syscall.SIGTERM)
		_ = p.process.Wait()
	}
	if l.nodes = nil; l.fake != nil {
		if refusals := l.fake.Refusals(); len(refusals) > 0 && !l.racy {
			l.t.Errorf("the master has refused: %q", refusals)
		}
		must(l.t, l.fake.Close())
		l.fake = nil
	}
	for _, n := range nodes {
		eventually(l.t, "the executors have left", func() bool {
			executors := n.executors() // one may have been starting
			for _, executor := range executors {
				_ = executor.Signal(syscall.SIGTERM) // it may have exited
			}
			return l.t.Failed() || len(n.leftovers()) == 0 && (!l.embedded || len(executors) == 0)
		})
		for _, path := range n.executorLogs() {
			if log := readFile(path); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") || strings.Contains(log, "dropped an update") {
				l.t.Errorf("the executor is at fault:\n%s", log)
			} else if l.t.Failed() {
				l.t.Logf("%s:\n%s", path, log[max(0, len(log)-2000):])
			}
		}
	}
}

// addNode adds an agent that has the attribute rack=name. Its resources are cpus
// by role, with 2 GiB for each.
func (l *lab) addNode(name string, cpus map[string]float64) *node {
	t := l.t
	t.Helper()
	var resources []mesos.Resource
	text := "disk:100;ports:[31000-31009]"
	for role, n := range cpus {
		for name, amount := range map[string]float64{"cpus": n, "mem": 2048 * n} {
			r := mesos.ScalarResource(name, amount)
			if text += fmt.Sprintf(";%s(%s):%g", name, role, amount); role != "*" {
				r.Reservations = []mesos.Reservation{{Type: mesos.ReservationStatic, Role: role}}
			}
			resources = append(resources, r)
		}
	}
	n := new(node)
	switch {
	case l.embedded:
		n.host, n.cpus = newHost(t, allModes(t)[0]), cpus["*"]
	case l.fake != nil:
		n.host = newHost(t, allModes(t)[0])
		var err error
		n.id, err = l.fake.AddAgent(fakemaster.Agent{
			Hostname: name, WorkDir: n.path("agent"), Attributes: map[string]string{"rack": name}, Wrapper: n.container.command(),
			Env:       []string{"HOTBAY_CONFIG=" + n.path("config.yaml")},
			Resources: append(resources, mesos.Resource{Name: "ports", Type: mesos.TypeRanges, Ranges: &mesos.Ranges{Range: []mesos.Range{{Begin: 31000, End: 31009}}}}),
		})
		must(t, err)
	default:
		n.agent = newRealMesos(t)
		n.host = n.agent.host
		n.agent.set("master", l.master)
		n.agent.set("resources", text)
		n.agent.set("attributes", "rack:"+name)
		n.agent.set("executor_environment_variables", fmt.Sprintf(`{"HOTBAY_CONFIG":%q,"PATH":"/usr/bin:/bin"}`, n.path("config.yaml")))
		for name, value := range l.agentFlags {
			n.agent.set(name, value)
		}
		n.agent.startAgent()
	}
	l.nodes = append(l.nodes, n)
	t.Cleanup(l.close)
	return n
}

func (l *lab) plainNode(name string) *node { return l.addNode(name, map[string]float64{"*": 4}) }

func (n *node) executorLogs() []string {
	fake, _ := filepath.Glob(n.path("agent/frameworks/*/executors/*/runs/*/stderr"))
	actual, _ := filepath.Glob(n.path("agent/slaves/*-S*/frameworks/*/executors/*/runs/latest/stderr"))
	embedded, _ := filepath.Glob(filepath.Join(cmp.Or(n.engine, n.dir), "frameworks/*/executors/*/runs/*/stderr"))
	return slices.Concat(fake, actual, embedded)
}

// executors are the processes that have this host's config in their environment.
func (n *node) executors() (found []*os.Process) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range processes {
		var pid int
		if path, _ := os.Readlink(dir + "/exe"); strings.HasPrefix(path, binDir) && filepath.Base(path) == "hotbay-executor" &&
			strings.Contains(readFile(dir+"/environ"), "HOTBAY_CONFIG="+n.path("config.yaml")+"\x00") {
			_, _ = fmt.Sscanf(dir, "/proc/%d", &pid)
			process, _ := os.FindProcess(pid)
			found = append(found, process)
		}
	}
	return found
}

// service is a "hotbay scheduler".
type service struct {
	*lab
	*jobs.Client
	socket, log    string
	wrapper, flags []string
	process        *exec.Cmd
}

func (l *lab) schedule(name string, flags ...string) *service {
	t := l.t
	t.Helper()
	s := &service{lab: l, socket: filepath.Join(l.dir, name+".sock"), log: filepath.Join(l.dir, name+".log")}
	s.Client = jobs.NewClient(s.socket, "")
	verb := []string{"scheduler", "--master", l.master}
	if l.embedded {
		n := l.nodes[0]
		n.engine = filepath.Join(l.dir, name, "engine")
		verb = []string{"up", "--config", n.path("config.yaml"), "--cpus", fmt.Sprint(n.cpus), "--mem", fmt.Sprint(2048 * n.cpus)}
		s.wrapper = n.container.asRoot(t)
		t.Cleanup(l.close) // before those cgroups go
	}
	s.flags = slices.Concat(verb, []string{
		"--state-dir", filepath.Join(l.dir, name), "--socket", s.socket, "--allow-root", "--executor-mem", "256", "--executor-env", "GORACE=atexit_sleep_ms=0",
	}, flags)
	t.Cleanup(func() {
		s.crash()
		s.Close()
		if log := readFile(s.log); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Errorf("the scheduler is at fault:\n%s", log)
		} else if t.Failed() {
			t.Logf("the log of scheduler %s:\n%s", name, log[max(0, len(log)-4000):])
		}
	})
	l.services = append(l.services, s)
	s.start()
	return s
}

func (s *service) start(flags ...string) {
	s.t.Helper()
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(s.t, err)
	defer log.Close()
	argv := slices.Concat(s.wrapper, []string{s.daemon()}, s.flags, flags)
	s.process = exec.Command(argv[0], argv[1:]...)
	s.process.Stdout, s.process.Stderr = log, log
	must(s.t, s.process.Start())
	eventually(s.t, "the scheduler answers", func() bool {
		_, err := s.Cluster(context.Background())
		return err == nil
	})
}

func (l *lab) daemon() string { return filepath.Join(cmp.Or(l.release, binDir), "hotbay") }

func (s *service) crash() {
	_ = s.process.Process.Kill() // it may have exited
	_ = s.process.Wait()
}

// hotbay prepares a command that talks to this scheduler.
func (s *service) hotbay(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program("hotbay"), args...)
	cmd.Env, cmd.Dir = append(os.Environ(), "HOTBAY_SOCKET="+s.socket, "GORACE=atexit_sleep_ms=0"), "/"
	// These verbs would act on the machine that runs the tests, if that had a config.
	if len(args) > 0 && slices.Contains([]string{"cordon", "uncordon", "reserve", "reclaim", "devices"}, args[0]) {
		cmd.Env = append(cmd.Env, "HOTBAY_CONFIG="+s.socket+".no-config")
	}
	return cmd
}

// submit queues a script, with flags of "hotbay run" separated by spaces.
func (s *service) submit(flags, script string) jobs.Job {
	s.t.Helper()
	return s.detach(s.hotbay(runArgs("--detach --json "+flags, script)...))
}

func runArgs(flags, script string) []string {
	return slices.Concat([]string{"run"}, strings.Fields(flags), []string{"--", "sh", "-c", script})
}

func (s *service) detach(cmd *exec.Cmd) (job jobs.Job) {
	s.t.Helper()
	out, _ := output(s.t, cmd, 0)
	must(s.t, json.Unmarshal([]byte(out), &job))
	return job
}

// until fails if the job ends and is not ready.
func (s *service) until(job jobs.Job, what string, ready func(jobs.Job) bool) jobs.Job {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("job %d %s", job.ID, what), func() bool {
		var err error
		if job, err = s.Job(context.Background(), job.ID); err != nil || !ready(job) && job.State.Ended() {
			s.t.Fatalf("waiting until job %d %s: %v, %+v", job.ID, what, err, job)
		}
		return ready(job)
	})
	return job
}

func (s *service) reaches(job jobs.Job, state jobs.State) jobs.Job {
	s.t.Helper()
	return s.until(job, "is "+string(state), func(j jobs.Job) bool { return j.State == state })
}

func (s *service) waits(job jobs.Job, reason string) jobs.Job {
	s.t.Helper()
	return s.until(job, "waits with "+reason, func(j jobs.Job) bool { return j.State == jobs.Waiting && strings.Contains(j.Reason, reason) })
}

func (s *service) kill(job jobs.Job) {
	s.t.Helper()
	output(s.t, s.hotbay("kill", fmt.Sprint(job.ID)), 0)
	s.reaches(job, jobs.Killed)
}

// ready waits until that many agents take jobs, with that many free devices in all.
func (s *service) ready(agents, free int) (cluster jobs.Cluster) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d agents have reported %d free devices", agents, free), func() bool {
		var err error
		cluster, err = s.Cluster(context.Background())
		must(s.t, err)
		var haveAgents, haveFree int
		for _, a := range cluster.Agents {
			if a.Unavailable == "" && a.Resources != nil {
				haveAgents++
				haveFree += len(slices.DeleteFunc(slices.Clone(a.Devices), func(d api.Device) bool { return d.State != api.Free }))
			}
		}
		return haveAgents == agents && haveFree == free
	})
	return cluster
}

// gated is a script that notes each start in the lab's journal, and runs until
// the test opens its gate.
func (l *lab) gated(name string) string {
	return fmt.Sprintf("%s; until test -e %s/%s.gate; do sleep 0.02; done", l.noted(name), l.dir, name)
}

func (l *lab) noted(name string) string { return fmt.Sprintf("echo %s >>%s/journal", name, l.dir) }

func (l *lab) open(name string) {
	must(l.t, os.WriteFile(filepath.Join(l.dir, name+".gate"), nil, 0o644))
}

func (l *lab) journal() []string { return strings.Fields(readFile(filepath.Join(l.dir, "journal"))) }
