package devicemgr

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/hotbay/hotbay/api"
)

func TestWhatMesosKeepsGoesOnlyToItsTask(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
	provider, r := s.open("provider"), s.open("executor")
	must(t, provider.Keep(t.Context(), Kept{Devices: map[string]string{"a": "allocated"}}))
	r.checkPeers()
	r.shows("a=free b=free")

	r.RespectOffers(true)
	if _, err := r.try(named("a")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	r.shows("a=mesos b=free")
	_, err := r.Claim(t.Context(), Want{Requests: []api.Request{named("a")}, Offered: []string{"card"}})
	must(t, err)
	r.claim(named("b"))
	provider.checkPeers()
	if report, _ := provider.Snapshot(); !report.Devices[0].Holders[0].Offered || report.Devices[1].Holders[0].Offered {
		t.Errorf("got %+v", report.Devices)
	}
}

func TestWhatMesosKeepsStaysReadable(t *testing.T) {
	for content, want := range map[string][]string{
		`{"version":1,"kept":{"devices":{"a":"allocated"}}}`:   {"a=mesos b=free"},
		`{"version":1,"kept":{"classes":{"card":"reserved"}}}`: {"a=mesos b=mesos"},
		`{"version":1,"kept":`:                                 {"a=unknown b=unknown", "kept is damaged"},
	} {
		s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
		r := s.open("")
		r.RespectOffers(true)
		must(t, os.WriteFile(filepath.Join(s.dir, "ledger/kept"), []byte(content), 0o644))
		r.checkPeers()
		r.shows(want[0], want[1:]...)
	}
}
