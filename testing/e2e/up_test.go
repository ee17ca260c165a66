package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// upLab has no master. Give it one node, and its scheduler is "hotbay up".
func upLab(t *testing.T) *lab {
	t.Helper()
	t.Parallel()
	l := newLab(t)
	l.embedded = true
	return l
}

// TestUp has the scheduler's scenarios that need only one agent and one framework.
func TestUp(t *testing.T) {
	t.Parallel()
	confined := func(t *testing.T) { confinedModes(t) }
	tools := func(t *testing.T) { needTools(t, "picocom", "ssh", "scp", "rsync") }
	for name, c := range map[string]struct {
		run   func(*testing.T, *lab)
		needs func(*testing.T)
	}{
		"StandsIn": {standsIn, nil}, "Failover": {schedulerFailover, nil}, "Upgrade": {upgrade, nil}, "ShortJobs": {shortJobs, nil},
		"OutlivesItsExecutor": {outlivesItsExecutor, nil}, "DiesUnstarted": {diesUnstarted, nil}, "ExitedJob": {exitedJob, nil},
		"FrozenExecutor": {frozenExecutor, nil}, "Files": {manualsFiles, nil}, "Session": {sessionOutlivesScheduler, nil},
		"Users": {keptApart, confined}, "Exec": {execIsInside, confined}, "SSH": {stockSSH, tools}, "Picocom": {picocomOnAPty, tools},
		"Lease": {leases, nil}, "Power": {power, nil}, "Quarantine": {quarantine, nil},
		"Image": {workInAnImage, nil}, "Metrics": {schedulersMetrics, nil}, "SlurmNode": {subtractsSlurm, needSlurm}, "SlurmHead": {runOnAPartition, needSlurm},
	} {
		t.Run(name, func(t *testing.T) {
			if c.needs != nil {
				c.needs(t)
			}
			c.run(t, upLab(t))
		})
	}
}

func TestUpSurvives100Kills(t *testing.T) {
	l := upLab(t)
	n, s := l.oneNode()
	n.plug(1)
	long := s.reaches(s.submit("--device card --retries 0", l.gated("long")), jobs.Running)
	s.ready(1, 0)
	eventually(t, "it has started", func() bool { return os.Remove(l.dir+"/journal") == nil })
	s.losesNoJobAndRepeatsNone(100, "; sleep 0.01", long)
	l.open("long")
	wantEqual(t, "the attempts of the job that ran throughout", len(s.reaches(long, jobs.Finished).Attempts), 1)
	wantEqual(t, "the executors that were started", len(n.executorLogs()), 1)
	eventually(t, "only the capacity task is on record", func() bool {
		tasks, _ := filepath.Glob(n.engine + "/private/*/*.task")
		return len(tasks) == 1
	})
}

func (s *service) stop() {
	s.t.Helper()
	must(s.t, s.process.Process.Signal(syscall.SIGINT))
	must(s.t, s.process.Wait())
}

func TestUpSaysWhatItHasFoundAndWhatBecomesOfJobs(t *testing.T) {
	l := upLab(t)
	n := l.plainNode("only")
	n.writeConfig("keep_folders: 1s")
	s := l.schedule("lab")
	wantIn(t, readFile(s.log), "with 4 cpus and 8.0 GiB for jobs", "hotbay init --config", "no class of device is set up yet", "export HOTBAY_SOCKET=")
	n.configure("keep_folders: 1s")
	card := n.plug(1)
	job := s.reaches(s.submit("--device card --cpus 4 --mem 8GiB", l.gated("job")), jobs.Running)
	s.stop()
	wantIn(t, readFile(s.log), "Running jobs (1) go on")

	must(t, os.WriteFile(n.path("policy.yaml"), nil, 0o644))
	s.start()
	wantIn(t, readFile(s.log), "card: "+card.ID, n.path("policy.yaml")+" is not in force")
	l.open("job")
	s.reaches(job, jobs.Finished)
	s.submit("--device card:2", "true")
	s.stop()
	wantIn(t, readFile(s.log), "No job is running. Jobs that wait for the next hotbay up: 1.")
	wantEqual(t, "the executors that are left", len(n.executors()), 0)
	wantEqual(t, "the cgroups that are left", exists(filepath.Join(append(n.container.dirs, n.dir)[0], "hotbay/*-*")), false)

	first := n.executorLogs()[0]
	s.start()
	eventually(t, "the old sandbox has been collected", func() bool { return !exists(first) })
}

// TestUpClearsUpAfterAnExecutorThatDiedMeanwhile is what a reboot looks like too.
func TestUpClearsUpAfterAnExecutorThatDiedMeanwhile(t *testing.T) {
	confinedModes(t)
	l := upLab(t)
	n, s := l.oneNode()
	n.plug(1)
	interrupted := s.submit("--device card", "setsid sleep 600 & echo $! >>"+l.dir+"/daemons; "+l.gated("interrupted"))
	finished, waiting := s.submit("--retries 0", l.gated("finished")), s.submit("--device card --retries 0", l.noted("waiting"))
	eventually(t, "two have started", func() bool { return len(l.journal()) == 2 })
	s.reaches(finished, jobs.Running)
	s.reaches(interrupted, jobs.Running)
	s.crash()
	l.open("finished")
	eventually(t, "one has ended", func() bool { return strings.Contains(readFile(n.executorLogs()[0]), "status 0") })
	for _, executor := range n.executors() {
		must(t, executor.Kill())
	}
	daemon := "/proc/" + strings.TrimSpace(readFile(l.dir+"/daemons")) + "/cmdline"
	wantIn(t, readFile(daemon), "sleep")

	s.start()
	wantEqual(t, "the attempts of the one that had ended", len(s.reaches(finished, jobs.Finished).Attempts), 1)
	wantEqual(t, "what the other had left running", readFile(daemon), "")
	l.open("interrupted")
	wantEqual(t, "its attempts", len(s.reaches(interrupted, jobs.Finished).Attempts), 2)
	s.reaches(waiting, jobs.Finished)
}

func TestAJobThatTheHostsShutdownEndsIsRunAgain(t *testing.T) {
	l := upLab(t)
	n, s := l.oneNode()
	job := s.reaches(s.submit("", fmt.Sprintf("test -e %s/pid && exit; echo $$ >%[1]s/draft; mv %[1]s/draft %[1]s/pid; %s", l.dir, forever)), jobs.Running)
	eventually(t, "it has started", func() bool { return exists(l.dir + "/pid") })
	s.stop()
	// As systemd does at the very end.
	pids := strings.TrimSpace(readFile(l.dir + "/pid"))
	for _, executor := range n.executors() {
		pids += fmt.Sprint(" ", executor.Pid)
	}
	output(t, exec.Command("sh", "-c", fmt.Sprintf("kill -STOP %s; kill -TERM %[1]s; kill -CONT %[1]s; true", pids)), 0)
	eventually(t, "the executor has left", func() bool { return len(n.executors()) == 0 })
	s.start()
	wantEqual(t, "its attempts", len(s.reaches(job, jobs.Finished).Attempts), 2)
}

func TestUpWithAnotherConfigStartsAnotherExecutor(t *testing.T) {
	l := upLab(t)
	n, s := l.oneNode()
	job := s.reaches(s.submit("--retries 0", forever), jobs.Running)
	s.stop()
	must(t, os.WriteFile(n.path("other.yaml"), []byte(readFile(n.path("config.yaml"))+"max_output: 1KiB"), 0o644))
	s.start("--config", n.path("other.yaml"))
	wantIn(t, s.reaches(s.submit("", "yes"), jobs.Failed).Reason, "max_output")
	s.kill(job)
	s.stop()
}

func TestASecondUpIsRefused(t *testing.T) {
	l := upLab(t)
	n, s := l.oneNode()
	job := s.reaches(s.submit("--retries 0", forever), jobs.Running)
	state, config := filepath.Join(l.dir, "lab"), n.path("config.yaml")
	other := newHost(t, unconfined).path("config.yaml")
	for args, mention := range map[string]string{
		"up --config " + config + " --state-dir " + state:                                       "hotbay up is running on this host already",
		"up --config " + other + " --state-dir " + l.dir + "/other":                             "another scheduler listens on " + s.socket,
		"scheduler --master 127.0.0.1:1 --state-dir " + l.dir + "/other":                        "another scheduler listens on " + s.socket,
		"scheduler --master 127.0.0.1:1 --socket " + l.dir + "/other.sock --state-dir " + state: "another scheduler is using",
	} {
		_, message := output(t, s.hotbay(strings.Fields(args)...), 1)
		wantIn(t, message, mention)
	}
	s.kill(job)
}

func TestTheEngineIsClosedToOtherUsers(t *testing.T) {
	confinedModes(t)
	n, s := upLab(t).oneNode()
	s.reaches(s.submit("", forever), jobs.Running)
	sockets, _ := filepath.Glob(n.engine + "/private/*/*.sock")
	wantEqual(t, "the agents' sockets", len(sockets), 2)
	for _, socket := range append(sockets, n.engine+"/private/master.sock") {
		_, message := output(t, s.as(nobody, "jobs", "--socket", socket), 1)
		wantIn(t, message, "permission denied")
	}
	// Its only ports are the web page's, on loopback, and the one for streams, which it has not needed yet.
	_, port, _ := strings.Cut(readFile(s.log), `msg="serving the web page" url=http://127.0.0.1:`)
	var page int
	_, err := fmt.Sscan(port, &page)
	must(t, err)
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.process.Process.Pid))
	var listening string
	for line := range strings.Lines(readFile("/proc/net/tcp") + readFile("/proc/net/tcp6")) {
		if strings.Fields(line)[1] != fmt.Sprintf("0100007F:%04X", page) {
			listening += line
		}
	}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if inode, is := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:["); is && slices.Contains(strings.Fields(listening), inode) {
			t.Errorf("it has a TCP socket, %s", inode)
		}
	}
}

func TestUpWithoutRoot(t *testing.T) {
	l := upLab(t)
	home, uid := l.dir+"/home", os.Geteuid()
	must(t, os.Mkdir(home, 0o755))
	if uid == 0 {
		uid = nobody
		must(t, os.Chown(home, uid, uid))
	}
	// The host's own config has folders that only root can write, and isolation.
	must(t, os.WriteFile(l.dir+"/config.yaml", []byte(noGPUs), 0o644))
	s := &service{lab: l}
	user := func(args ...string) *exec.Cmd {
		cmd := s.hotbay(args...)
		cmd.Env = []string{"HOME=" + home, "PATH=/usr/bin:/bin", "HOTBAY_CONFIG=" + l.dir + "/config.yaml", "GORACE=atexit_sleep_ms=0"}
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	up := user("up")
	up.Cancel = func() error { return up.Process.Signal(syscall.SIGINT) } // or its executor would stay
	skipTo := follow(t, up)
	wantIn(t, skipTo("no root"), "serves only you", "ISOLATION IS OFF")
	out, _ := output(t, user("run", "--cpus", "0.1", "id", "-u"), 0)
	wantEqual(t, "the job's uid", out, fmt.Sprintln(uid))
	wantEqual(t, "the socket's mode", stat(t, home+"/.local/state/hotbay/scheduler.sock").Mode&0o777, 0o600)
	must(t, up.Process.Signal(syscall.SIGINT))
	skipTo("No job is running")
	must(t, up.Wait())
}

// laptop has nothing but a home of its own.
func (s *service) laptop() desk {
	d := s.desk("")
	d.env = []string{"HOTBAY_SOCKET=", "HOME=" + d.dir, "XDG_CONFIG_HOME=", "XDG_STATE_HOME="}
	return d
}

func (s *service) issueToken(args ...string) string {
	s.t.Helper()
	token, _ := output(s.t, s.hotbay(append([]string{"token", fmt.Sprint(os.Geteuid())}, args...)...), 0)
	return strings.TrimSpace(token)
}

func TestTokenAndLogin(t *testing.T) {
	address := "127.0.0.1:" + freePort(t)
	_, s := upLab(t).oneNode("--listen", address)
	wantIn(t, readFile(s.log), "hotbay login "+address)
	token, d := s.issueToken(), s.laptop()
	d.shell("echo " + token + " | hotbay login " + address + "; echo 'echo sent' >run; chmod +x run")
	wantEqual(t, "what runs from there", d.shell("hotbay run --put run sh run; stat -c %a .config/hotbay/login.json"), "sent\n600\n")
	wantIn(t, d.shell("hotbay devices; hotbay ssh-config"), "AGENT", "https://"+address)

	s.crash()
	s.start()
	ci := s.issueToken("--name", "ci")
	d.shell("hotbay jobs; hotbay logout; HOTBAY_SOCKET=https://" + address + " HOTBAY_TOKEN=" + ci + " hotbay jobs")
	list, _ := output(t, s.hotbay("token", "--list"), 0)
	wantIn(t, list, "default", "ci")
	wantEqual(t, "whether the secret is stored", strings.Contains(readFile(s.dir+"/lab/tokens.json"), ci[7:30]), false)

	s.issueToken("--revoke")
	secret, _, _ := strings.Cut(ci, ".")
	for script, mention := range map[string]string{
		"echo " + token + " | hotbay login " + address:                               "does not know that token",
		"echo " + secret + ".AnotherSchedulersPin | hotbay login " + address:         "not the one that the token was made for",
		"echo " + secret + " | hotbay login " + address:                              "certificate",
		"echo " + ci + " | hotbay login http://" + address:                           "use https://",
		"hotbay login " + address:                                                    "no token was given",
		"HOTBAY_SOCKET=https://" + address + " HOTBAY_TOKEN=" + ci + " hotbay token": "only on the scheduler's socket",
		"hotbay token --socket " + s.socket + " no-such-user":                        "make the account first",
	} {
		_, message := output(t, d.command(script), 1)
		wantIn(t, message, mention)
	}
	wantEqual(t, "whether a login that failed is stored", exists(d.dir+"/.config/hotbay/login.json"), false)
	if os.Geteuid() == 0 {
		_, message := output(t, s.as(nobody, "token", "nobody"), 1)
		wantIn(t, message, "only root")
	}
}

func TestTheStepToACluster(t *testing.T) {
	t.Parallel()
	stepToACluster(t, serialLab(t, fakemaster.Options{}))
}

func TestMesosTheStepToACluster(t *testing.T) { stepToACluster(t, realLab(t)) }

// stepToACluster starts with "hotbay up" on the host of an agent that has had no executor yet.
func stepToACluster(t *testing.T, cluster *lab) {
	n := cluster.plainNode("only")
	used, cordoned, reserved := n.plug(1), n.plug(2), n.plug(3)
	address := net.JoinHostPort("127.0.0.1", freePort(t))
	alone := &lab{t: t, dir: cluster.dir, embedded: true, nodes: []*node{{host: n.host, cpus: 4}}}
	t.Cleanup(alone.close)
	up := alone.schedule("lab", "--listen", address)
	d := up.laptop()
	d.shell("echo " + up.issueToken() + " | hotbay login " + address + "; echo kept >sent")
	if os.Geteuid() == 0 { // without root, it has a host of its own
		output(t, n.hotbay("cordon", cordoned.ID), 0)
		output(t, n.hotbay("reserve", "--device", reserved.ID, "--user", "nobody"), 0)
		d.shell("hotbay run --device card true")
	} else {
		d.shell("hotbay run true")
	}
	waiting := up.detach(d.hotbay(runArgs("-d --json --where rack=only --device card --put sent", "cat sent")...))
	up.stop()
	wantIn(t, readFile(up.log), "No job is running")

	s := cluster.schedule("lab", "--listen", address)
	job := s.reaches(waiting, jobs.Finished)
	wantEqual(t, "its output, for the same login", d.shell(fmt.Sprint("hotbay logs ", job.ID)), "kept\n")
	first, err := s.Job(context.Background(), 1)
	must(t, err)
	wantEqual(t, "the state of the job from before", first.State, jobs.Finished)
	if os.Geteuid() == 0 {
		wantEqual(t, "the only card that it could have", job.Last().Devices[0], used.ID)
		wantIn(t, d.shell("hotbay devices 2>&1"), "cordoned", "nobody")
		history, _ := output(t, n.hotbay("devices", "--history", used.ID), 0)
		wantIn(t, history, first.Last().Task, job.Last().Task)
	}
}

func TestOwnersOnOneHost(t *testing.T) {
	confinedModes(t)
	l := upLab(t)
	n := l.plainNode("only")
	n.configure("reservations: [{class: card, users: [daemon], lend: true, max_wait: 2s}]")
	n.plug(1)
	s := l.schedule("lab")
	borrower := s.reaches(s.detach(s.as(nobody, runArgs("-d --json --best-effort --device card", forever)...)), jobs.Running)
	output(t, s.as(daemon, runArgs("--device card", "true")...), 0)
	s.until(borrower, "has been preempted", func(j jobs.Job) bool { return j.Attempts[0].Preempted })
}
