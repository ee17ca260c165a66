package clustercmd

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/jobs"
)

func TestTheAgentIsTheOneThatHasTheDeviceOrElseThisHost(t *testing.T) {
	own, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	agent := func(id, hostname string, devices ...string) jobs.Agent {
		a := jobs.Agent{ID: id, Hostname: hostname}
		for _, device := range devices {
			a.Devices = append(a.Devices, api.Device{ID: device})
		}
		return a
	}
	here, a, b := agent("here", own+".example", "gpu0"), agent("a", "far-a", "gpu0", "bert"), agent("b", "far-b", "gpu0")
	node := coveredBy(api.Reservation{Node: true})
	for _, c := range []struct {
		agents      []jobs.Agent
		about       subject
		want, fault string
	}{
		{[]jobs.Agent{a, b, here}, deviceSubject("gpu0"), "here", ""},
		{[]jobs.Agent{a, b, here}, deviceSubject("bert"), "a", ""},
		{[]jobs.Agent{a, b, here}, deviceSubject("gone"), "here", ""},
		{[]jobs.Agent{a, b, here}, node, "here", ""},
		{[]jobs.Agent{b}, deviceSubject("gone"), "b", ""},
		{[]jobs.Agent{a, b}, deviceSubject("gpu0"), "", "on each of far-a, far-b"},
		{[]jobs.Agent{a, b}, deviceSubject("gone"), "", "no agent has a device gone"},
		{[]jobs.Agent{a, b}, node, "", "choose a node"},
		{nil, node, "", "no agent yet"},
	} {
		if got, err := choose(c.agents, c.about); got.ID != c.want || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%q among %d agents: got %q and %v, want %q or %q", c.about.what, len(c.agents), got.ID, err, c.want, c.fault)
		}
	}
}

func TestMomentsFromNow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		for text, want := range map[string]time.Duration{"+2h": 2 * time.Hour, "+2days": 48 * time.Hour, "2h": 0, "+-2h": 0, "+2": 0} {
			if got, err := parseMoment(text); (err != nil) != (want == 0) || err == nil && time.Until(got) != want {
				t.Errorf("%q: got %s, %v", text, got, err)
			}
		}
	})
}
