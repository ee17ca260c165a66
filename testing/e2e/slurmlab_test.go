package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
)

// slurmLab is a real Slurm with one node, on a host's four cards. Slurm calls them
// "gpu", and knows them by links in the reverse order. A fifth card is not Slurm's.
type slurmLab struct {
	*host
	// shared is a folder that every user can write.
	shared string
	// cards are by Slurm's index.
	cards   []testbed.Card
	private testbed.Card
	daemons map[string]*exec.Cmd
}

const slurmConf = `ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=%[2]s
SlurmdPort=%[3]s
SlurmUser=root
AuthInfo=socket=%[1]s/munge/socket
StateSaveLocation=%[1]s/state
SlurmdSpoolDir=%[1]s/spool
SlurmctldPidFile=%[1]s/slurmctld.pid
SlurmdPidFile=%[1]s/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=64
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1%[5]s
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 CoresPerSocket=8 Sockets=1 ThreadsPerCore=1 RealMemory=8192 Gres=%[4]s
PartitionName=main Nodes=node1 Default=YES MaxTime=INFINITE State=UP
`

// slurmSetup changes a lab. The zero value is the usual one.
type slurmSetup struct {
	// typed gives each card a Type of its own, and hooks installs Hotbay's.
	typed, hooks bool
	scheduler    string
	// conf has pairs of old and new text for slurm.conf, and gres more lines for gres.conf.
	// DIR stands for the lab's folder.
	conf []string
	gres string
	// slurmd has more of its flags.
	slurmd []string
}

func needSlurm(t *testing.T) {
	t.Helper()
	confinedModes(t)
	for _, name := range []string{"/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/sbin/munged", "sbatch"} {
		if _, err := exec.LookPath(name); err != nil {
			t.Skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
		}
	}
}

// besideSlurm makes a host whose config has those keys in its slurm section.
func besideSlurm(t *testing.T, keys string, setup slurmSetup) *slurmLab {
	t.Helper()
	needSlurm(t)
	return startSlurm(inBest(t), keys, setup)
}

func startSlurm(h *host, keys string, setup slurmSetup) *slurmLab {
	t := h.t
	t.Helper()
	dir, err := os.MkdirTemp("", "hotbay-slurm-")
	must(t, err)
	s := &slurmLab{host: h, shared: dir + "/shared", private: h.plug(9), daemons: map[string]*exec.Cmd{}}
	t.Cleanup(s.stop)
	for name, mode := range map[string]os.FileMode{"": 0o755, "munge": 0o755, "state": 0o755, "spool": 0o755, "shared": 0o777 | os.ModeSticky} {
		must(t, os.MkdirAll(filepath.Join(dir, name), 0o755))
		must(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	var gres, files []string
	for i := range 4 {
		s.cards = append(s.cards, h.plug(byte(4-i)))
		must(t, os.Symlink(s.cards[i].Node, fmt.Sprint(dir, "/gpu", i)))
		gres, files = append(gres, fmt.Sprintf("gpu:g%d:1", i)), append(files, fmt.Sprintf("Name=gpu Type=g%[2]d File=%[1]s/gpu%[2]d", dir, i))
	}
	if !setup.typed {
		gres, files = []string{"gpu:4"}, []string{"Name=gpu File=" + dir + "/gpu[0-3]"}
	}
	conf := fmt.Sprintf(slurmConf, dir, freePort(t), freePort(t), strings.Join(gres, ","), setup.scheduler)
	write := func(name, text string, mode os.FileMode) {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), mode))
	}
	for _, hook := range []string{"prolog", "epilog"} {
		if write(hook, fmt.Sprintf("#!/bin/sh\nGORACE=atexit_sleep_ms=0 exec %s slurm %s --config %s\n", program("hotbay"), hook, h.path("config.yaml")), 0o755); setup.hooks {
			conf += fmt.Sprintf("%s=%s/%[1]s\n", hook, dir)
		}
	}
	write("slurm.conf", strings.ReplaceAll(strings.NewReplacer(setup.conf...).Replace(conf), "DIR", dir), 0o644)
	write("gres.conf", "NodeName=node1 "+strings.Join(files, "\nNodeName=node1 ")+"\n"+strings.ReplaceAll(setup.gres, "DIR", dir), 0o644)
	if _, release, _ := strings.Cut(s.run("sinfo", "--version"), " "); release >= "24.05" {
		write("cgroup.conf", "CgroupPlugin=disabled\n", 0o644) // or else slurmd would ask systemd for a scope
	}
	write("munge/key", rand.Text()+rand.Text(), 0o600)
	s.configure(keys)

	s.daemon("munged", "--foreground", "--origin=127.0.0.1", "--socket="+dir+"/munge/socket", "--key-file="+dir+"/munge/key",
		"--pid-file="+dir+"/munge/pid", "--seed-file="+dir+"/munge/seed")
	eventually(t, "munged listens", func() bool { return exists(dir + "/munge/socket") })
	s.daemon("slurmctld", "-D")
	s.daemon("slurmd", append([]string{"-D", "-N", "node1"}, setup.slurmd...)...)
	s.await("the node is idle", "idle", "sinfo", "-h", "-n", "node1", "-o", "%T")
	return s
}

func (s *slurmLab) conf() string { return filepath.Join(filepath.Dir(s.shared), "slurm.conf") }

// configure polls briskly, unless the keys have an interval.
func (s *slurmLab) configure(keys string) {
	if !strings.Contains(keys, "interval") {
		keys += ", interval: 200ms"
	}
	if !strings.Contains(keys, "timeout") {
		keys += ", timeout: 1m"
	}
	s.host.configure(fmt.Sprintf("slurm: {conf: %q, %s}", s.conf(), strings.ReplaceAll(keys, "SHARED", s.shared)))
}

func (s *slurmLab) daemon(name string, args ...string) {
	s.launchDaemon(name, s.command(append([]string{"/usr/sbin/" + name}, args...)...))
}

func (s *slurmLab) launchDaemon(name string, cmd *exec.Cmd) {
	log, err := os.OpenFile(s.path(name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	must(s.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	must(s.t, cmd.Start())
	s.daemons[name] = cmd
}

func (s *slurmLab) end(name string, signal syscall.Signal) {
	if cmd := s.daemons[name]; cmd != nil {
		_ = cmd.Process.Signal(signal)
		_ = cmd.Wait()
		delete(s.daemons, name)
	}
}

// stop fails the test if any of Hotbay's jobs is left.
func (s *slurmLab) stop() {
	defer s.endDaemons() // also if a job does not end
	if controller := s.daemons["slurmctld"]; controller != nil {
		_ = controller.Process.Signal(syscall.SIGCONT)
		if left := s.ours(); len(left) > 0 {
			s.t.Errorf("left in Slurm: %q", left)
		}
		s.run("scancel", "--partition=main", "--signal=KILL", "--full")
		s.run("scancel", "--partition=main")
		s.run("scancel", "--user=daemon")
		s.await("every job has ended", "", "squeue", "-h")
	}
}

func (s *slurmLab) endDaemons() {
	for _, name := range []string{"node2", "slurmd", "slurmctld", "munged"} {
		s.end(name, syscall.SIGKILL)
		if log := readFile(s.path(name + ".log")); s.t.Failed() {
			s.t.Logf("the end of %s's log:\n%s", name, log[max(0, len(log)-1000):])
		}
	}
	must(s.t, os.RemoveAll(filepath.Dir(s.shared)))
}

func (s *slurmLab) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Dir = []string{"PATH=" + os.Getenv("PATH"), "SLURM_CONF=" + s.conf()}, s.shared
	return cmd
}

// run returns what one of Slurm's commands prints, or else its error.
func (s *slurmLab) run(args ...string) string {
	out, err := s.command(args...).Output()
	if exit, failed := err.(*exec.ExitError); failed { //nolint:errorlint // never wrapped
		return "error: " + string(exit.Stderr)
	}
	return strings.ReplaceAll(string(bytes.TrimSpace(out)), "gres/", "gres:") // as before 23.11
}

func (s *slurmLab) await(what, want string, args ...string) {
	s.t.Helper()
	eventually(s.t, what, func() bool { return s.run(args...) == want })
}

// sbatch submits a stranger's script, with options separated by spaces, and returns its id.
func (s *slurmLab) sbatch(options, script string, more ...string) string {
	s.t.Helper()
	if strings.Contains(script, forever) {
		script = s.markStart() + script
	}
	cmd := s.command(append(append([]string{"sbatch", "--parsable", "--output=/dev/null", "--wrap", script}, strings.Fields(options)...), more...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: daemon, Gid: daemon}}
	out, _ := output(s.t, cmd, 0)
	return strings.TrimSpace(out)
}

func (s *slurmLab) markStart() string { return ": >" + s.shared + "/started-$SLURM_JOB_ID; " }

// cancel is for a stranger's job that runs for ever, or has markStart. slurmd can miss a cancel that comes
// while it launches the job, which then stays completing.
func (s *slurmLab) cancel(job string) {
	s.t.Helper()
	id := s.run("squeue", "-h", "-j", job, "-o", "%A") // an array's task has one of its own
	eventually(s.t, "job "+job+" runs its script", func() bool { return exists(s.shared + "/started-" + id) })
	s.run("scancel", job)
}

func (s *slurmLab) reaches(job, state string) {
	s.t.Helper()
	s.await("job "+job+" is "+state, state, "squeue", "-h", "-t", "all", "-j", job, "-o", "%T")
}

// ours lists Hotbay's jobs that are pending or running, each as its comment and its CPUs.
func (s *slurmLab) ours() (jobs []string) {
	for line := range strings.Lines(s.run("squeue", "-h", "-t", "PD,R", "-o", "%j %k:%C")) {
		if name, rest, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(name, "hotbay-") {
			jobs = append(jobs, rest)
		}
	}
	return jobs
}

func (s *slurmLab) hasNoneOfOurs() {
	s.t.Helper()
	eventually(s.t, "Slurm has no job of Hotbay's", func() bool { return len(s.ours()) == 0 })
}

// seesSlurm waits for a report's section to be ready.
func (s *scheduler) seesSlurm(what string, ready func(api.SlurmLoad) bool) {
	s.t.Helper()
	s.until(what, func(h *testbed.Heard) bool { return h.Capacity.Slurm != nil && ready(*h.Capacity.Slurm) })
}
