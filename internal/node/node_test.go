package node

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/mesos"
)

// TestMain also checks that every part of every node has stopped.
func TestMain(m *testing.M) {
	cgroup.RunShim()
	goleak.VerifyTestMain(m)
}

var discard = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeConfig describes a host whose folders are under dir, and returns the file's path.
func writeConfig(t *testing.T, dir, extra string) string {
	t.Helper()
	text := fmt.Sprintf("run_dir: %[1]s/run\nstate_dir: %[1]s/state\nisolation: none\nplugins: [{builtin: nvidia, enabled: false}]\n", dir)
	path := filepath.Join(dir, "config.yaml")
	must(t, os.WriteFile(path, []byte(text+extra), 0o644))
	return path
}

func ledgerEntries(dir string) []string {
	entries, _ := filepath.Glob(dir + "/run/ledger/[0-9]*")
	return entries
}

func TestAnExecutorGetsEveryPartAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	n, opts, err := StartExecutor(writeConfig(t, dir, "max_pids: 7"), mesos.Environment{}, discard)
	must(t, err)
	if opts.Host == nil || opts.Registry == nil || opts.Observe == nil || opts.Slurm != nil || opts.Settings().MaxPids != 7 {
		t.Errorf("got %+v", opts)
	}
	if len(ledgerEntries(dir)) == 0 {
		t.Error("the executor is not in the ledger")
	}
	must(t, n.Close())
	if left := ledgerEntries(dir); left != nil {
		t.Errorf("left behind: %q", left)
	}
}

func TestAFailedStartStopsTheEarlierParts(t *testing.T) {
	dir := t.TempDir()
	// Slurm starts last, and finds a file in place of its folder.
	must(t, os.Mkdir(dir+"/state", 0o755))
	must(t, os.WriteFile(dir+"/state/slurm", nil, 0o644))
	if _, _, err := StartExecutor(writeConfig(t, dir, "slurm: {node: n1}"), mesos.Environment{}, discard); err == nil {
		t.Fatal("it started")
	}
	if _, err := os.Stat(dir + "/run/ledger"); err != nil {
		t.Errorf("the registry had not started: %v", err)
	}
	if left := ledgerEntries(dir); left != nil {
		t.Errorf("left behind: %q", left)
	}
}

func TestAnObserverWritesNothing(t *testing.T) {
	dir := t.TempDir()
	live, err := config.Open(writeConfig(t, dir, ""))
	must(t, err)
	n, err := StartObserver(live)
	must(t, err)
	n.Settle(t.Context())
	must(t, n.Close())
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("got %v, want only the config", files)
	}
}

func TestAnEditReachesTheRegistryBeforeTheHandler(t *testing.T) {
	dir := t.TempDir()
	live, err := config.Open(writeConfig(t, dir, ""))
	must(t, err)
	edits := make(chan error, 1)
	n, err := StartReaper(live, discard, func(problem error) { edits <- problem })
	must(t, err)
	defer n.Close()
	writeConfig(t, dir, "reservations: [{node: true, users: [alice]}]")
	select {
	case problem := <-edits:
		must(t, problem)
	case <-time.After(time.Minute):
		t.Fatal("the edit went unnoticed")
	}
	if report, _ := n.Registry.Snapshot(); len(report.Reservations) != 1 {
		t.Errorf("got %+v", report.Reservations)
	}
}
