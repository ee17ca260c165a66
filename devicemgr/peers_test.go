package devicemgr

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotbay/hotbay/api"
)

func (s *site) ledgerFile(pattern string) string {
	s.t.Helper()
	files, _ := filepath.Glob(filepath.Join(s.dir, "ledger", pattern))
	if len(files) != 1 {
		s.t.Fatalf("the ledger has %q", files)
	}
	return files[0]
}

func TestADeadPeersClaimsStandUntilItIsReaped(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
	victim := s.open("victim's tasks")
	victim.claim(named("a"))
	var visible atomic.Bool
	s.reap = func(_ context.Context, ref string) error {
		if !visible.Load() || ref != "victim's tasks" {
			return errors.New("its cgroup is invisible")
		}
		return nil
	}
	heir, observer := s.open("heir"), s.adopt(Observe(s.dir, s.dir))
	heir.shows("a=claimed b=free")

	must(t, victim.close())
	heir.shows("a=unknown b=free", "its cgroup is invisible")
	observer.shows("a=unknown b=free")
	visible.Store(true)
	heir.shows("a=free b=free")
	observer.shows("a=free b=free")
}

func TestUnreadableClaimsWithholdEverythingAndAreSetAside(t *testing.T) {
	for mention, content := range map[string]string{
		"is damaged":    `{"version":1,"claims":[{"hol`,
		"no version":    `{}`,
		"has version 2": `{"version":2,"claims":{"a":"new shape"}}`,
	} {
		s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
		peer := s.open("peer")
		peer.claim(named("a"))
		file := s.ledgerFile("*.json")
		must(t, os.WriteFile(file, []byte(content), 0o644))

		r := s.open("")
		r.shows("a=unknown b=unknown", mention)
		if _, err := r.try(named("b")); !errors.Is(err, api.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
		must(t, peer.close())
		r.shows("a=free b=free", "was set aside")
		if kept, _ := os.ReadFile(file + ".bad"); string(kept) != content {
			t.Errorf("%q was set aside", kept)
		}
	}
}

func TestDamagedTwinsAreSetAsideAndTheClaimedOneKeepsItsID(t *testing.T) {
	s := newSite(t, cardAt("x", "9", 1))
	r := s.open("")
	r.claim(named("x"))
	s.set(nil, cardAt("x", "9", 1), cardAt("x", "2", 2))
	r.scan()
	must(t, os.Truncate(s.ledgerFile("twins.json"), 5))
	r.shows("x=claimed x-2=free", "twins.json.bad")
}

func TestAStoredLedgerStaysReadable(t *testing.T) {
	s := newSite(t, cardAt("x", "1", 1), cardAt("x", "2", 2), cardAt("alias", "3", 3), cardAt("y", "4", 4))
	must(t, os.CopyFS(filepath.Join(s.dir, "ledger"), os.DirFS("testdata/ledger-v1")))
	s.reap = func(_ context.Context, ref string) error { return errors.New("ref " + ref) }
	r := s.open("")
	r.shows("alias=unknown x=unknown x-1=free y=free", "ref where its tasks run")
	report, _ := r.Snapshot()
	if got, want := report.Devices[1].Holders[0], (api.Holder{Framework: "f", Executor: "e", Task: "t", User: "u"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNothingIsGrantedThatCannotBeRecorded(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	r := s.open("")
	obstacle := strings.TrimSuffix(s.ledgerFile("*.alive"), ".alive") + ".json.draft"
	must(t, os.Mkdir(obstacle, 0o755))
	if _, err := r.try(named("a")); err == nil || errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	r.shows("a=unknown", "write the ledger")
	must(t, os.Remove(obstacle))
	r.claim(named("a"))
	r.shows("a=claimed")
}
