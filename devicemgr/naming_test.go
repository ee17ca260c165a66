package devicemgr

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
)

// The ids that the lookalikes left and right have when they do not keep "x".
const leftID, rightID = "x-360f8403", "x-27042f4e"

func lookalike(identity, port string, minor uint32) Device {
	d := cardAt("x", port, minor)
	d.Identity = identity
	return d
}

// reboot ends a registry and empties the run folder, and opens one on those cards.
func (s *site) reboot(m member, devices ...Device) member {
	s.t.Helper()
	must(s.t, m.close())
	must(s.t, os.RemoveAll(filepath.Join(s.dir, "ledger")))
	s.set(nil, devices...)
	return s.open("")
}

func (s *site) replug(m member, devices ...Device) {
	s.set(nil, devices...)
	m.scan()
}

func TestLookalikesKeepTheirIDsAcrossRegistriesAndReboots(t *testing.T) {
	s := newSite(t, lookalike("left", "1", 1))
	r := s.open("")
	must(t, r.claim(named("x")).Release())
	s.replug(r, lookalike("right", "1", 2))
	r.shows(rightID + "=free")
	late := s.open("late")
	late.shows(rightID + "=free")
	must(t, late.close())

	must(t, Cordon(s.dir, "x", ""))
	r = s.reboot(r, lookalike("right", "5", 1))
	r.shows(rightID + "=free")
	s.replug(r, lookalike("right", "5", 1), lookalike("left", "6", 2), lookalike("right", "7", 3))
	r.shows("x=cordoned " + rightID + "=free " + rightID + "-7=free")
}

func TestOfLookalikesThatComeTogetherNoneKeepsTheID(t *testing.T) {
	s := newSite(t, lookalike("left", "1", 1), lookalike("right", "2", 2))
	observer := s.adopt(Observe(s.dir, s.dir))
	observer.shows(rightID + "=free " + leftID + "=free")
	must(t, Cordon(s.dir, leftID, ""))

	// Nothing has been recorded, so an executor that finds it alone calls it x.
	s.set(nil, lookalike("left", "3", 3))
	s.open("").shows("x=cordoned")
}

func TestWhatWasStoredForAnAmbiguousIDHoldsForEachLookalike(t *testing.T) {
	for state, names := range map[string]func(s *site, r member, on bool){
		"cordoned": func(s *site, _ member, on bool) {
			if on {
				must(t, Cordon(s.dir, "x", ""))
			} else {
				must(t, Uncordon(s.dir, "x"))
			}
		},
		"reserved": func(_ *site, r member, on bool) {
			if on {
				must(t, r.Reserve(api.Reservation{ID: "mine", Devices: []string{"x"}, Users: []string{"ann"}}))
			} else {
				must(t, r.Unreserve("mine"))
			}
		},
	} {
		s := newSite(t)
		r := s.open("")
		names(s, r, true)
		r = s.reboot(r, lookalike("left", "1", 1))
		s.replug(r, lookalike("left", "1", 1), lookalike("right", "2", 2))
		r.shows(fmt.Sprintf("x=%s %s=%[1]s", state, rightID))
		if _, err := r.try(api.Request{Class: "card"}); !errors.Is(err, api.ErrUnavailable) {
			t.Errorf("got %v", err)
		}

		// Made anew, it means one card.
		names(s, r, false)
		r.shows("x=free " + rightID + "=free")
		names(s, r, true)
		r.shows(fmt.Sprintf("x=%s %s=free", state, rightID))
	}
}

func keysOf(d Device) []string {
	return appendCards(nil, "card", []Device{d}, make(fingerprints, 1))[0].Keys()
}

// oldExecutor plays a live executor of a release that knows no lookalikes.
func (s *site) oldExecutor(devices ...ledger.Device) *ledger.Ledger {
	old, err := ledger.Join(s.dir, "old")
	must(s.t, err)
	must(s.t, old.Write(ledger.NewRecord(ledger.Claim{Holder: api.Holder{Task: "old"}, Devices: devices})))
	return old
}

func TestAnEarlierReleasesTwinsAreToldApartWithNoSecondHolder(t *testing.T) {
	left, right := lookalike("left", "1", 1), lookalike("right", "2", 2)
	s := newSite(t, left, right)
	old := s.oldExecutor(ledger.Device{ID: "x-2", Port: "2", Keys: keysOf(right)})
	defer old.Close(true)
	must(t, old.WriteTwins(ledger.Twins{"x": "1"}))
	r := s.open("")
	r.shows("x=free " + rightID + "=claimed")

	// A claim that is being released has no keys.
	must(t, old.Write(ledger.NewRecord(ledger.Claim{Devices: []ledger.Device{{ID: "x-2", Port: "2", Releasing: true, Release: []string{"wiper"}}}})))
	if _, err := r.try(named(rightID)); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	must(t, old.Write())
	must(t, Cordon(s.dir, "x-2", ""))
	r.shows("x=free " + rightID + "=cordoned")
}

func TestTheRightLookalikeIsReleasedAfterAnEarlierReleasesTask(t *testing.T) {
	s := newSite(t, lookalike("left", "1", 1))
	p := s.wiper()
	r := s.open("")
	r.shows("x=free")
	right := lookalike("right", "2", 2)
	s.replug(r, right)
	r.shows(rightID + "=free")
	old := s.oldExecutor(ledger.Device{ID: "x", Port: "2", Keys: keysOf(right), Release: []string{"wiper"}})
	r.shows(rightID + "=claimed")

	p.releaseFails.Store(true)
	must(t, old.Close(false))
	r.shows(rightID + "=unhealthy")
	// An earlier release calls it x, and has to find that held. This one does not.
	if data, _ := os.ReadFile(s.ledgerFile("[0-9]*.json")); !strings.Contains(string(data), `{"id":"x",`) {
		t.Errorf("got %s", data)
	}
	s.replug(r, right, lookalike("left", "1", 1))
	s.adopt(Observe(s.dir, s.dir)).shows("x=free " + rightID + "=unhealthy")
	p.releaseFails.Store(false)
	r.shows("x=free " + rightID + "=free")
	p.did(t, "release [/dev/n2] after old")
}

func TestACordonedOrReservedTwinStaysSoAfterAReboot(t *testing.T) {
	at9, at2, at5 := cardAt("x", "9", 1), cardAt("x", "2", 2), cardAt("x", "5", 3)
	for _, c := range []struct {
		name, id string
		// arrivals are what is plugged in after the reboot, step by step.
		arrivals [][]Device
		want     string
	}{
		{"the first, with both there", "x", [][]Device{{at2, at9}}, "x=? x-2=free"},
		{"the first, coming second", "x", [][]Device{{at2}, {at2, at9}}, "x=? x-2=free"},
		{"the first, gone", "x", [][]Device{{at2}}, "x-2=free"},
		{"the first, on another port", "x", [][]Device{{at2, at5}}, "x-2=free x-5=?"},
		{"the second, alone", "x-2", [][]Device{{at2}}, "x-2=?"},
		{"the second, coming first", "x-2", [][]Device{{at2}, {at2, at9}}, "x=free x-2=?"},
		{"the second, on another port", "x-2", [][]Device{{at9, at5}}, "x=free x-5=?"},
		{"the second, with a third", "x-2", [][]Device{{at9, at2, at5}}, "x=free x-2=? x-5=free"},
	} {
		for _, state := range []string{"cordoned", "reserved"} {
			t.Run(c.name+"/"+state, func(t *testing.T) {
				s := newSite(t, at9)
				r := s.open("")
				s.replug(r, at9, at2)
				if state == "cordoned" {
					must(t, Cordon(s.dir, c.id, ""))
				} else {
					must(t, r.Reserve(api.Reservation{ID: "mine", Devices: []string{c.id}, Users: []string{"ann"}}))
				}
				r.shows(strings.Replace("x=free x-2=free", c.id+"=free", c.id+"="+state, 1))
				r = s.reboot(r, c.arrivals[0]...)
				s.replug(r, c.arrivals[len(c.arrivals)-1]...)
				r.shows(strings.ReplaceAll(c.want, "?", state))
			})
		}
	}
}

func TestACordonOfATwinHoldsWithNoRecordOfTheTwins(t *testing.T) {
	at9, at2 := cardAt("x", "9", 1), cardAt("x", "2", 2)
	for _, c := range []struct {
		id, want string
		cards    []Device
	}{
		{"x", "x-2=cordoned x-9=cordoned", []Device{at9, at2}},
		{"x-2", "x=cordoned", []Device{at2}},
		{"x-2", "x=free", []Device{at9}},
	} {
		s := newSite(t, c.cards...)
		must(t, Cordon(s.dir, c.id, ""))
		s.open("").shows(c.want)
	}
}

func TestATwinIsRecordedWithNoExecutorRunning(t *testing.T) {
	at9, at2 := cardAt("x", "9", 1), cardAt("x", "2", 2)
	for state, name := range map[string]func(member) error{
		"cordoned": func(m member) error { return m.Cordon("x", "") },
		"reserved": func(m member) error {
			return m.Reserve(api.Reservation{ID: "mine", Devices: []string{"x"}, Users: []string{"ann"}})
		},
	} {
		s := newSite(t, at9)
		r := s.open("")
		s.replug(r, at9, at2)
		must(t, r.close())
		command := s.adopt(Observe(s.dir, s.dir))
		must(t, name(command))

		r = s.reboot(command, at2)
		s.replug(r, at2, at9)
		r.shows("x=" + state + " x-2=free")
	}
}

func TestTwinsThatNothingNamesAreForgottenByAReboot(t *testing.T) {
	at9, at2 := cardAt("x", "9", 1), cardAt("x", "2", 2)
	s := newSite(t, at9, at2)
	r := s.open("")
	must(t, r.Reserve(api.Reservation{ID: "mine", Devices: []string{"x-2"}, Users: []string{"ann"}}))
	r = s.reboot(r, at2)
	r.shows("x-2=reserved")
	must(t, r.Unreserve("mine"))
	s.reboot(r, at2).shows("x=free")
	if left, _ := filepath.Glob(filepath.Join(s.dir, "twins/*")); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
}

func TestStoredNamesStayReadable(t *testing.T) {
	s := newSite(t, lookalike("right", "1", 1), cardAt("t", "2", 2), cardAt("t", "5", 3))
	must(t, os.CopyFS(s.dir, os.DirFS("testdata/names-v1")))
	must(t, errors.Join(Cordon(s.dir, "t", ""), Cordon(s.dir, "x", "")))
	r := s.open("")
	r.shows("t-2=free t-5=cordoned " + rightID + "=cordoned")
	must(t, Uncordon(s.dir, "x"))
	r.shows("t-2=free t-5=cordoned " + rightID + "=free")
}

func TestDamagedKeepersAreSetAsideAndCordonsHold(t *testing.T) {
	s := newSite(t, lookalike("right", "1", 1))
	must(t, os.WriteFile(filepath.Join(s.dir, "keepers.json"), []byte(`{"version":1,"kee`), 0o644))
	must(t, Cordon(s.dir, rightID, ""))
	r := s.open("")
	r.shows("x=cordoned", "keepers.json.bad could not be read")

	must(t, os.WriteFile(s.ledgerFile("keepers"), []byte("{"), 0o644))
	s.replug(r, lookalike("left", "2", 2))
	r.shows(leftID+"=free", "ledger/keepers.bad could not be read")
}

func TestTheKeepersHaveALimit(t *testing.T) {
	s, stored := newSite(t, lookalike("left", "1", 1)), ledger.Keepers{}
	for i := range naming.MaxKeepers {
		stored[fmt.Sprint("y", i)] = ledger.Keeper{Card: "gone"}
	}
	data, _ := json.Marshal(map[string]any{"version": 1, "keepers": stored})
	must(t, os.WriteFile(filepath.Join(s.dir, "keepers.json"), data, 0o644))
	s.open("").claim(named("x"))
	if got := ledger.Observe(s.dir).Read().Keepers; len(got) != naming.MaxKeepers || got["x"].Card == "" {
		t.Errorf("got %d, and %+v", len(got), got["x"])
	}
}

func TestTwinsWithTheLongestIDAreTwoDevices(t *testing.T) {
	id := strings.Repeat("x", 200)
	report, _ := newSite(t, cardAt(id, "1", 1), cardAt(id, "2", 2)).open("").Snapshot()
	if d := report.Devices; len(d) != 2 || d[0].State != api.Free || d[1].State != api.Free {
		t.Errorf("got %+v", report)
	}
}
