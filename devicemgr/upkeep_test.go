package devicemgr

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

func (s *site) openChecked(ref string) member {
	m := s.open(ref)
	m.SetChain(s.t.Context(), Chain{Classes: map[string]Class{"card": {Source: s.bus, Check: &Check{Command: []string{"/check"}}}}})
	return m
}

func TestACheckStaysDueWhenItsExecutorDies(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 0), cardAt("b", "2", 1))
	first := s.openChecked("first")
	claim := first.claim(named("a"))
	must(t, first.Upkeep().NoteResult(t.Context(), claim, "work", true))
	must(t, claim.Release())
	must(t, first.close())

	next := s.openChecked("next")
	next.shows("a=claimed b=free")
	if _, err := next.try(named("a")); err == nil {
		t.Error("a task has got it ahead of its check")
	}
	due, _ := next.Upkeep().DueChecks()
	if len(due) != 1 || due[0].Device.ID != "a" {
		t.Fatalf("due: %+v", due)
	}
	claims, err := next.Claim(t.Context(), Want{ForCheck: true, Requests: []api.Request{named("a")}})
	must(t, err)
	must(t, next.Upkeep().NoteCheck(t.Context(), "a", "broken"))
	must(t, claims[0].Release())
	next.shows("a=unhealthy b=free")
	// Without a check, nothing could bring it back.
	s.open("unchecked").shows("a=free b=free")
}

func TestDamagedRecordsWithholdOnlyWhatDependsOnThem(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 0))
	path := filepath.Join(s.dir, "devices.json")
	must(t, os.WriteFile(path, []byte(`{"version":2}`), 0o644))
	s.open("plain").shows("a=free", "from a later release")
	checked := s.openChecked("checked")
	checked.shows("a=unknown", "from a later release")
	if err := checked.Upkeep().NoteCheck(t.Context(), "a", ""); err == nil {
		t.Error("the file was overwritten")
	}
}

func TestAHeldKitClosesItsPortToOtherClasses(t *testing.T) {
	kit := cardAt("kit", "1-2", 0)
	kit.KitPorts = []string{"1-2"}
	s := newSite(t, kit)
	m := s.open("only")
	m.claim(patient("kit"))
	// The kit's own scan has yet to see its new part.
	s.set(nil, kit, cardAt("part", "1-2.3", 1), cardAt("stranger", "1-23", 2))
	m.scan()
	m.shows("kit=claimed part=claimed stranger=free")
}

func TestAKitIsWithheldWhileAHeldCardInItResets(t *testing.T) {
	kit := cardAt("kit", "1-2", 0)
	kit.KitPorts = []string{"1-2"}
	s := newSite(t, kit, cardAt("inner", "1-2.3", 1))
	m := s.open("only")
	claim := m.claim(patient("inner"))
	s.set(nil, kit)
	m.scan()
	syncs(t, claim, "[]away")
	m.shows("kit=claimed")
}

func TestANodeThatIsMadeAnewIsGrantedAnew(t *testing.T) {
	kit := cardAt("kit", "1-2", 0, 1)
	s := newSite(t, kit)
	m := s.open("only")
	claim := m.claim(named("kit"))
	kit.Nodes = slices.Clone(kit.Nodes)
	kit.Nodes[1].Instance = "another"
	s.set(nil, kit)
	m.scan()
	syncs(t, claim, "[0] [0 1]")
}

// relay notes what it is asked for.
type relay struct{ calls []bool }

func (r *relay) Switch(_ context.Context, on bool, _ api.Device) error {
	r.calls = append(r.calls, on)
	return nil
}

func TestWhoMaySwitchWhat(t *testing.T) {
	onPort := func(id string, minor uint32) Device {
		d := cardAt(id, "1-2", minor)
		d.Attributes = map[string]string{"port": "1-2"}
		return d
	}
	s, power := newSite(t, onPort("a", 0)), new(relay)
	m := s.open("only")
	m.SetChain(t.Context(), Chain{Classes: map[string]Class{"card": {Source: s.bus, Power: power}}})
	claim := m.claim(patient("a"))
	try := func(action api.PowerAction, device, task, refusal string) {
		t.Helper()
		err := m.Upkeep().Power(t.Context(), api.PowerRequest{Device: device, Action: action, Task: task})
		if (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%s %s for %q: got %v, want %q", action, device, task, err, refusal)
		}
	}
	try(api.PowerOff, "card-port-9-9", "", "knows no device")
	try(api.PowerOff, "a", "stranger", "not the only holder")
	try(api.PowerOff, "a", "", "")
	try(api.PowerOn, "a", "job", "only an admin")
	try(api.PowerOn, "a", "", "")

	// Its task ends with no word, as when its executor dies.
	try(api.PowerOff, "a", "job", "")
	must(t, m.Upkeep().RestorePower(t.Context(), ""))
	must(t, claim.Release())
	m.shows("a=unhealthy")
	must(t, m.Upkeep().RestorePower(t.Context(), ""))
	m.shows("a=free")

	s.set(nil, onPort("b", 1))
	m.scan()
	try(api.PowerCycle, "a", "", "b is on its port now")
	if got := fmt.Sprint(power.calls); got != "[false true false true]" {
		t.Errorf("the relay got %s", got)
	}
}

func TestANameThatIsAnotherDevicesIDIsLeftOut(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 0), cardAt("b", "2", 1))
	m := s.open("only")
	m.SetChain(t.Context(), Chain{Classes: map[string]Class{"card": {Source: s.bus}}, Labels: map[string]Label{"a": {Name: "b"}}})
	m.shows("a=free b=free", "a cannot have the name b")
	if got := m.claim(named("b")).Grants()[0].ID; got != "b" {
		t.Errorf("got %s", got)
	}
}
