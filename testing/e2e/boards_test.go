package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// bench is a lab with one node, which has the cards bert and ernie.
type bench struct {
	*service
	node        *node
	bert, ernie testbed.Card
}

// newBench takes keys of the class, in which DIR is the node's folder.
func newBench(l *lab, keys string, flags ...string) *bench {
	l.t.Helper()
	b := &bench{node: l.plainNode("only")}
	b.bert, b.ernie = b.node.plug(1), b.node.plug(2)
	var lines string
	for line := range strings.Lines(strings.ReplaceAll(keys, "DIR", b.node.dir)) {
		lines += "    " + line
	}
	b.node.configure(fmt.Sprintf("%s\ndevices:\n  %s: {name: bert, attributes: {soc: stm32}}\n  %s: {name: ernie}", lines, b.bert.ID, b.ernie.ID))
	b.service = l.schedule("lab", flags...)
	b.ready(1, 2)
	return b
}

// shows waits until a device has that state, with the text in its reason.
func (b *bench) shows(name string, state api.State, reason string) (d api.Device) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s is %s with %q", name, state, reason), func() bool {
		cluster, err := b.Cluster(context.Background())
		must(b.t, err)
		for _, a := range cluster.Agents {
			d, _ = api.Report{Devices: a.Devices, Missing: a.Missing}.Find(name)
		}
		return d.State == state && strings.Contains(d.Reason, reason)
	})
	return d
}

func (b *bench) says(status int, args ...string) string {
	b.t.Helper()
	stdout, stderr := output(b.t, b.hotbay(args...), status)
	return stdout + stderr
}

func (b *bench) saysOnHost(args ...string) string {
	b.t.Helper()
	stdout, stderr := output(b.t, b.node.hotbay(args...), 0)
	return stdout + stderr
}

func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

func inPlainLab(t *testing.T) *lab {
	t.Helper()
	return fakeLab(t, fakemaster.Options{})
}

func TestANameWorksWhereverAnIDDoes(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	for request, want := range map[string]string{
		"card,id=ernie": "ernie", "card,id!=bert": "ernie", "card,name=ernie": "ernie", "card,soc=stm32": "bert", `{"class":"card","ids":["ernie"]}`: "ernie",
	} {
		wantEqual(t, "the card for "+request, b.says(0, "run", "--device", request, "--", "sh", "-c", "echo $HOTBAY_DEVICE_NAMES"), want+"\n")
	}
	job := b.reaches(b.submit("--device card,id=bert", forever), jobs.Running)
	b.shows("bert", api.Claimed, "")
	wantIn(t, squeezed(b.says(0, "jobs", fmt.Sprint(job.ID))), "only bert")
	wantIn(t, squeezed(b.says(0, "devices")), fmt.Sprintf("only bert %s card claimed %d ", b.bert.ID, job.ID))
	wantIn(t, squeezed(b.saysOnHost("explain", "card,id=ernie")), "ernie chosen", "bert no its id is bert")
	eventually(t, "the history has the job", func() bool {
		out, _ := b.node.hotbay("devices", "--history", "bert").Output()
		return strings.Contains(string(out), job.Last().Task)
	})
	b.kill(job)

	wantIn(t, b.saysOnHost("cordon", "ernie", "--reason", strings.Repeat("its fan is loud, ", 12)), "ernie is cordoned")
	b.shows("ernie", api.Cordoned, "fan")
	job = b.waits(b.submit("--device card,id=ernie", "true"), "ernie: it is cordoned (its fan")
	for line := range strings.Lines(b.says(0, "devices")) {
		if width := utf8.RuneCountInString(strings.TrimSuffix(line, "\n")); width > 100 {
			t.Errorf("%q has %d columns", line, width)
		}
	}
	b.saysOnHost("uncordon", "ernie")
	b.reaches(job, jobs.Finished)

	b.saysOnHost("reserve", "--device", "bert", "--user", "nobody", "--id", "mine")
	b.shows(b.bert.ID, api.Reserved, "mine")
	wantIn(t, squeezed(b.saysOnHost("reserve", "list")), "mine bert user:nobody")
	b.waits(b.submit("--device crad", "true"), "did you mean card?")
	b.waits(b.submit("--device bert", "true"), "did you mean card,id=bert?")
}

func TestANamedDeviceThatIsAbsentIsMissing(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	b.node.pull(b.bert)
	missing := b.shows("bert", api.Missing, "not plugged in")
	wantEqual(t, "its class and attribute", missing.Class+" "+missing.Attributes["soc"], "card stm32")
	job := b.waits(b.submit("--device card,soc=stm32", "true"), "bert is missing")
	eventually(t, "a process that has never seen it knows when it was there", func() bool {
		var report api.Report
		must(t, json.Unmarshal([]byte(b.saysOnHost("devices", "--json")), &report))
		return len(report.Missing) == 1 && report.Missing[0].LastSeen.Equal(missing.LastSeen) && !missing.LastSeen.IsZero()
	})
	wantIn(t, squeezed(b.says(0, "devices")), "bert "+b.bert.ID+" card missing", "last seen "+missing.LastSeen.Local().Format("2006-01-02 15:04"))
	b.node.plug(1)
	b.reaches(job, jobs.Finished)
}

func TestTheNearestMissIsOnAnotherAgentThanTheFirst(t *testing.T) {
	l := inPlainLab(t)
	l.plainNode("a-head")
	l.plainNode("b-small").plug(1)
	large := l.plainNode("c-large")
	large.plug(2)
	large.plug(3)
	s := l.schedule("lab")
	s.ready(3, 3)
	s.waits(s.submit("--device card:5", "true"), "on c-large, 5 of class card wanted, and it has 2")
}

func TestAJobThatLosesTwoDevicesIsNotGivenAThird(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	b.node.plug(3)
	b.ready(1, 3)
	job := b.submit("--device card", forever)
	for i, card := range []testbed.Card{b.bert, b.ernie} {
		job = b.until(job, "has "+card.ID, func(j jobs.Job) bool { return j.State == jobs.Running && len(j.Attempts) == i+1 })
		wantEqual(t, "its card", job.Last().Devices[0], card.ID)
		b.node.pull(card)
	}
	job = b.reaches(job, jobs.Failed)
	wantIn(t, job.Reason, "ernie was unplugged", "not given a third")
	wantEqual(t, "its attempts", len(job.Attempts), 2)
}

func TestAClassGivesItsReplugWaitToRequests(t *testing.T) {
	b := newBench(inPlainLab(t), "replug_wait: 1h")
	job := b.reaches(b.submit("--device card,id=bert --retries 0", b.gated("job")), jobs.Running)
	b.node.pull(b.bert)
	wantEqual(t, "its holder", b.shows("bert", api.Missing, "").Holders[0].Task, job.Last().Task)
	b.node.plug(1)
	b.shows("bert", api.Claimed, "")
	b.open("job")
	b.reaches(job, jobs.Finished)

	hasty := b.reaches(b.submit("--device card,id=ernie,wait:1ms --retries 0", forever), jobs.Running)
	b.node.pull(b.ernie)
	wantEqual(t, "the cause", b.reaches(hasty, jobs.Failed).Cause, api.CauseDeviceRemoved)
}

func TestAJobGivesUpAfterItsWaitTimeout(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	wantIn(t, b.says(125, runArgs("--device card:3 --wait-timeout 300ms", "true")...), "it has waited for 300ms", "3 of class card wanted")
	job, err := b.Job(context.Background(), 1)
	must(t, err)
	wantEqual(t, "the cause", job.Cause, jobs.CauseWaitTimeout)
}

func TestEachRunsOnEveryDeviceAndSumsUp(t *testing.T) {
	b := newBench(inPlainLab(t), "")
	d := b.desk(`printf '#!/bin/sh\necho $HOTBAY_DEVICE_NAMES >result; printf tested; test $HOTBAY_DEVICE_NAMES != "$1"' >test.sh; chmod +x test.sh`)
	wantIn(t, squeezed(d.shell("hotbay run --each --device card --get result -- ./test.sh")), "bert: tested", "ernie: tested", "bert only finished", "ernie only finished")
	wantEqual(t, "the files", d.read("bert/result")+d.read("ernie/result"), "bert\nernie\n")
	out, complaint := output(t, d.command("hotbay run --each --device card -- ./test.sh ernie"), 1)
	wantIn(t, squeezed(out)+complaint, "bert only finished", "ernie only failed 4 the command exited with status 1", "succeeded on 1 of 2")
	if out := d.shell("hotbay run --each --device card,soc=stm32 -- true"); strings.Contains(out, "ernie") {
		t.Errorf("ernie does not fit: %s", out)
	}

	b.saysOnHost("cordon", "bert")
	b.shows("bert", api.Cordoned, "")
	wantIn(t, squeezed(d.shell("hotbay run --each --device card -- true")), "bert only cordoned", "ernie only finished")
	b.saysOnHost("uncordon", "bert")
	b.node.pull(b.ernie)
	b.shows("ernie", api.Missing, "")
	b.shows("bert", api.Free, "")
	out, _ = output(t, d.command("hotbay run --each --json --device card -- true"), 1)
	var summary struct {
		Devices []struct{ Name, Result string }
	}
	must(t, json.Unmarshal([]byte(out), &summary))
	wantEqual(t, "the summary", fmt.Sprint(summary.Devices), "[{bert finished} {ernie missing}]")
	wantIn(t, b.says(125, "run", "--each", "--device", "crad", "true"), "no device fits; did you mean card?")
	wantIn(t, b.says(125, "run", "--each", "--device", "card:2", "true"), "no count")
}

func TestALeaseHoldsABoardForManyCommands(t *testing.T) { leases(t, inPlainLab(t)) }

func TestMesosALeaseHoldsABoardForManyCommands(t *testing.T) { leases(t, realLab(t)) }

func leases(t *testing.T, l *lab) {
	must(t, os.WriteFile(l.dir+"/policy.yaml", []byte("max_lease: 2h"), 0o644))
	b := newBench(l, "", "--policy", l.dir+"/policy.yaml")
	d := b.desk("echo firmware >fw.bin")
	session := strings.ReplaceAll(example(t, "docs/reference/boards.md", "\n(job=.*?)```"), "board", "card,id=bert")
	wantIn(t, d.shell(session), "fw.bin\n", "has bert on")
	first, err := b.Job(context.Background(), 1)
	must(t, err)
	wantEqual(t, "its length", first.Lease, api.Duration(90*time.Minute))
	b.reaches(first, jobs.Killed)

	id := strings.TrimSpace(d.shell("hotbay lease --device card,id=bert --for 90m"))
	waiting := b.waits(b.submit("--device card,id=bert", "true"), "held by")
	wantIn(t, b.says(0, "jobs", id), "left, until")
	wantIn(t, b.says(1, "lease", id, "--extend", "31m"), "at most 30m0s")
	wantIn(t, b.says(1, "lease", "--device", "card", "--for", "3h"), "the limit is 2h0m0s")
	wantIn(t, b.says(1, "lease", fmt.Sprint(waiting.ID), "--extend", "1m"), "is not a lease")
	b.node.pull(b.bert)
	b.shows("bert", api.Missing, "")
	b.node.plug(1)
	b.crash()
	b.start()
	d.shell("hotbay exec " + id + ` -- sh -c 'until test -e $HOTBAY_DEVICE_NODES; do sleep 0.05; done'`)
	wantIn(t, b.says(0, "lease", id), "has bert on")
	d.shell("hotbay kill " + id)
	b.reaches(waiting, jobs.Finished)

	short := b.reaches(b.detach(b.hotbay("lease", "-d", "--json", "--device", "card", "--for", "1s")), jobs.Finished)
	wantEqual(t, "the cause", short.Cause, jobs.CauseLeaseExpired)
	wantIn(t, b.says(1, "lease", fmt.Sprint(short.ID), "--extend", "1m"), "is over: its lease of 1s has expired")
	b.ready(1, 2)
}
