package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestSchedulerFailover(t *testing.T)      { inFakes(t, schedulerFailover) }
func TestMesosSchedulerFailover(t *testing.T) { schedulerFailover(t, realLab(t)) }

func schedulerFailover(t *testing.T, l *lab) {
	n := l.addNode("only", map[string]float64{"*": 4, "lab": 0.05}) // the executor's share is split
	n.plug(1)
	s := l.schedule("lab", "--role", "lab")
	kept := s.reaches(s.submit("--device card", l.gated("kept")), jobs.Running)
	queued := s.waits(s.submit("--device card", l.gated("queued")), "held by")
	attached := s.hotbay(runArgs("", "echo before; "+l.gated("brief")+"; echo after; exit 7")...)
	skipTo := follow(t, attached)
	skipTo("before")

	s.crash()
	l.open("brief")
	eventually(t, "a job has ended meanwhile", func() bool { return strings.Contains(readFile(n.executorLogs()[0]), "status 7") })
	added := n.plug(2)
	s.start()

	skipTo("after")
	_ = attached.Wait()
	wantEqual(t, "the exit status of hotbay run", attached.ProcessState.ExitCode(), 7)
	wantEqual(t, "the card of the job that was queued", s.reaches(queued, jobs.Running).Last().Devices[0], added.ID)
	l.open("kept")
	l.open("queued")
	wantEqual(t, "its attempts", len(s.reaches(kept, jobs.Finished).Attempts), 1)
	s.reaches(queued, jobs.Finished)
	wantEqual(t, "the starts", strings.Join(slices.Sorted(slices.Values(l.journal())), " "), "brief kept queued")
	wantEqual(t, "the executors that were started", len(n.executorLogs()), 1)
}

func TestCrashesLoseNoJobAndRepeatNone(t *testing.T)      { inFakes(t, crashes) }
func TestMesosCrashesLoseNoJobAndRepeatNone(t *testing.T) { crashes(t, realLab(t)) }

func crashes(_ *testing.T, l *lab) {
	l.racy = true
	l.plainNode("a")
	l.plainNode("b")
	s := l.schedule("lab")
	s.ready(2, 0)
	s.losesNoJobAndRepeatsNone(15, "")
}

// losesNoJobAndRepeatsNone crashes that many times, while jobs with no retries keep coming.
// Each notes its start, and then runs the script.
func (s *service) losesNoJobAndRepeatsNone(crashes int, script string, earlier ...jobs.Job) {
	t, l := s.t, s.lab
	t.Helper()
	var accepted []jobs.Job
	var submitting sync.WaitGroup
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	submitting.Go(func() {
		for i := 0; ctx.Err() == nil; {
			name := fmt.Sprint("job", i)
			request := jobs.Request{Command: []string{"sh", "-c", l.noted(name) + script}, CPUs: 1, Mem: 64, Key: name}
			for giveUp := time.Now().Add(patience); time.Now().Before(giveUp); time.Sleep(10 * time.Millisecond) {
				if job, err := s.Submit(context.Background(), request); err == nil {
					accepted, i = append(accepted, job), i+1
					break
				}
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	for range crashes {
		time.Sleep(rand.N(250 * time.Millisecond))
		if l.fake != nil && rand.N(3) == 0 {
			l.fake.Disconnect()
		} else {
			s.crash()
			s.start()
		}
	}
	stop()
	submitting.Wait()

	var want []string
	for _, job := range accepted {
		want = append(want, s.reaches(job, jobs.Finished).Key)
	}
	all, err := s.Jobs(context.Background(), "", len(accepted)+1)
	must(t, err)
	wantEqual(t, "the number of jobs", len(all), len(accepted)+len(earlier))
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(l.journal())), want) {
		t.Errorf("these ran: %s\nwant each of these once: %s", l.journal(), want)
	}
}

func TestUpgrade(t *testing.T)      { inFakes(t, upgrade) }
func TestMesosUpgrade(t *testing.T) { upgrade(t, realLab(t)) }

func upgrade(t *testing.T, l *lab) {
	n := l.plainNode("only")
	n.configure("idle_timeout: 1h")
	n.plug(1)
	s := l.schedule("lab")
	old := s.reaches(s.submit("--device card", l.gated("old")), jobs.Running)
	before := s.ready(1, 0).Agents[0].Devices[0].Holders[0].Executor

	must(t, s.process.Process.Signal(syscall.SIGTERM))
	must(t, s.process.Wait())
	s.start("--executor-version", "next")
	later := s.waits(s.submit("--device card", forever), "held by")
	wantEqual(t, "the executors that run", len(n.executors()), 2)
	l.open("old")
	wantEqual(t, "its attempts", len(s.reaches(old, jobs.Finished).Attempts), 1)
	s.reaches(later, jobs.Running)
	eventually(t, "the new executor holds the card", func() bool {
		holders := s.ready(1, 0).Agents[0].Devices[0].Holders
		return len(holders) == 1 && holders[0].Executor != before
	})
	eventually(t, "the old executor has exited", func() bool { return len(n.executors()) == 1 })
}

func TestAJobOutlivesItsExecutor(t *testing.T)      { inFakes(t, outlivesItsExecutor) }
func TestMesosAJobOutlivesItsExecutor(t *testing.T) { outlivesItsExecutor(t, realLab(t)) }

func outlivesItsExecutor(t *testing.T, l *lab) {
	l.racy = true
	n := l.plainNode("only")
	n.plug(1)
	s := l.schedule("lab")
	job := s.reaches(s.submit("--device card", forever), jobs.Running)
	must(t, n.executors()[0].Kill())
	s.until(job, "runs again", func(j jobs.Job) bool { return j.State == jobs.Running && len(j.Attempts) == 2 })
}

func TestAJobOnAnUnreachableAgentIsNotStartedTwice(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	far := l.plainNode("far")
	s := l.schedule("lab")
	job := s.reaches(s.submit("", l.gated("job")+"; exit 3"), jobs.Running)
	l.plainNode("near")
	unreachable := func(j jobs.Job) bool { return strings.Contains(j.Reason, "unreachable") }

	l.fake.Partition(far.id, true)
	s.until(job, "is unreachable", unreachable)
	wantEqual(t, "the next job's agent", s.reaches(s.submit("", "true"), jobs.Finished).Last().Hostname, "near")
	l.open("job")
	eventually(t, "it has ended", func() bool { return strings.Contains(readFile(far.executorLogs()[0]), "status 3") })
	l.fake.Partition(far.id, false)
	wantEqual(t, "its exit code", *s.reaches(job, jobs.Failed).ExitCode, 3)
	wantEqual(t, "its starts", len(l.journal()), 1)

	lost := s.reaches(s.submit("--where rack=far", forever), jobs.Running)
	l.fake.Partition(far.id, true)
	s.until(lost, "is unreachable", unreachable)
	s.crash()
	s.start(l.policy("lost_after: 1ms")...)
	wantEqual(t, "the cause", s.reaches(lost, jobs.Failed).Cause, jobs.CauseLost)
	l.fake.Partition(far.id, false)
	eventually(t, "its task has been killed", func() bool {
		return strings.Contains(readFile(far.executorLogs()[0]), "task="+lost.Last().Task+" state=TASK_KILLED")
	})
}

func TestAQueueOutlivesItsFramework(t *testing.T)      { inFakes(t, outlivesItsFramework) }
func TestMesosAQueueOutlivesItsFramework(t *testing.T) { outlivesItsFramework(t, realLab(t)) }

func outlivesItsFramework(t *testing.T, l *lab) {
	n := l.plainNode("only")
	s := l.schedule("lab", "--failover-timeout", "1ms")
	job := s.reaches(s.submit("", forever), jobs.Running)
	s.crash()
	eventually(t, "Mesos has shut the executor down", func() bool { return len(n.executors()) == 0 })
	s.start()
	job = s.until(job, "runs again", func(j jobs.Job) bool { return j.State == jobs.Running && len(j.Attempts) == 2 })
	wantIn(t, job.Attempts[0].Message, "removed")
}

func TestMesosAgentRestartUnderTheScheduler(t *testing.T) {
	l := realLab(t)
	n := l.plainNode("only")
	s := l.schedule("lab")
	job := s.reaches(s.submit("", l.gated("job")), jobs.Running)
	must(t, n.agent.agent.Process.Kill())
	_ = n.agent.agent.Wait()
	s.crash()
	n.plug(1)
	n.agent.startAgent()
	s.start()
	s.reaches(s.submit("--device card", "true"), jobs.Finished)
	l.open("job")
	wantEqual(t, "its attempts", len(s.reaches(job, jobs.Finished).Attempts), 1)
	wantEqual(t, "the executors that were started", len(n.executorLogs()), 1)
}

func TestMesosChangeOfLeader(t *testing.T) {
	for _, by := range []string{"zookeeper", "redirect"} {
		t.Run(by, func(t *testing.T) {
			masters := []*realMesos{newRealMesos(t), newRealMesos(t)}
			l := newLab(t)
			l.master = "zk://" + startZooKeeper(t) + "/mesos"
			start := func(m *realMesos) *exec.Cmd {
				defer eventually(t, "a master knows the leader", func() bool { return operate(m.master, `{"type":"GET_AGENTS"}`) == nil })
				return m.startMaster("--zk="+l.master, "--registry=in_memory", "--zk_session_timeout=2secs")
			}
			leader := start(masters[0])
			start(masters[1])
			n := l.plainNode("only")
			n.plug(1)
			flags := map[string][]string{"redirect": {"--master", masters[1].master + "," + masters[0].master}}
			s := l.schedule("lab", flags[by]...)
			job := s.reaches(s.submit("--device card", l.gated("job")), jobs.Running)

			must(t, leader.Process.Kill())
			next := s.submit("--device card", "true")
			s.reaches(s.submit("", "true"), jobs.Finished)
			l.open("job")
			s.reaches(job, jobs.Finished)
			s.reaches(next, jobs.Finished)
			wantEqual(t, "its starts", len(l.journal()), 1)
			wantEqual(t, "the executors that were started", len(n.executorLogs()), 1)
		})
	}
}

func TestASchedulerIsTurnedAwayWithTheCause(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{Secrets: map[string]string{"lab": "sesame"}})
	secret := filepath.Join(l.dir, "secret")
	must(t, os.WriteFile(secret, []byte("sesame\r\n"), 0o600))
	l.plainNode("only")
	s := l.schedule("lab", "--principal", "lab", "--secret-file", secret)
	out, _ := output(t, s.hotbay(runArgs("", "echo hello")...), 0)
	wantEqual(t, "the output, which needs the secret too", out, "hello\n")

	other := []string{"--state-dir", l.dir + "/other", "--socket", l.dir + "/other.sock"}
	for mention, flags := range map[string][]string{
		"its own --state-dir":      nil,
		"its own --socket":         other[:2],
		"check the principal":      append(slices.Clone(other), "--principal", "ops"),
		"TCP needs tokens":         append(slices.Clone(other), "--listen", "127.0.0.1:0"),
		`"a:b:c" is not HOST:PORT`: {"--master", "a:b:c"},
		"cannot be a role":         {"--role", "lab, ops"},
	} {
		_, message := output(t, s.hotbay(slices.Concat(s.flags, flags)...), 1)
		wantIn(t, message, mention)
	}
	_, err := s.Cluster(context.Background())
	must(t, errors.Join(err, s.process.Process.Signal(syscall.SIGTERM), s.process.Wait()))
	wantEqual(t, "whether the socket is left", exists(s.socket), false)
}
