package slurm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

func staysWhole[T journalFile | pollResult | unitList](t *testing.T, name string) {
	t.Helper()
	content, err := store.Read[T](store.Dir{Path: "testdata/v1"}, name)
	must(t, err)
	dir := store.Dir{Path: t.TempDir()}
	must(t, dir.Write(name, content, false))
	want, _ := os.ReadFile(filepath.Join("testdata/v1", name+".json"))
	if got, _ := os.ReadFile(filepath.Join(dir.Path, name+".json")); string(got) != strings.TrimSpace(string(want)) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestVersion1IsReadAndWrittenWhole(t *testing.T) {
	staysWhole[journalFile](t, "journal")
	staysWhole[pollResult](t, "poll")
	staysWhole[unitList](t, "units")
}

func TestAJournalOfALaterVersionKeepsItsPlaceholder(t *testing.T) {
	const later = `{"version":2,"content":{"ref":"its cgroups","changed":"1990-01-01T00:00:00Z"}}`
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.jobs = []slurmcli.Job{{ID: 1, Name: "hotbay-hold-dead-1", Submitted: 77, State: slurmcli.Running}}
		path := filepath.Join(c.dir, "slurm", "dead.json")
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(later), 0o644))
		c.open(new(wipes))
		time.Sleep(2 * journalRetention)
		c.has(slurmcli.Running)
		if now, _ := os.ReadFile(path); string(now) != later {
			t.Errorf("the journal became %s", now)
		}

		must(t, os.WriteFile(path, []byte(strings.Replace(later, `:2,`, `:1,"added":true,`, 1)), 0o644))
		c.has(slurmcli.Cancelled)
	})
}

// The names are those of the first release, whose executors may run beside this one.
func TestThePollCacheKeepsItsNames(t *testing.T) {
	cache := newPollCache(Options{Config: Config{Node: "n", Partitions: []string{"main"}, Conf: "/etc/slurm.conf"}})
	if cache.pollName != "poll-2a057cc7" || cache.unitsName != "units-2a057cc7" {
		t.Errorf("got %+v", cache)
	}
}
