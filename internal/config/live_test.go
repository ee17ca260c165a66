package config

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestTheFlagComesBeforeTheVariable(t *testing.T) {
	flag, variable := filepath.Join(t.TempDir(), "flag"), filepath.Join(t.TempDir(), "variable")
	t.Setenv("HOTBAY_CONFIG", variable)
	if _, err := Open(flag); err == nil {
		t.Error("a missing --config was accepted")
	}
	if live, err := Open(""); err != nil || live.Problem() == nil {
		t.Errorf("a missing $HOTBAY_CONFIG: got %v, want a problem alone", err)
	}
	write(t, flag, "max_pids: 1")
	write(t, variable, "max_pids: 2")
	for given, want := range map[string]int64{flag: 1, "": 2} {
		if live, err := Open(given); err != nil || live.Current().Executor.MaxPids != want || live.Problem() != nil {
			t.Errorf("%q: got %+v, %v", given, live, err)
		}
	}
}

func TestFollow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "c.yaml")
		write(t, path, "max_pids: 1")
		live, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		news := make(chan string, 10)
		go live.follow(t.Context(), (*tripwire)(nil), func(c Config, problem error) {
			news <- fmt.Sprint(c.Executor.MaxPids, " ", c.RunDir, " ", problem)
		})
		expect := func(want string) {
			t.Helper()
			if got := <-news; !strings.HasPrefix(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}

		// The first look finds the file emptied by an editor.
		write(t, path, "")
		time.Sleep(pollInterval + settleTime/2)
		write(t, path, "max_pids: 2")
		expect("2 /run/hotbay <nil>")

		write(t, path, "max_pids: three")
		expect("2 /run/hotbay the previous config stays in force: " + path + ":1: max_pids: ")
		write(t, path, "max_pids: 3\nrun_dir: /elsewhere")
		expect("3 /run/hotbay " + path + ": a change to run_dir")
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		expect("3 /run/hotbay the previous config stays in force: open ")
		write(t, path, "max_pids: 4")
		expect("4 /run/hotbay <nil>")

		if time.Sleep(time.Minute); len(news) > 0 {
			t.Errorf("got %q with no edit", <-news)
		}
	})
}

// fakeWire trips when it is sent to.
type fakeWire chan struct{}

func (fakeWire) set(string) bool { return true }

func (w fakeWire) wait(ctx context.Context, _ time.Duration) {
	select {
	case <-w:
	case <-ctx.Done():
	}
}

// As with `generate > config.yaml`. An empty file is a valid config, with no class and no plug-in.
func TestAFileThatIsSlowlyWrittenIsNotTakenWhileEmpty(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "c.yaml")
		write(t, path, "max_pids: 1")
		live, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		wire, news := make(fakeWire, 2), make(chan int64, 10)
		go live.follow(t.Context(), wire, func(c Config, _ error) { news <- c.Executor.MaxPids })
		time.Sleep(time.Minute)

		write(t, path, "")
		wire <- struct{}{}
		time.Sleep(pollInterval / 2)
		write(t, path, "max_pids: 2")
		wire <- struct{}{}
		time.Sleep(time.Minute)

		var got []int64
		for len(news) > 0 {
			got = append(got, <-news)
		}
		if !slices.Equal(got, []int64{2}) {
			t.Errorf("max_pids has been %v, want only 2", got)
		}
	})
}
