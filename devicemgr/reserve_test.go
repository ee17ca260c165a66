package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
)

// own opens a registry that has a state folder.
func (s *site) own() member {
	r, err := Open(Options{RunDir: s.dir, StateDir: filepath.Join(s.dir, "state"), Reap: func(context.Context, string) error { return nil }})
	must(s.t, err)
	return s.adopt(r)
}

func (m member) borrow(task string, requests ...api.Request) *Claim {
	m.t.Helper()
	claims, err := m.Claim(m.t.Context(), Want{Holder: api.Holder{Task: task}, Requests: requests, Claimant: api.Claimant{BestEffort: true}, CPUs: 1})
	must(m.t, err)
	return claims[0]
}

func TestOverlappingReservationsAreRefused(t *testing.T) {
	r := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2)).own()
	hour := func(n int) time.Time { return time.Date(2999, 1, 1, n, 0, 0, 0, time.UTC) }
	for i, c := range []struct {
		api.Reservation
		want string
	}{
		{api.Reservation{Devices: []string{"a"}, Until: hour(1)}, ""},
		{api.Reservation{Devices: []string{"b"}}, ""},
		{api.Reservation{Devices: []string{"gone", "a"}}, "overlaps reservation r0 (a, for user ann) until 2999"},
		{api.Reservation{Class: "card"}, "overlaps reservation r0"},
		{api.Reservation{Class: "dongle"}, ""},
		{api.Reservation{Class: "dongle", From: hour(5)}, "overlaps reservation r4"},
		{api.Reservation{Devices: []string{"a"}, From: hour(1), Until: hour(2)}, ""},
		{api.Reservation{Node: true, From: hour(9)}, "overlaps reservation r1"},
		{api.Reservation{ID: "r0", Class: "other"}, "there is a reservation r0 already"},
		{api.Reservation{ID: "../x", Class: "other"}, "cannot be its id"},
		{api.Reservation{Class: "other", Until: time.Unix(1, 0)}, "in the past"},
		{api.Reservation{Class: "other", From: hour(2), Until: hour(1)}, "before it begins"},
	} {
		if c.Users = []string{"ann"}; c.ID == "" {
			c.ID = fmt.Sprint("r", i)
		}
		if err := r.Reserve(c.Reservation); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d: got %v, want %q", i, err, c.want)
		}
	}
	r.shows("a=reserved b=reserved")
	must(t, r.Unreserve("r1"))
	r.shows("a=reserved b=free")
}

func TestStoredReservationsStayReadable(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
	must(t, os.CopyFS(filepath.Join(s.dir, "state"), os.DirFS("testdata/state-v1")))
	r := s.own()
	r.shows("a=reserved b=free")
	report, _ := r.Snapshot()
	const want = "reservation mine (a, for user ann and project optics and role lab) kept 60000000000 back ready"
	if got := fmt.Sprint(report.Reservations[0], " ", report.Reservations[0].Phase, " ", report.Reservations[0].MaxWait, " ", report.Reclaims[0].ID, " ", report.Reclaims[0].State); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAReservationThatCannotBeReadMayCoverAnything(t *testing.T) {
	for mention, spoil := range map[string]func(path string) error{
		"is damaged":       func(path string) error { return os.WriteFile(path, []byte(`{"version":1,"reser`), 0o644) },
		"has version 2":    func(path string) error { return os.WriteFile(path, []byte(`{"version":2}`), 0o644) },
		"not a plain file": func(path string) error { return syscall.Mkfifo(path, 0o644) },
	} {
		s := newSite(t, cardAt("a", "1", 1))
		r := s.own()
		guest := r.borrow("guest")
		must(t, os.MkdirAll(filepath.Join(s.dir, "state/reservations"), 0o755))
		must(t, spoil(filepath.Join(s.dir, "state/reservations/odd.reservation")))
		if _, err := r.try(); !errors.Is(err, api.ErrReserved) || len(guest.Evicted()) > 0 {
			t.Errorf("got %v, and %d evictions", err, len(guest.Evicted()))
		}
		r.shows("a=reserved", mention)
		must(t, r.Unreserve("odd"))
		r.shows("a=free")
	}
}

func TestWhoCameFirstLeavesWhatIsNotLent(t *testing.T) {
	r := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2)).own()
	guest, bystander := r.borrow("guest", named("a")), r.borrow("bystander", named("b"))
	must(t, r.Reserve(api.Reservation{ID: "mine", Devices: []string{"a"}, Users: []string{"ann"}, MaxWait: api.Duration(time.Hour)}))
	if eviction := <-guest.Evicted(); eviction.Reservation != "mine" || time.Until(eviction.By).Round(time.Minute) != time.Hour {
		t.Errorf("got %+v", eviction)
	}
	r.scan()
	if len(guest.Evicted())+len(bystander.Evicted()) > 0 {
		t.Error("there is another eviction")
	}
}

func TestAHoldRunsOut(t *testing.T) {
	r := newSite(t).own()
	must(t, r.Reserve(api.Reservation{ID: "mine", Node: true, Users: []string{"ann"}, Lend: true}))
	guest := r.borrow("guest")
	_, err := r.Reclaim(t.Context(), "f", api.Demand{ID: "back", Owner: api.Claimant{User: "ann"}, Task: "job", CPUs: 1}, time.Second)
	must(t, err)
	<-guest.Evicted()
	must(t, guest.Release())
	for report, changed := r.Snapshot(); report.Reservations[0].Phase != api.Lent; report, changed = r.Snapshot() {
		select {
		case <-changed:
		case <-time.After(20 * time.Second): // less than the poll of the ledger
			t.Fatalf("got %+v", report)
		}
	}
	r.borrow("next")
}

// lend reserves one card for the user ann.
func (m member) lend(id string, maxWait time.Duration) {
	m.t.Helper()
	must(m.t, m.Reserve(api.Reservation{ID: id, Devices: []string{id}, Users: []string{"ann"}, Lend: true, MaxWait: api.Duration(maxWait)}))
}

func TestEachVictimGetsItsOwnMaxWait(t *testing.T) {
	r := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2)).own()
	r.lend("a", 0)
	r.lend("b", time.Hour)
	guests := map[time.Duration]*Claim{0: r.borrow("a", named("a")), time.Hour: r.borrow("b", named("b"))}
	_, err := r.ReclaimAll(t.Context(), "all", []string{"a", "b"}, time.Minute)
	must(t, err)
	for want, guest := range guests {
		if eviction := <-guest.Evicted(); time.Until(eviction.By).Round(10*time.Minute) != want {
			t.Errorf("got %+v, want %s", eviction, want)
		}
	}

	for _, guest := range guests {
		must(t, guest.Release())
	}
	if report, _ := r.Snapshot(); len(report.Reclaims) != 1 || time.Until(report.Reclaims[0].Until) > time.Minute {
		t.Errorf("the hold does not count from when they left: %+v", report.Reclaims)
	}
	_, err = r.ReclaimAll(t.Context(), "next", []string{"a", "b"}, time.Hour)
	if report, _ := r.Snapshot(); err != nil || len(report.Reclaims) != 1 || report.Reclaims[0].ID != "next" {
		t.Errorf("the next hold does not replace it: %v, %+v", err, report.Reclaims)
	}
}

func TestCPUsThatAreReclaimedForACardGoToNoStranger(t *testing.T) {
	r := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2)).own()
	r.lend("a", 0)
	r.lend("b", 0)
	old, young := r.borrow("old", named("a")), r.borrow("young", named("b"))
	ann := api.Claimant{User: "ann"}
	_, err := r.Reclaim(t.Context(), "f", api.Demand{ID: "back", Owner: ann, Reservation: "a", Task: "job", CPUs: 1}, 0)
	if must(t, err); len(old.Evicted()) != 1 || len(young.Evicted()) != 0 {
		t.Fatal("the borrower of the other reservation has to go")
	}
	must(t, old.Release())
	if _, err := r.Claim(t.Context(), Want{}); !errors.Is(err, api.ErrReserved) {
		t.Errorf("a stranger got %v", err)
	}
	for _, want := range []Want{{Holder: api.Holder{Framework: "f", Task: "job"}, Claimant: ann}, {}} {
		_, err := r.Claim(t.Context(), want)
		must(t, err)
	}
}

func TestAWindowThatIsOpenAlreadyEvictsNobody(t *testing.T) {
	r := newSite(t).own()
	guest := r.borrow("guest")
	open := api.Reservation{ID: "mine", Node: true, Users: []string{"ann"}, Lend: true, From: time.Now()}
	r.SetReservations([]api.Reservation{open})
	r.SetReservations(nil)
	must(t, r.Reserve(open))
	if len(guest.Evicted()) > 0 {
		t.Errorf("got %+v", <-guest.Evicted())
	}
	r.borrow("next")
}

func TestAnAliasOfAReservedCardIsOnlyForItsOwners(t *testing.T) {
	r := newSite(t, cardAt("a", "1", 1), cardAt("alias", "2", 1)).own()
	r.lend("a", 0)
	for who, want := range map[api.Claimant]error{{}: api.ErrReserved, {BestEffort: true}: api.ErrReserved, {User: "ann"}: nil} {
		if _, err := r.Choose(Want{Requests: []api.Request{named("alias")}, Claimant: who}); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", who, err, want)
		}
	}
}
