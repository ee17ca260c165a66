package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestTodaysSchedulerTakesOverFromTheReleases(t *testing.T) {
	takesOver(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosTodaysSchedulerTakesOverFromTheReleases(t *testing.T) {
	takesOver(t, realLab(t))
}

func takesOver(t *testing.T, l *lab) {
	release := needRelease(t)
	n := l.plainNode("only")
	card := n.plug(1)
	l.release = string(release)
	s := l.schedule("lab", l.policy("projects: {optics: {members: [ME], weight: 2}}")...)
	finished := s.reaches(s.submit("--name first --project optics --env A=b --time 1h --priority 3 --device card", "echo $A"), jobs.Finished)
	failed := s.reaches(s.submit("--retries 0", "exit 7"), jobs.Failed)
	running := s.reaches(s.submit("--retries 0 --device card", l.gated("running")), jobs.Running)
	waiting := s.waits(s.submit("--retries 0 --device card", l.noted("waiting")), "held by")
	list := fmt.Sprint("jobs --json ", finished.ID, failed.ID, running.ID, waiting.ID)
	stored := release.ask(s, list)

	// With the same program on the agents, the ExecutorInfo must be the very same.
	s.crash()
	l.release = ""
	s.start("--executor", release.executor())
	s.waits(waiting, "held by")
	s.reaches(running, jobs.Running)
	for _, client := range []programs{release, today()} {
		wantWhole(t, stored, client.ask(s, list), "revision", "reason")
		wantEqual(t, "the output of an old job", client.ask(s, fmt.Sprint("logs ", finished.ID)), "b\n")
		wantEqual(t, "the output of a new job", client.ask(s, "run --retries 0 echo hello"), "hello\n")
	}
	wantEqual(t, "the executors", len(n.executorLogs()), 1)

	s.crash()
	s.start()
	s.reaches(s.submit("--retries 0", "true"), jobs.Finished)
	wantEqual(t, "the executors after their upgrade", len(n.executorLogs()), 2)
	s.waits(waiting, "held by")
	l.open("running")
	wantEqual(t, "the attempts of the job that ran on", len(s.reaches(running, jobs.Finished).Attempts), 1)
	wantEqual(t, "the card of the job that waited", s.reaches(waiting, jobs.Finished).Last().Devices[0], card.ID)
	wantEqual(t, "the starts", strings.Join(l.journal(), " "), "running waiting")
}

func TestEachSchedulerRunsTheOthersExecutorOnOneHost(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	release := needRelease(t)
	l.plainNode("only").plug(1)
	current := l.schedule("today", "--executor", release.executor())
	l.release = string(release)
	old := l.schedule("release", "--executor", today().executor())

	for i, pair := range [][2]*service{{old, current}, {current, old}} {
		gate := fmt.Sprint("holder", i)
		holder := pair[0].reaches(pair[0].submit("--device card", l.gated(gate)), jobs.Running)
		rival := pair[1].waits(pair[1].submit("--device card", "true"), "held by")
		l.open(gate)
		pair[0].reaches(holder, jobs.Finished)
		pair[1].reaches(rival, jobs.Finished)

		for _, client := range []programs{release, today()} {
			out, _ := output(t, client.runs(pair[0].hotbay(runArgs("--retries 0", "echo out; exit 7")...)), 7)
			wantEqual(t, "the job's output", out, "out\n")
			wantIn(t, client.ask(pair[0], "devices"), "card-")
			doomed := pair[0].reaches(pair[0].submit("", forever), jobs.Running)
			client.ask(pair[0], fmt.Sprint("kill ", doomed.ID))
			pair[0].reaches(doomed, jobs.Killed)
		}
	}
}

// The ContainerInfo has changed since the release. Mesos would refuse the new
// one under the id of a running executor, and so does the fake.
func TestAnExecutorFromTheReleasesImageIsReplacedAndNotReused(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	release := needRelease(t)
	n := l.plainNode("only")
	l.release = string(release)
	s := l.schedule("lab", "--executor-image", ownImage, "--executor", today().executor())
	running := s.reaches(s.submit("--retries 0", l.gated("running")), jobs.Running)
	s.crash()
	l.release = ""
	s.start()
	s.reaches(s.submit("--retries 0", "true"), jobs.Finished)
	wantEqual(t, "the executors", len(n.executorLogs()), 2)
	l.open("running")
	s.reaches(running, jobs.Finished)
}
