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
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
	"github.com/hotbay/hotbay/slurm/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// away is a controller that does not answer.
func away(context.Context, slurmcli.Command) (string, string, error) {
	return "", "", slurmcli.ErrNoAnswer
}

func TestPollsBackOffWithJitter(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := &poller{ctx: t.Context(), client: away, opts: Options{Config: Config{Node: "n", Interval: 2 * time.Second}}}
		var p pollResult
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
	s := &sweeper{timeout: time.Minute, reap: func(_ context.Context, ref string) error {
		steps = append(steps, "reap "+ref)
		return unkillable
	}}
	s.client = func(_ context.Context, c slurmcli.Command) (string, string, error) {
		steps = append(steps, strings.Join(c.Args, " "))
		return "", "", nil
	}
	var err error
	s.journal, err = openJournal(dir, "")
	must(t, errors.Join(err, os.WriteFile(path, []byte(version1), 0o644)))
	defer s.journal.close()
	peer, err := openJournal(dir, "")
	must(t, err)
	defer peer.close()
	peers, _ := peer.intend(load.PlaceholderPrefix, "theirs")
	ours, _ := s.journal.intend(load.PlaceholderPrefix, "ours")
	now := state{View: new(load.View)}
	now.Snapshot.HotbayJobs = []slurmcli.Job{{ID: 7, Name: "hotbay-hold-dead-1"}, {Name: peers}, {Name: ours}, {Name: "hotbay-hold-elsewhere-1"}}

	if _, err := s.sweep(t.Context(), now); !errors.Is(err, unkillable) || !strings.Contains(err.Error(), "scancel job 7") {
		t.Errorf("got %v", err)
	}
	unkillable = nil
	_, err = s.sweep(t.Context(), now)
	if want := []string{"reap its cgroups", "reap its cgroups", "scancel --quiet --name=hotbay-hold-dead-1"}; err != nil || !slices.Equal(steps, want) {
		t.Errorf("got %q, %v", steps, err)
	}

	// The journal stays for a while, in case the job comes back.
	now.Snapshot.HotbayJobs = nil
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
	cache := pollCache{dir: store.Dir{Path: t.TempDir()}, pollName: "poll"}
	s := &poller{ctx: t.Context(), client: away, opts: Options{Config: Config{Node: "n", Interval: time.Second}}}
	own := s.poll(pollResult{})
	must(t, cache.dir.Write("poll", own, false))
	read := cache.newerPoll(pollResult{})
	for i, at := range []time.Time{s.requestPoll(), own.Began, own.Ended, own.Next, read.Began, read.Ended, read.Next} {
		if !strings.Contains(at.String(), " m=") {
			t.Errorf("time %d is only %s", i, at)
		}
	}
	if again := cache.newerPoll(read); again.Began != read.Began {
		t.Errorf("got %v after %v", again.Began, read.Began)
	}
}

func TestASiteRefusesWhatItWasNotOpenedFor(t *testing.T) {
	config, err := Config{Node: "n", Partitions: []string{"main"}}.withDefaults()
	must(t, err)
	s, err := newSite(Options{Config: config, RunDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, away)
	must(t, err)
	defer s.Close()
	if _, err := s.Submit(t.Context(), aJob()); !errors.Is(err, errReadOnly) {
		t.Errorf("Submit with no Reap: %v", err)
	}
	for _, s := range []*Site{s, nil} {
		if err := s.Borrow(t.Context(), func() error { return nil }); !errors.Is(err, ErrRefused) {
			t.Errorf("Borrow with no Lend: %v", err)
		}
	}
}
