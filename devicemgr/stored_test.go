package devicemgr

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

// rewrite puts a file in place whole, as a live peer would.
func rewrite(t *testing.T, path string, replacements ...string) (content string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	if content = strings.NewReplacer(replacements...).Replace(string(data)); content == string(data) {
		t.Fatalf("%s has none of %q", data, replacements)
	}
	must(t, errors.Join(os.WriteFile(path+".new", []byte(content), 0o644), os.Rename(path+".new", path)))
	return content
}

func TestAnOldAndANewExecutorShareAHost(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2), cardAt("c", "3", 3))
	s.open("new").claim(named("a"))
	file := s.ledgerFile("*.json")
	must(t, os.WriteFile(filepath.Join(s.dir, "ledger", "a-new-kind-of-file"), []byte("?"), 0o644))

	// A later release adds fields at every level, and keeps the version.
	content := rewrite(t, file, `{"`, `{"added":{"x":[1]},"`)
	old := s.open("old")
	old.shows("a=claimed b=free c=free")
	if _, err := old.try(named("a")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	old.claim(named("b"))
	if now, _ := os.ReadFile(file); string(now) != content {
		t.Errorf("the new executor's file became %s", now)
	}

	// One later still changes their meaning.
	rewrite(t, file, `"version":1`, `"version":2`)
	if _, err := old.try(named("c")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	old.shows("a=unknown b=claimed c=unknown", "has version 2, and this release reads only 1")
}

func TestWhatMesosKeepsInALaterVersionWithholds(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	r := s.open("")
	r.RespectOffers(true)
	must(t, os.WriteFile(filepath.Join(s.dir, "ledger/kept"), []byte(`{"version":2,"kept":{}}`), 0o644))
	if _, err := r.try(named("a")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	r.shows("a=unknown", "has version 2")
}

func TestACordonOfAnyVersionHolds(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2), cardAt("c", "3", 3), cardAt("d", "4", 4))
	must(t, os.CopyFS(statedir.CordonDir(s.dir), os.DirFS("testdata/cordons-v1")))
	must(t, os.WriteFile(filepath.Join(statedir.CordonDir(s.dir), "b.json"), []byte(`{"version":2,"reason":{"new":"shape"}}`), 0o644))
	must(t, os.WriteFile(filepath.Join(statedir.CordonDir(s.dir), "c.json"), []byte(`{"vers`), 0o644))
	r := s.open("")
	r.shows("a=cordoned b=cordoned c=cordoned d=free")
	if report, _ := r.Snapshot(); !strings.Contains(report.Devices[0].Reason, "its fan is loud") {
		t.Errorf("got %+v", report.Devices[0])
	}
}

func TestWhatIsTooLargeIsNotStored(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	r := s.open("")
	if err := Cordon(s.dir, "a", strings.Repeat("x", statedir.MaxReason+1)); err == nil || !strings.Contains(err.Error(), "the limit is 1000") {
		t.Errorf("got %v", err)
	}
	if err := r.Reserve(api.Reservation{ID: "r", Node: true, Users: []string{strings.Repeat("x", 1<<20)}}); err == nil || !strings.Contains(err.Error(), "the limit is 1 MiB") {
		t.Errorf("got %v", err)
	}
	r.claim(named("a"))
}

func TestDevicesPastTheHostsLimitAreLeftOutAndNoHolderIsDisturbed(t *testing.T) {
	held := cardAt("z", "z", 0)
	s := newSite(t, held)
	r := s.open("")
	claim := r.claim(named("z"))
	var flood []Device
	for i := range uint32(api.MaxDevices) {
		flood = append(flood, cardAt(fmt.Sprint("c", i), fmt.Sprint(i), i+1))
	}
	s.set(nil, append(flood, held)...)
	r.scan()
	report, _ := r.Snapshot()
	last := report.Devices[len(report.Devices)-1]
	if len(report.Devices) != api.MaxDevices || last.ID != "z" || last.State != api.Claimed ||
		!strings.Contains(fmt.Sprint(report.Problems), "10001 devices were found, and the limit is 10000") {
		t.Errorf("got %d devices, the last %+v, and %v", len(report.Devices), last, report.Problems)
	}
	syncs(t, claim, "[0]")
	r.claim(api.Request{Class: "card", Count: new(2)})
}
