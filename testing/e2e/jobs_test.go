package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestAJobFollowsTheCards(t *testing.T)      { inFakes(t, followsTheCards) }
func TestMesosAJobFollowsTheCards(t *testing.T) { followsTheCards(t, realLab(t)) }

func followsTheCards(t *testing.T, l *lab) {
	first, second := l.plainNode("first"), l.plainNode("second")
	s := l.schedule("lab")
	s.ready(2, 0)

	job := s.submit("--device card", `exec 3<"$HOTBAY_DEVICE_NODES"; echo "on $HOTBAY_DEVICES"; `+l.gated("job"))
	wantEqual(t, "whether it is told at once that no agent has a card", job.Unmet, true)
	wantIn(t, job.Reason, "no agent could run it", "class card")
	one := first.plug(1)
	job = s.reaches(job, jobs.Running)
	wantEqual(t, "its card", strings.Join(job.Last().Devices, ","), one.ID)
	eventually(t, "it has started", func() bool { return len(l.journal()) == 1 })

	two := second.plug(2)
	first.pull(one)
	job = s.until(job, "has moved", func(j jobs.Job) bool { return j.State == jobs.Running && len(j.Attempts) == 2 })
	wantIn(t, job.Attempts[0].Message, one.ID+" was unplugged")
	wantEqual(t, "whether it is on another agent", job.Attempts[0].AgentID != job.Attempts[1].AgentID, true)
	l.open("job")
	wantEqual(t, "its exit code", *s.reaches(job, jobs.Finished).ExitCode, 0)
	for attempt, id := range []string{one.ID, two.ID} {
		out, _ := output(t, s.hotbay("logs", "--attempt", fmt.Sprint(attempt+1), fmt.Sprint(job.ID)), 0)
		wantEqual(t, "its output", out, "on "+id+"\n")
	}

	once := s.reaches(s.submit("--device card --retries 0", forever), jobs.Running)
	second.pull(two)
	once = s.reaches(once, jobs.Failed)
	wantEqual(t, "the cause", once.Cause, api.CauseDeviceRemoved)
	wantIn(t, once.Reason, "no retry is left")
}

func TestReservedRoles(t *testing.T)      { inFakes(t, reservedRoles) }
func TestMesosReservedRoles(t *testing.T) { reservedRoles(t, realLab(t)) }

func reservedRoles(t *testing.T, l *lab) {
	n := l.addNode("only", map[string]float64{"*": 2, "lab": 2, "ops": 1})
	n.plug(1)
	lab := l.schedule("lab", "--role", "lab")
	wantEqual(t, "the cpus that lab's jobs could have", lab.ready(1, 1).Agents[0].Resources["cpus"], 3.89)
	// With the executor and the capacity task, this takes all that is reserved.
	small := lab.reaches(lab.submit("--cpus 1.89", forever), jobs.Running)

	// So all that is unreserved is left for another framework.
	ops := l.schedule("ops", "--role", "ops")
	other := ops.reaches(ops.submit("--cpus 2.89 --device card", forever), jobs.Running)
	lab.ready(1, 0)
	lab.kill(small)
	whole := lab.submit("--cpus 3.89 --mem 5GiB --ports 2 --device card", `echo $HOTBAY_PORTS`)
	wantEqual(t, "whether no agent could run it", lab.waits(whole, "held by task "+other.Last().Task).Unmet, false)
	ops.kill(other)
	wantEqual(t, "its attempts", len(lab.reaches(whole, jobs.Finished).Attempts), 1)
	out, _ := output(t, lab.hotbay("logs", fmt.Sprint(whole.ID)), 0)
	wantEqual(t, "its ports", out, "31000,31001\n")
	wantIn(t, lab.submit("--cpus 3.891", "true").Reason, "no agent could run it", "3.89 for tasks")
}

func TestOneExecutorServesSeveralRoles(t *testing.T)      { inFakes(t, severalRoles) }
func TestMesosOneExecutorServesSeveralRoles(t *testing.T) { severalRoles(t, realLab(t)) }

func severalRoles(t *testing.T, l *lab) {
	n := l.addNode("only", map[string]float64{"lab": 1, "ops": 1})
	s := l.schedule("both", "--role", "lab,ops")
	s.reaches(s.submit("--cpus 0.8", forever), jobs.Running)
	s.crash()
	s.start()
	wantEqual(t, "its attempts", len(s.reaches(s.submit("--cpus 0.8", forever), jobs.Running).Attempts), 1)
	wantEqual(t, "the executors that were started", len(n.executorLogs()), 1)
}

func TestOneCardServesAQueueWithoutARace(t *testing.T) {
	inFakes(t, func(t *testing.T, l *lab) {
		n := l.plainNode("only")
		n.configure("report_budget: 4KiB")
		s := l.schedule("lab")
		s.ready(1, 0)
		var queue []jobs.Job
		var want []string
		for i := range 20 {
			queue, want = append(queue, s.submit("--device card --cpus 0.1 --retries 0", l.noted(fmt.Sprint(i))+"; sleep 0.06")), append(want, fmt.Sprint(i))
		}
		urgent := s.submit("--device card --cpus 0.1 --retries 0 --priority 1", l.noted("urgent"))
		n.plug(1)
		for _, job := range append(queue, urgent) {
			s.reaches(job, jobs.Finished)
		}
		wantEqual(t, "the order", strings.Join(l.journal(), " "), "urgent "+strings.Join(want, " "))
		wantIn(t, readFile(n.executorLogs()[0]), "cause=rotated")
	})
}

func TestALargeRequestIsNotStarved(t *testing.T) {
	for name, c := range map[string]struct{ small, large string }{
		"cards": {"--device card --cpus 0.1", "--device card:2 --cpus 0.1"},
		"cpus":  {"--cpus 1.5", "--cpus 3"},
	} {
		t.Run(name, func(t *testing.T) {
			l := fakeLab(t, fakemaster.Options{})
			n := l.plainNode("only")
			n.plug(1)
			n.plug(2)
			s := l.schedule("lab")
			s.ready(1, 2)
			s.reaches(s.submit(c.small, l.gated("first")), jobs.Running)
			large, later := s.submit(c.large, l.gated("large")), s.submit(c.small, l.noted("later"))
			s.waits(later, "earmarked")
			// What the large one does not need is not kept from others.
			if name == "cards" {
				s.reaches(s.submit("--cpus 3", "true"), jobs.Finished)
			}
			l.open("first")
			s.reaches(large, jobs.Running)
			l.open("large")
			s.reaches(later, jobs.Finished)
			wantEqual(t, "the order", strings.Join(l.journal(), " "), "first large later")
		})
	}
}

func TestProjectsTakeTurns(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n := l.plainNode("only")
	s := l.schedule("lab", l.policy("projects: {early: {members: [ME]}, late: {members: [ME]}}")...)
	var queue []jobs.Job
	for _, project := range []string{"early", "early", "early", "late"} {
		queue = append(queue, s.submit("--device card --project "+project, l.noted(project)))
	}
	n.plug(1)
	for _, job := range queue {
		s.reaches(job, jobs.Finished)
	}
	wantEqual(t, "the order", strings.Join(l.journal(), " "), "early late early early")
}

func TestWhereChoosesTheAgent(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("a")
	l.plainNode("b")
	spared := l.plainNode("c")
	s := l.schedule("lab", "--where", "rack!=c")
	s.ready(2, 0)
	for where, want := range map[string]string{"rack=a": "a", "rack=b": "b", "hostname~b*": "b"} {
		wantEqual(t, "the agent for "+where, s.reaches(s.submit("--where "+where, "true"), jobs.Finished).Last().Hostname, want)
	}
	wantEqual(t, "whether no agent could run it", s.submit("--where rack=c", "true").Unmet, true)
	wantEqual(t, "the executors on the agent that is not wanted", len(spared.executorLogs()), 0)
}

func TestAnIdleSchedulerSuppressesOffersAndStillFindsNewAgents(t *testing.T) {
	inFakes(t, func(t *testing.T, l *lab) {
		l.plainNode("old")
		s := l.schedule("lab")
		s.ready(1, 0)
		eventually(t, "it has suppressed offers", func() bool { return l.fake.Calls(wire.CallSuppress) > 0 })
		l.plainNode("new").plug(1)
		wantEqual(t, "the agent", s.reaches(s.submit("--device card", "true"), jobs.Finished).Last().Hostname, "new")
	})
}

func TestSchedulersSideBySideShareACard(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n := l.plainNode("only")
	services := []*service{l.schedule("lab", "--role", "lab"), l.schedule("ops", "--role", "ops")}
	var queue []jobs.Job
	for i := range 12 {
		queue = append(queue, services[i%2].submit("--device card --cpus 0.1 --retries 100", l.noted("in")+"; sleep 0.02; "+l.noted("out")))
	}
	n.plug(1)
	var attempts []int
	for i, job := range queue {
		attempts = append(attempts, len(services[i%2].reaches(job, jobs.Finished).Attempts))
	}
	t.Log("attempts:", attempts)
	if got := l.journal(); !slices.Equal(got, slices.Repeat([]string{"in", "out"}, 12)) {
		t.Errorf("the jobs did not each run once and alone: %s", got)
	}
}

func TestABrokenExecutorIsNamed(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	l.racy = true
	n := l.plainNode("only")
	n.configure("clases: {}")
	s := l.schedule("lab")
	job := s.waits(s.submit("", "true"), "clases: unknown key")
	_, notes := output(t, s.hotbay("devices"), 0)
	wantIn(t, notes, "only takes no job now", "clases: unknown key")
	n.configure("")
	wantEqual(t, "its attempts", len(s.reaches(job, jobs.Finished).Attempts), 1)
}
