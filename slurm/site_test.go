package slurm

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/board"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPollsBackOffWithJitter(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := &Site{ctx: t.Context(), opts: Options{Config: Config{Node: "n", Interval: 2 * time.Second}}}
		s.slurm = func(context.Context, ask.Command) (string, string, error) { return "", "", ask.ErrNoAnswer }
		var p posting
		gaps := map[time.Duration]bool{}
		for _, seconds := range []int{2, 4, 8, 16, 30, 30, 30, 30} {
			p = s.poll(p)
			gap, most := time.Until(p.Next), time.Duration(seconds)*time.Second
			if gaps[gap] = true; gap > most || gap < most*4/5 || p.Failure == "" {
				t.Errorf("got %s after %d failures, want about %s", gap, p.Failures, most)
			}
		}
		if len(gaps) <= 5 {
			t.Errorf("there is no jitter in %v", gaps)
		}
	})
}

func TestADeadSitesPlaceholderOutlastsItsTasks(t *testing.T) {
	const version1 = `{"version":1,"content":{"ref":"its cgroups","intents":{"hotbay-hold-dead-1":"job"},"changed":"2020-01-01T00:00:00Z"}}`
	dir := t.TempDir()
	path := filepath.Join(dir, "slurm", "dead.json")
	var steps []string
	unkillable := errors.New("a process will not die")
	s := &Site{opts: Options{Config: Config{Timeout: time.Minute}, Reap: func(_ context.Context, ref string) error {
		steps = append(steps, "reap "+ref)
		return unkillable
	}}}
	s.slurm = func(_ context.Context, c ask.Command) (string, string, error) {
		steps = append(steps, strings.Join(c.Args, " "))
		return "", "", nil
	}
	var err error
	s.book, err = openBook(dir, "")
	must(t, errors.Join(err, os.WriteFile(path, []byte(version1), 0o644)))
	defer s.book.close()
	peer, err := openBook(dir, "")
	must(t, err)
	defer peer.close()
	peers, _ := peer.intend(load.PlaceholderPrefix, "theirs")
	ours, _ := s.book.intend(load.PlaceholderPrefix, "ours")
	now := state{View: new(load.View)}
	now.Snapshot.Named = []ask.Job{{ID: 7, Name: "hotbay-hold-dead-1"}, {Name: peers}, {Name: ours}, {Name: "hotbay-hold-elsewhere-1"}}

	if _, err := s.sweep(t.Context(), now); !errors.Is(err, unkillable) || !strings.Contains(err.Error(), "scancel job 7") {
		t.Errorf("got %v", err)
	}
	unkillable = nil
	_, err = s.sweep(t.Context(), now)
	if want := []string{"reap its cgroups", "reap its cgroups", "scancel --quiet --name=hotbay-hold-dead-1"}; err != nil || !slices.Equal(steps, want) {
		t.Errorf("got %q, %v", steps, err)
	}

	// The page stays for a while, in case the job comes back.
	now.Snapshot.Named = nil
	for _, stays := range []bool{true, false} {
		_, err = s.sweep(t.Context(), now)
		if _, missing := os.Stat(path); err != nil || (missing == nil) != stays {
			t.Errorf("got %v, %v", err, missing)
		}
		must(t, os.WriteFile(path, []byte(version1), 0o644))
	}
}

// No test can set the clock, but only a time without a monotonic reading would mind.
func TestTimesThatAreComparedAreMonotonic(t *testing.T) {
	s := &Site{ctx: t.Context(), board: boardIn(t.TempDir()), opts: Options{Config: Config{Node: "n", Interval: time.Second}}}
	s.slurm = func(context.Context, ask.Command) (string, string, error) { return "", "", ask.ErrNoAnswer }
	own := s.poll(posting{})
	must(t, errors.Join(os.MkdirAll(s.board.Dir, 0o755), board.Write(s.board, "poll", own, false)))
	read := s.latest("poll", posting{})
	for i, at := range []time.Time{s.askRefresh(), own.Began, own.Ended, own.Next, read.Began, read.Ended, read.Next} {
		if !strings.Contains(at.String(), " m=") {
			t.Errorf("time %d is only %s", i, at)
		}
	}
	if again := s.latest("poll", read); again.Began != read.Began {
		t.Errorf("got %v after %v", again.Began, read.Began)
	}
}

func TestASiteRefusesWhatItWasNotOpenedFor(t *testing.T) {
	config, err := Config{Node: "n", Partitions: []string{"main"}}.withDefaults()
	must(t, err)
	away := func(context.Context, ask.Command) (string, string, error) { return "", "", ask.ErrNoAnswer }
	s, err := open(Options{Config: config, RunDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, away)
	must(t, err)
	defer s.Close()
	if _, err := s.Submit(t.Context(), aJob()); !errors.Is(err, errOnlyLooks) {
		t.Errorf("Submit with no Reap: %v", err)
	}
	for _, s := range []*Site{s, nil} {
		if err := s.Borrow(t.Context(), func() error { return nil }); !errors.Is(err, ErrRefused) {
			t.Errorf("Borrow with no Lend: %v", err)
		}
	}
}
