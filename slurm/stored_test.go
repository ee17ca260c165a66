package slurm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/board"
)

func staysWhole[T page | posting | unitList](t *testing.T, name string) {
	t.Helper()
	content, err := board.Read[T](board.Board{Dir: "testdata/v1"}, name)
	must(t, err)
	b := board.Board{Dir: t.TempDir()}
	must(t, board.Write(b, name, content, false))
	want, _ := os.ReadFile(filepath.Join("testdata/v1", name+".json"))
	if got, _ := os.ReadFile(filepath.Join(b.Dir, name+".json")); string(got) != strings.TrimSpace(string(want)) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestVersion1IsReadAndWrittenWhole(t *testing.T) {
	staysWhole[page](t, "page")
	staysWhole[posting](t, "poll")
	staysWhole[unitList](t, "units")
}

func TestAPageOfALaterVersionKeepsItsPlaceholder(t *testing.T) {
	const later = `{"version":2,"content":{"ref":"its cgroups","changed":"1990-01-01T00:00:00Z"}}`
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.jobs = []ask.Job{{ID: 1, Name: "hotbay-hold-dead-1", Submitted: 77, State: ask.Running}}
		path := filepath.Join(c.dir, "slurm", "dead.json")
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(later), 0o644))
		c.open(new(wipes))
		time.Sleep(2 * keepPage)
		c.has(ask.Running)
		if now, _ := os.ReadFile(path); string(now) != later {
			t.Errorf("the page became %s", now)
		}

		must(t, os.WriteFile(path, []byte(strings.Replace(later, `:2,`, `:1,"added":true,`, 1)), 0o644))
		c.has(ask.Cancelled)
	})
}
