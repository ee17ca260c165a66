package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestTheProviderComesBack(t *testing.T)      { providerComesBack(t, offersLab(t)) }
func TestMesosTheProviderComesBack(t *testing.T) { providerComesBack(t, realLab(t)) }

func providerComesBack(t *testing.T, l *lab) {
	n := l.plainNode("only")
	n.configure(brisk)
	used, free := n.plug(1), n.plug(2)
	p, b := l.provide(n), l.buy()
	b.launch(task("steady", l.gated("steady")), cards(used.ID))
	state := p.state()
	_, message := output(t, n.hotbay(p.flags...), 1)
	wantIn(t, message, "another provider is running")

	for _, disturb := range []func(){
		func() { l.restartAgent(n) },
		func() { must(t, syscall.Kill(p.relay(), syscall.SIGKILL)) },
		func() { p.killWithRelay(); p.start() },
	} {
		totals := p.totals()
		disturb()
		eventually(t, "it has sent a total again", func() bool { return p.totals() > totals })
		b.isOffered("card:{%s}", free.ID)
	}
	wantEqual(t, "its state", p.state(), state)

	must(t, p.process.Process.Signal(syscall.SIGSTOP))
	b.launch(task("prompt", "true"), cards(free.ID))
	b.sees("prompt", mesos.TaskFinished)
	must(t, p.process.Process.Signal(syscall.SIGCONT))
	l.open("steady")
	b.sees("steady", mesos.TaskFinished)

	n.configure("")
	_ = p.process.Wait()
	wantIn(t, p.log(), "offers are off")
	b.isOffered("")
}

func TestTheProviderKeepsItsIDThroughMistakes(t *testing.T) {
	l := offersLab(t)
	n, other := l.plainNode("right"), l.plainNode("wrong")
	l.fake.Partition(other.id, true)
	n.configure(brisk)
	used, free := n.plug(1), n.plug(2)
	p, b := l.provide(n), l.buy()
	b.launch(task("steady", forever), cards(used.ID), mesos.ScalarResource(api.GuardResource, 1))
	flags := p.flags
	for _, mistake := range []func(){
		func() { p.flags = append(slices.Clone(flags), "--agent", l.addressOf(other)); p.start(); p.stop() },
		func() { must(t, os.RemoveAll(n.path("state"))) },
	} {
		p.stop()
		mistake()
		p.flags = flags
		p.start()
		b.isOffered("card:{%s}", free.ID)
	}
	b.launch(task("next", "true"), cards(free.ID))
	b.sees("next", mesos.TaskFinished)
}

func TestMesosTheProviderMeetsAWipedAgentAndANewMaster(t *testing.T) {
	m, l := newRealMesos(t), newLab(t)
	l.master = "zk://" + startZooKeeper(t) + "/mesos"
	flags := []string{"--zk=" + l.master, "--registry=in_memory", "--zk_session_timeout=2secs"}
	master := m.startMaster(flags...)
	n := l.plainNode("only")
	n.configure(brisk)
	used, free := n.plug(1), n.plug(2)
	l.provide(n)
	must(t, n.agent.agent.Process.Kill())
	_ = n.agent.agent.Wait()
	must(t, os.RemoveAll(n.path("agent")))
	n.agent.startAgent()
	s := l.schedule("lab")
	job := s.reaches(s.submit("--device card,id="+used.ID, l.gated("job")), jobs.Running)
	l.buy().isOffered("card:{%s}", free.ID)
	spare := n.path("spare.yaml")
	must(t, os.WriteFile(spare, fmt.Appendf(nil, "run_dir: %[1]s/run\nstate_dir: %[1]s/state\noffers: true\n%[2]s", n.path("spare"), noGPUs), 0o644))
	_, message := output(t, n.hotbay("provider", "--config", spare, "--agent", m.master), 1)
	wantIn(t, message, "is a master")

	must(t, master.Process.Kill())
	_ = master.Wait()
	m.startMaster(flags...)
	l.buy().isOffered("card:{%s}", free.ID)
	l.open("job")
	wantEqual(t, "its attempts", len(s.reaches(job, jobs.Finished).Attempts), 1)
}

func TestAnAgentThatIsTooOld(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{Mesos13: true})
	n := l.plainNode("only")
	n.configure("offers: {roles: {card: other}}")
	n.plug(1)
	_, message := output(t, n.hotbay("provider", "--agent", l.addressOf(n)), 1)
	wantIn(t, message, "is Mesos 1.3.2", "needs Mesos 1.8")
	s := l.schedule("lab")
	s.reaches(s.submit("--device card --retries 0", "true"), jobs.Finished)
}

func TestMesosAProviderThatMayViewNothing(t *testing.T) {
	l := realLab(t)
	credentials, secret := l.dir+"/credentials", l.dir+"/secret"
	must(t, os.WriteFile(credentials, []byte(`{"credentials":[{"principal":"hotbay","secret":"sesame"}]}`), 0o600))
	must(t, os.WriteFile(secret, []byte("sesame\n"), 0o600))
	l.agentFlags = map[string]string{
		"authenticate_http_readwrite": "true", "http_credentials": credentials,
		"acls": `{"view_resource_providers":[{"principals":{"type":"ANY"},"resource_providers":{"type":"NONE"}}]}`,
	}
	n := l.plainNode("only")
	n.configure(brisk)
	card := n.plug(1)
	_, message := output(t, n.hotbay("provider", "--agent", l.addressOf(n)), 1)
	wantIn(t, message, "check the principal")
	p := l.provide(n, "--principal", "hotbay", "--secret-file", secret)
	for range 5 {
		p.killWithRelay()
		p.start()
	}
	l.buy().isOffered("card:{%s}", card.ID)
}

func TestJobsGoOnWithoutTheProvider(t *testing.T)      { jobsGoOnWithoutTheProvider(t, offersLab(t)) }
func TestMesosJobsGoOnWithoutTheProvider(t *testing.T) { jobsGoOnWithoutTheProvider(t, realLab(t)) }

func jobsGoOnWithoutTheProvider(t *testing.T, l *lab) {
	n := l.plainNode("only")
	// Mesos destroys an executor if the relay is killed during a launch onto it. So
	// the budget keeps the first capacity task running until the relay is gone.
	n.configure(brisk + "\nreport_budget: 16KiB")
	first, second := n.plug(1), n.plug(2)
	p, s := l.provide(n), l.schedule("lab")
	steady := s.reaches(s.submit("--retries 0 --device card", l.gated("steady")), jobs.Running)
	b := l.buy()
	b.isOffered("card:{%s}", second.ID)
	wantEqual(t, "a capacity task has ended", n.hasEndedACapacityTask(), false)
	p.killWithRelay()
	b.isOffered("")
	s.crash()
	s.start()
	eventually(t, "the capacity task has spent its budget, and needs a successor", func() bool {
		output(t, n.hotbay("cordon", second.ID, "--reason", fmt.Sprintf("%01000d", rand.Int())), 0)
		return n.hasEndedACapacityTask()
	})
	output(t, n.hotbay("uncordon", second.ID), 0)
	wantEqual(t, "its card", s.reaches(s.submit("--retries 0 --device card", "true"), jobs.Finished).Last().Devices[0], second.ID)
	p.start()
	l.open("steady")
	s.reaches(steady, jobs.Finished)
	b.isOffered("card:{%s,%s}", first.ID, second.ID)
}

func (n *node) hasEndedACapacityTask() bool {
	return slices.ContainsFunc(n.executorLogs(), func(log string) bool {
		return strings.Contains(readFile(log), `msg="task ended" task=hotbay-capacity-`)
	})
}

func TestAFlappingCardStarvesNoLaunch(t *testing.T) {
	l := offersLab(t)
	n := l.plainNode("only")
	n.configure("offers: {interval: 1h}")
	card, p, s := n.plug(1), l.provide(n), l.schedule("lab")
	for range 5 {
		flapping := n.plug(2)
		job := s.submit("--retries 0 --device card", "true")
		wantEqual(t, "the card of a job", s.reaches(job, jobs.Finished).Last().Devices[0], card.ID)
		n.pull(flapping)
	}
	wantEqual(t, "the totals", p.totals(), 1)
}

var restarts = map[string]func(*provider){"graceful": (*provider).stop, "kill": (*provider).kill, "kill-with-relay": (*provider).killWithRelay}

func TestProviderRestartsDuringLaunches(t *testing.T) {
	t.Parallel()
	for name := range restarts {
		t.Run(name, func(t *testing.T) { restartsDuringLaunches(t, offersLab(t), name, 8) })
	}
}

func TestMesosProviderRestartsDuringLaunches(t *testing.T) {
	for name := range restarts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			restartsDuringLaunches(t, realLab(t), name, 300)
		})
	}
}

// restartsDuringLaunches keeps a long job on one card, and short ones coming with
// and without the others. Each provider lives until just after one has started.
func restartsDuringLaunches(t *testing.T, l *lab, how string, rounds int) {
	n := l.plainNode("only")
	n.configure(brisk)
	for serial := range byte(3) {
		n.plug(serial + 1)
	}
	retries, harmless := "--retries 0", how != "kill-with-relay"
	if !harmless {
		retries = "--retries 100"
	}
	p, s := l.provide(n), l.schedule("lab")
	steady := s.reaches(s.submit("--cpus 0.1 --device card "+retries, l.gated("steady")), jobs.Running)
	template, err := s.Job(context.Background(), steady.ID)
	must(t, err)

	ctx, stop := context.WithCancel(context.Background())
	var submitting sync.WaitGroup
	defer submitting.Wait()
	defer stop()
	for i := range 4 {
		request := template.Request
		if request.Command, request.Key = []string{"sh", "-c", l.noted("short")}, ""; i%2 == 0 {
			request.Devices = nil
		}
		submitting.Go(func() {
			for ctx.Err() == nil {
				job, err := s.Submit(context.Background(), request)
				for giveUp := time.Now().Add(patience); err == nil && !job.State.Ended() && time.Now().Before(giveUp); {
					job, err = s.Next(context.Background(), job, time.Second)
				}
				if err != nil || job.State != jobs.Finished {
					t.Errorf("a job is %s: %v %s", job.State, err, job.Reason)
					return
				}
			}
		})
	}
	for range rounds {
		started := len(l.journal())
		eventually(t, "a job has started", func() bool { return len(l.journal()) > started })
		time.Sleep(rand.N(100 * time.Millisecond))
		restarts[how](p)
		p.start()
	}
	stop()
	submitting.Wait()
	l.open("steady")
	steady = s.reaches(steady, jobs.Finished)

	var destroyed []string
	for line := range strings.Lines(n.agentLog()) {
		if _, rest, found := strings.Cut(line, "] Failed to update resources for container "); found {
			destroyed = append(destroyed, strings.Fields(rest)[0])
		}
	}
	slices.Sort(destroyed)
	count := max(len(slices.Compact(destroyed)), len(steady.Attempts)-1)
	if t.Logf("%d restarts, %d launches: %d executors destroyed", rounds, len(l.journal()), count); harmless && count > 0 {
		t.Error("want none")
	}
}
