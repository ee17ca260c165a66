package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

// lists waits until "hotbay nodes" has the text, whatever its spacing.
func (s *service) lists(text string) {
	s.t.Helper()
	var table string
	defer func() {
		if s.t.Failed() {
			s.t.Log(table)
		}
	}()
	eventually(s.t, "hotbay nodes has "+text, func() bool {
		table = told(s.t, s.hotbay("nodes"), 0)
		return strings.Contains(squeezed(table), text)
	})
}

func TestADrainOutlivesItsScheduler(t *testing.T)      { drains(t, inPlainLab(t)) }
func TestMesosADrainOutlivesItsScheduler(t *testing.T) { drains(t, realLab(t)) }

func drains(t *testing.T, l *lab) {
	b := newBench(l, "")
	name := b.ready(1, 2).Agents[0].Hostname
	b.lists(name + " ready 0 3.89/3.89 7.7GiB/7.7GiB card 2/2")
	running := b.reaches(b.submit("--cpus 1 --mem 1GiB --device card", b.gated("running")), jobs.Running)
	b.lists(name + " ready 1 2.89/3.89 6.7GiB/7.7GiB card 1/2")

	wantIn(t, b.says(0, "drain", name, "--reason", "new driver"), "takes no new job", "still run there: 1")
	next := b.waits(b.submit("", b.noted("next")), "has drained it: new driver")
	b.crash()
	b.start()
	b.lists(name + " draining 1 ")
	wait := b.hotbay("drain", name, "--wait")
	skipTo := follow(t, wait)
	skipTo("still run there: 1")
	b.open("running")
	skipTo("is drained")
	must(t, wait.Wait())
	b.reaches(running, jobs.Finished)
	b.lists(name + " drained 0 3.89/3.89")
	b.waits(next, "has drained it: new driver")
	wantEqual(t, "what has run", strings.Join(b.journal(), " "), "running")

	b.says(0, "undrain", name)
	b.reaches(next, jobs.Finished)
	wantIn(t, b.says(1, "undrain", name), "is not drained")
	wantIn(t, b.says(1, "drain", "elsewhere"), `there is no node "elsewhere"`)
	wantIn(t, b.says(1, "drain", ""), `"" is not a name`)
	wantIn(t, b.says(1, "drain", name, "--reason", strings.Repeat("x", 1001)), "the limit is 1000")
}

func TestADrainIsForAdminsAndForOneNode(t *testing.T) {
	confinedModes(t)
	l := inPlainLab(t)
	l.plainNode("a")
	l.plainNode("b")
	s := l.schedule("lab", l.policy("version: 1\nadmins: [daemon]")...)
	s.ready(2, 0)
	wantIn(t, told(t, s.as(nobody, "drain", "a"), 1), "only an admin")
	told(t, s.as(daemon, "drain", "a"), 0)
	wantIn(t, told(t, s.as(nobody, "undrain", "a"), 1), "only an admin")
	wantIn(t, told(t, s.as(nobody, "nodes"), 0), "daemon has drained it")
	wantEqual(t, "its node", s.reaches(s.submit("", "true"), jobs.Finished).Last().Hostname, "b")

	s.crash()
	must(t, os.WriteFile(l.dir+"/lab/drains.json", []byte("{"), 0o600))
	wantIn(t, told(t, s.hotbay(s.flags...), 1), "drains.json is damaged")
}

// maintain plans a window that has no end on the lab's one node or, with a zero time, calls it off.
func (l *lab) maintain(from time.Time) {
	l.t.Helper()
	window := &mesos.Unavailability{Start: mesos.TimeInfo{Nanoseconds: from.UnixNano()}}
	windows := fmt.Sprintf(`{"machine_ids":[{"hostname":"localhost","ip":"127.0.0.1"}],"unavailability":{"start":{"nanoseconds":%d}}}`, from.UnixNano())
	if from.IsZero() {
		window, windows = nil, ""
	}
	if l.fake != nil {
		l.fake.Maintain(l.nodes[0].id, window)
		return
	}
	must(l.t, operate(l.master, `{"type":"UPDATE_MAINTENANCE_SCHEDULE","update_maintenance_schedule":{"schedule":{"windows":[`+windows+`]}}}`))
}

// hearsAnswer waits until the master has had an inverse offer answered with ACCEPT or DECLINE.
func (l *lab) hearsAnswer(answer string) {
	l.t.Helper()
	eventually(l.t, "the master has heard "+answer, func() bool {
		if l.fake != nil {
			return l.fake.Calls(wire.CallType(answer+"_INVERSE_OFFERS")) > 0
		}
		resp, err := http.Get("http://" + l.master + "/maintenance/status")
		must(l.t, err)
		defer resp.Body.Close()
		status, err := io.ReadAll(resp.Body)
		must(l.t, err)
		return strings.Contains(string(status), answer)
	})
}

func TestNoJobRunsIntoMaintenance(t *testing.T)      { inFakes(t, maintenance) }
func TestMesosNoJobRunsIntoMaintenance(t *testing.T) { maintenance(t, realLab(t)) }

func maintenance(t *testing.T, l *lab) {
	l.plainNode("only")
	s := l.schedule("lab")
	s.ready(1, 0)
	endless := s.reaches(s.submit("", s.gated("endless")), jobs.Running)
	l.maintain(time.Now().Add(2 * time.Hour))
	l.hearsAnswer("DECLINE")
	s.lists("maintenance begins at")

	long := s.waits(s.submit("--time 3h", s.noted("long")), "maintenance begins at")
	unlimited := s.waits(s.submit("", s.noted("unlimited")), "only tasks with a shorter time limit")
	short := s.reaches(s.submit("--time 1h", s.gated("short")), jobs.Running)
	s.open("endless")
	s.reaches(endless, jobs.Finished)
	l.maintain(time.Now().Add(90 * time.Minute))
	l.hearsAnswer("ACCEPT")

	l.maintain(time.Now().Add(-time.Minute))
	s.lists("maintenance 1 ")
	during := s.waits(s.submit("--time 1s", s.noted("during")), "maintenance")
	wantEqual(t, "the attempts of those that would run into it", len(s.waits(long, "").Attempts)+len(s.waits(unlimited, "").Attempts), 0)
	s.kill(during)

	// What a job frees is offered at once, and an offer tells that the window is gone.
	l.maintain(time.Time{})
	s.open("short")
	for _, job := range []jobs.Job{short, long, unlimited} {
		s.reaches(job, jobs.Finished)
	}
}

func (l *lab) operateOn(agent, call string) {
	l.t.Helper()
	must(l.t, operate(l.master, fmt.Sprintf(`{"type":%q,%q:{"agent_id":{"value":%q}}}`, call, strings.ToLower(call), agent)))
}

func TestADeactivatedAgentIsShownAsSuch(t *testing.T) {
	l := inPlainLab(t)
	deactivated(t, l, func(id string, off bool) { l.fake.Deactivate(mesos.ID{Value: id}, off) })
}

func TestMesosADeactivatedAgentIsShownAsSuch(t *testing.T) {
	l := realLab(t)
	s, agent := deactivated(t, l, func(id string, off bool) {
		if off {
			l.operateOn(id, "DEACTIVATE_AGENT")
		} else {
			l.operateOn(id, "REACTIVATE_AGENT")
		}
	})
	l.operateOn(agent, "DRAIN_AGENT")
	s.lists("Mesos has drained it")
	s.waits(s.submit("", "true"), "Mesos has drained it")
	s.crash()
	s.start()
	s.lists("localhost deactivated 0 - - - Mesos has drained it")
	l.operateOn(agent, "REACTIVATE_AGENT")
	s.lists("localhost ready ")
}

func deactivated(t *testing.T, l *lab, set func(agent string, off bool)) (_ *service, agent string) {
	l.plainNode("only")
	s := l.schedule("lab")
	agent = s.ready(1, 0).Agents[0].ID
	set(agent, true)
	s.lists("deactivated 0 3.89/3.89 7.7GiB/7.7GiB - Mesos has deactivated it")
	job := s.waits(s.submit("", "true"), "Mesos has deactivated it")
	wantIn(t, told(t, s.hotbay("devices"), 0), "takes no job now: Mesos has deactivated it")
	set(agent, false)
	s.reaches(job, jobs.Finished)
	s.lists(" ready 0 ")
	return s, agent
}
