package devicemgr

import (
	"errors"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/namestore"
)

func TestACordonHoldsWhenAnEarlierReleaseGivesItsIDToALookalike(t *testing.T) {
	left, right := lookalike("left", "1", 1), lookalike("right", "2", 2)
	s := newSite(t, left)
	r := s.open("")
	must(t, r.Cordon("x", ""))
	s.replug(r, right)
	s.replug(r, right, left)

	// To an earlier release they are twins, of which right was there first.
	old := s.oldExecutor()
	must(t, old.WriteTwins(ledger.Twins{"x": "2"}))
	must(t, old.Close(true))
	if _, err := r.try(named("x-1")); !errors.Is(err, api.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	r.shows("x-1=cordoned " + rightID + "=free")
	s.reboot(r, left).shows("x-1=cordoned")
}

func TestAReservedTwinStaysSoAfterItIsUncordoned(t *testing.T) {
	at9, at2 := cardAt("x", "9", 1), cardAt("x", "2", 2)
	s := newSite(t, at9)
	r := s.open("")
	s.replug(r, at9, at2)
	must(t, r.close())
	command := s.adopt(Observe(s.dir, s.dir))
	must(t, command.Reserve(api.Reservation{ID: "mine", Devices: []string{"x"}, Users: []string{"ann"}}))
	must(t, command.Cordon("x", ""))
	must(t, Uncordon(s.dir, "x"))

	r = s.reboot(command, at2)
	s.replug(r, at2, at9)
	if _, err := r.try(named("x-9")); err == nil {
		t.Fatal("the reserved twin was given to a stranger")
	}
	r.shows("x=reserved x-2=free")
}

func TestTheRecordOfATwinThatTheConfigReservesComesBack(t *testing.T) {
	s := newSite(t, cardAt("x", "9", 1), cardAt("x", "2", 2))
	r := s.open("")
	r.SetReservations([]api.Reservation{{ID: "mine", Devices: []string{"x-2"}, Users: []string{"ann"}}})
	folder, timeout := namestore.Folder(s.dir), time.Now().Add(time.Minute)
	for removals := 0; removals < 10; time.Sleep(10 * time.Millisecond) {
		if twins, _ := folder.Twins(); len(twins) > 0 {
			must(t, r.state.Read(t.Context()))
			must(t, folder.RemoveTwin("x-2")) // the last thing that Uncordon does
			removals++
		} else if time.Now().After(timeout) {
			t.Fatalf("there is no record after %d removals", removals)
		}
	}
}
