package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestShortJobsNeverRaceForACard(t *testing.T) {
	shortJobs(t, fakeLab(t, fakemaster.Options{}))
}
func TestMesosShortJobsNeverRaceForACard(t *testing.T) { shortJobs(t, realLab(t)) }

// A launch that is turned away costs no retry, so the test counts launches: a task's id ends in its number.
func shortJobs(t *testing.T, l *lab) {
	const cards, count = 8, 500
	n := l.plainNode("only")
	for i := range cards {
		n.plug(byte(i + 1))
	}
	s := l.schedule("lab")
	s.ready(1, cards)
	var queue []jobs.Job
	for i := range count {
		job, err := s.Submit(context.Background(), jobs.Request{
			Command: []string{"sleep", fmt.Sprintf("0.%02d", i*7%20)}, Devices: []api.Request{anyCard}, CPUs: 0.1, Mem: 64, Retries: 0,
		})
		must(t, err)
		queue = append(queue, job)
	}
	for _, job := range queue {
		job = s.until(job, "has ended", func(j jobs.Job) bool { return j.State.Ended() })
		if job.State != jobs.Finished || !strings.HasSuffix(job.Last().Task, ".1") {
			t.Errorf("task %s is %s: %s", job.Last().Task, job.State, job.Reason)
		}
	}
}

func TestAFrozenExecutorGetsNoMoreJobs(t *testing.T) {
	frozenExecutor(t, fakeLab(t, fakemaster.Options{}))
}
func TestMesosAFrozenExecutorGetsNoMoreJobs(t *testing.T) { frozenExecutor(t, realLab(t)) }

func frozenExecutor(t *testing.T, l *lab) {
	n := l.plainNode("only")
	s := l.schedule("lab")
	s.ready(1, 0)
	frozen := n.executors()
	signal := func(signal syscall.Signal) {
		for _, executor := range frozen {
			_ = executor.Signal(signal) // it may have exited
		}
	}
	signal(syscall.SIGSTOP)
	defer signal(syscall.SIGCONT)

	stuck := s.submit("--retries 0", l.noted("stuck"))
	s.until(stuck, "says why it does not start", func(j jobs.Job) bool { return strings.Contains(j.Reason, "does not answer") })
	later := s.waits(s.submit("--retries 0", l.noted("later")), "its executor does not answer")
	_, notes := output(t, s.hotbay("devices"), 0)
	wantIn(t, notes, "takes no job now: its executor does not answer")

	signal(syscall.SIGCONT)
	s.reaches(stuck, jobs.Finished)
	s.reaches(later, jobs.Finished)
	wantEqual(t, "the starts", len(l.journal()), 2)
}

// freezableProxy passes connections on to a master, except while it is locked.
type freezableProxy struct {
	sync.RWMutex
	address string
}

func newFreezableProxy(t *testing.T, master string) *freezableProxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	p := &freezableProxy{address: listener.Addr().String()}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", master)
			if err != nil {
				_ = near.Close() // the master has stopped
				continue
			}
			go p.copy(near, far)
			go p.copy(far, near)
		}
	}()
	return p
}

func (p *freezableProxy) copy(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := make([]byte, 4096)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		p.RLock()
		_, _ = to.Write(buffer[:n]) // the other direction notices a closed connection
		p.RUnlock()
	}
}

func TestAFrozenMasterDoesNotStallTheAPI(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.racy = true
	l.plainNode("only")
	proxy := newFreezableProxy(t, l.master)
	s := l.schedule("lab", "--master", proxy.address)
	s.ready(1, 0)
	running := s.reaches(s.submit("", forever), jobs.Running)

	proxy.Lock()
	thaw := sync.OnceFunc(proxy.Unlock)
	defer thaw()
	output(t, s.hotbay("kill", fmt.Sprint(running.ID)), 0) // the call to the master hangs
	// Once the call has timed out, the reason is another.
	waiting := s.waits(s.submit("", "true"), "the master does not answer")
	s.kill(s.submit("", "true"))
	cluster, err := s.Cluster(context.Background())
	must(t, err)
	wantIn(t, cluster.Agents[0].Unavailable, "no connection to Mesos")

	thaw()
	s.reaches(running, jobs.Killed)
	s.reaches(waiting, jobs.Finished)
}

func TestALaunchThatDiesWithItsExecutorCostsNoRetry(t *testing.T) {
	diesUnstarted(t, fakeLab(t, fakemaster.Options{}))
}
func TestMesosALaunchThatDiesWithItsExecutorCostsNoRetry(t *testing.T) { diesUnstarted(t, realLab(t)) }

func diesUnstarted(t *testing.T, l *lab) {
	l.racy = true
	n := l.plainNode("only")
	n.plugins("exec: " + n.script("fpga.sh", fmt.Sprintf(`cd %s; case $1 in
		prepare) touch preparing; until test -e prepared; do sleep 0.02; done;;
		*) echo '{"version":1,"devices":[{"id":"f","class":"fpga","prepare":true}]}';;
	esac`, n.dir)))
	s := l.schedule("lab")
	job := s.submit("--device fpga --retries 0", l.noted("job"))
	eventually(t, "its device is being prepared", func() bool { return exists(n.path("preparing")) })
	for _, executor := range n.executors() {
		_ = executor.Kill() // a spare shim may have gone with its executor
	}
	must(t, os.WriteFile(n.path("prepared"), nil, 0o644))
	wantEqual(t, "its attempts", len(s.reaches(job, jobs.Finished).Attempts), 1)
	wantEqual(t, "its starts", len(l.journal()), 1)
}

func TestAJobThatHasExitedIsNotRunAgain(t *testing.T)      { inFakes(t, exitedJob) }
func TestMesosAJobThatHasExitedIsNotRunAgain(t *testing.T) { exitedJob(t, realLab(t)) }

// The executor dies between the command's exit and the terminal update, in a release step.
func exitedJob(t *testing.T, l *lab) {
	l.racy = true
	n := l.plainNode("only")
	n.plugins("exec: " + n.script("fpga.sh", fmt.Sprintf(`cd %s; case $1 in
		release) touch releasing; until test -e released; do sleep 0.02; done;;
		*) echo '{"version":1,"devices":[{"id":"f","class":"fpga","release":true}]}';;
	esac`, n.dir)))
	s := l.schedule("lab")
	job := s.reaches(s.submit("--device fpga", l.gated("job")+"; echo done; exit 3"), jobs.Running)
	l.open("job")
	eventually(t, "its device is being released", func() bool { return exists(n.path("releasing")) })
	eventually(t, "its result has reached the disk", func() bool {
		return slices.ContainsFunc(n.executorLogs(), func(log string) bool {
			return exists(filepath.Join(filepath.Dir(log), "output", job.Last().Task, api.ResultFile))
		})
	})
	s.crash()
	for _, executor := range n.executors() {
		_ = executor.Kill() // a spare shim may have gone with its executor
	}
	must(t, os.WriteFile(n.path("released"), nil, 0o644))
	s.start()

	job = s.reaches(job, jobs.Failed)
	wantEqual(t, "its cause", job.Cause, api.CauseExited)
	wantEqual(t, "its exit code", *job.ExitCode, 3)
	wantEqual(t, "its starts", len(l.journal()), 1)
	out, _ := output(t, s.hotbay("logs", fmt.Sprint(job.ID)), 0)
	wantEqual(t, "its output", out, "done\n")
	s.reaches(s.submit("--device fpga", "true"), jobs.Finished)
}
