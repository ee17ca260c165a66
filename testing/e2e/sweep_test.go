package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// detached queues a script, and returns the id that is printed.
func (s *service) detached(flags, script string) string {
	s.t.Helper()
	out, _ := output(s.t, s.hotbay(runArgs("-d "+flags, script)...), 0)
	_, err := jobs.ParseID(strings.TrimSuffix(out, "\n"))
	must(s.t, err)
	return strings.TrimSpace(out)
}

func (s *service) listed(flags ...string) []jobs.Job {
	s.t.Helper()
	out, _ := output(s.t, s.hotbay(append([]string{"jobs", "--json"}, flags...)...), 0)
	var list jobs.List
	must(s.t, json.Unmarshal([]byte(out), &list))
	return list.Jobs
}

func TestASweepUnderAQuotaSurvivesCrashes(t *testing.T) {
	sweepWithCrashes(t, fakeLab(t, fakemaster.Options{}))
}
func TestMesosASweepUnderAQuotaSurvivesCrashes(t *testing.T) { sweepWithCrashes(t, realLab(t)) }

func sweepWithCrashes(t *testing.T, l *lab) {
	const points, cards, quota, cpus = 200, 8, 6, 0.25
	l.racy = true
	n := l.plainNode("only")
	for i := range cards {
		n.plug(byte(i + 1))
	}
	s := l.schedule("lab", l.policy(fmt.Sprintf("users: {ME: {quota: {devices: {card: %d}}}}", quota))...)
	s.ready(1, cards)
	// Each point notes its start and its end. The first ones wait for the test.
	gate := fmt.Sprintf("until test -e %s/sweep.gate; do sleep 0.02; done", l.dir)
	script := strings.Join([]string{l.noted("+$HOTBAY_ARRAY_INDEX"), gate, l.noted("-$HOTBAY_ARRAY_INDEX")}, "; ")
	sweep := s.detached(fmt.Sprintf("--array 1-%d%%10 --device card --cpus %g --mem 64", points, cpus), script)
	final := s.detached("--after "+sweep, l.noted("final"))
	eventually(t, "the quota is used up", func() bool { return len(l.journal()) == quota })
	eventually(t, "the array says so", func() bool { return strings.Contains(s.listed(sweep)[0].Reason, "over quota") })
	wantEqual(t, "the jobs that are listed", len(s.listed()), 1+quota+1)

	l.open("sweep")
	for _, lines := range []int{points / 4, points, 3 * points / 2, 2 * points} {
		for seen := len(l.journal()); seen < lines; seen = len(l.journal()) {
			eventually(t, "the sweep goes on", func() bool { return len(l.journal()) > seen })
		}
		s.crash()
		s.start()
	}
	output(t, s.hotbay("wait", sweep, final), 0)

	journal := l.journal()
	wantEqual(t, "the last to run", journal[len(journal)-1], "final")
	wantEqual(t, "the journal's lines", len(journal), 2*points+1)
	for i := 1; i <= points; i++ {
		if !slices.Contains(journal, fmt.Sprint("+", i)) || !slices.Contains(journal, fmt.Sprint("-", i)) {
			t.Errorf("point %d has not run", i)
		}
	}
	running := 0
	for _, line := range journal {
		running += strings.Count(line, "+") - strings.Count(line, "-")
		if running > quota {
			t.Fatalf("%d points ran at once", running)
		}
	}

	var ran time.Duration
	for _, point := range s.listed("--array", sweep)[1:] {
		wantEqual(t, "a point's attempts", len(point.Attempts), 1)
		took := point.Last().Ended.Sub(point.Last().Started)
		if took <= 0 {
			t.Errorf("job %d has run for %s", point.ID, took)
		}
		ran += took
	}
	out, _ := output(t, s.hotbay("usage", "--class", "card", "--json"), 0)
	var usage jobs.Usage
	must(t, json.Unmarshal([]byte(out), &usage))
	const rounding = points * time.Millisecond
	if len(usage.Rows) != 1 || ran <= rounding ||
		math.Abs(usage.Rows[0].DeviceHours-ran.Hours()) > rounding.Hours() || math.Abs(usage.Rows[0].CPUHours-cpus*ran.Hours()) > rounding.Hours() {
		t.Errorf("the points have run for %g hours, and the usage is %s", ran.Hours(), out)
	}
}

func TestArraysAndDependenciesFromTheShell(t *testing.T) {
	_, s := fakeLab(t, fakemaster.Options{}).oneNode()
	run := s.hotbay(runArgs("--array 0-4:2 --get out", `echo "at $HOTBAY_ARRAY_INDEX" | tee out; exit $HOTBAY_ARRAY_INDEX`)...)
	run.Dir = t.TempDir()
	out, notes := output(t, run, 4)
	wantEqual(t, "the output", strings.Join(slices.Sorted(strings.Lines(out)), ""), "0: at 0\n2: at 2\n4: at 4\n")
	wantIn(t, notes, "index 2: job 3 failed", "job 1 failed: 1 of 3 finished, 2 failed")
	wantEqual(t, "a point's file", readFile(filepath.Join(run.Dir, "2", "out")), "at 2\n")
	out, _ = output(t, s.hotbay("jobs", "--array", "1", "--state", "finished"), 0)
	wantIn(t, out, "[0]", "of CPU and at most")
	_, notes = output(t, s.hotbay("logs", "1"), 1)
	wantIn(t, notes, "its points are jobs 2 to 4")

	never, rescue := s.detached("--after 1", "true"), s.detached("--after 1:failure,2", "exit 3")
	_, notes = output(t, s.hotbay("wait", never), 125)
	wantIn(t, notes, "it was to start once job 1 has succeeded, and that job has ended as failed")
	output(t, s.hotbay("wait", "2", rescue, "1"), 3)
	_, notes = output(t, s.hotbay(runArgs("--after 99", "true")...), 125)
	wantIn(t, notes, "there is no job 99")

	huge := s.detached("--array 1-100000 --name sweep-1 --device card", "true")
	s.detached("--name sweep-2 --device card", "true")
	other := s.detached("--name other --device card", "true")
	out, notes = output(t, s.hotbay("jobs", "--state", "waiting", "--limit", "2"), 0)
	wantIn(t, out, "sweep-1[1-100000]", "100000 waiting", "sweep-2")
	wantIn(t, notes, "--from "+other)
	_, notes = output(t, s.hotbay("kill", "--name", "", "--state", "waiting"), 1)
	wantIn(t, notes, "--name is empty")
	_, notes = output(t, s.hotbay("kill", "--name", "sweep-*"), 0)
	wantIn(t, notes, "killing 100001 jobs")
	output(t, s.hotbay("wait", huge), 125)
	wantEqual(t, "the jobs that still wait", len(s.listed("--state", "waiting")), 1)
}

func TestAServiceComesBackWithItsCard(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	n, s := l.oneNode()
	card := n.plug(1)
	service := s.submit("--service --retries 0 --device card", forever)
	for attempt := 1; attempt <= 2; attempt++ {
		s.reaches(service, jobs.Running)
		n.pull(card)
		s.waits(service, "no agent could run it")
		card = n.plug(byte(attempt + 1))
	}
	wantEqual(t, "its attempts", len(s.reaches(service, jobs.Running).Attempts), 3)
	s.kill(service)
}

func TestGraceComesBeforeALimitAndWithinThePolicy(t *testing.T) {
	l := fakeLab(t, fakemaster.Options{})
	_, s := l.oneNode(l.policy("{max_grace: 1h, user_quota: {time: 2h}}")...)
	_, notes := output(t, s.hotbay(runArgs("--grace 61m", "true")...), 125)
	wantIn(t, notes, "max_grace is 1h")
	_, notes = output(t, s.hotbay(runArgs("--time 3h", "true")...), 125)
	wantIn(t, notes, "over quota")

	// Only the SIGTERM can end this job within the test's patience.
	limited := s.reaches(s.submit("--time 10m1s --grace 10m", forever), jobs.Failed)
	wantEqual(t, "its cause", limited.Cause, api.CauseTimeLimit)
	wantEqual(t, "its exit code", *limited.ExitCode, 143)
	wantEqual(t, "the time limit that the quota gives", s.submit("", "true").Time, api.Duration(2*time.Hour))
}

func TestAShortJobBackfills(t *testing.T)      { backfill(t, fakeLab(t, fakemaster.Options{})) }
func TestMesosAShortJobBackfills(t *testing.T) { backfill(t, realLab(t)) }

func backfill(t *testing.T, l *lab) {
	n, s := l.oneNode()
	n.plug(1)
	n.plug(2)
	s.ready(1, 2)
	first := s.reaches(s.submit("--device card --time 1h", l.gated("first")), jobs.Running)
	large := s.until(s.submit("--device card:2", l.noted("large")), "has a start time", func(j jobs.Job) bool {
		return j.EstimatedStart.Equal(first.Last().Started.Add(time.Hour))
	})
	long := s.waits(s.submit("--device card --time 2h", l.noted("long")), "earmarked")
	s.reaches(s.submit("--device card --time 10m", l.noted("short")), jobs.Finished)
	eventually(t, "the list shows the queue", func() bool {
		out, _ := output(t, s.hotbay("jobs"), 0)
		return strings.Contains(out, "number 1 in the queue, should start by") && strings.Contains(out, "number 2 in the queue")
	})
	l.open("first")
	s.reaches(large, jobs.Finished)
	s.reaches(long, jobs.Finished)
	wantEqual(t, "the order", strings.Join(l.journal(), " "), "first short large long")
}
