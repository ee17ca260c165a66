package slurm

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// wipes is a registry that owes a release of the device "a".
type wipes struct{ done atomic.Bool }

func (*wipes) SetSlurm(api.SlurmLoad, api.StateFunc, api.StateFunc) {}

func (*wipes) SetProblem(string, error) {}

func (w *wipes) Released(_ context.Context, ids []string) error {
	if ids[0] == "a" && !w.done.Load() {
		return errors.New("cannot wipe")
	}
	return nil
}

func TestADeadSitesPlaceholderOutlastsTheReleaseOfItsDevices(t *testing.T) {
	const version1 = `{"version":1,"content":{"ref":"its cgroups","intents":{},"changed":"1990-01-01T00:00:00Z","jobs":{
		"hotbay-hold-dead-1":{"name":"hotbay-hold-dead-1","id":1,"uid":0,"submitted":77,"devices":["a"]},
		"hotbay-hold-dead-2":{"name":"hotbay-hold-dead-2","id":2,"uid":0,"submitted":77,"devices":["b"]}}}}`
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.jobs = []slurmcli.Job{{ID: 1, Name: "renamed", Submitted: 77, State: slurmcli.Running}, {ID: 2, Name: "hotbay-hold-dead-2", Submitted: 77, State: slurmcli.Running}}
		observer, _ := c.open(nil)
		must(t, os.WriteFile(filepath.Join(c.dir, "slurm", "dead.json"), []byte(version1), 0o644))
		c.has(slurmcli.Running, slurmcli.Running)

		registry := new(wipes)
		successor, _ := c.open(registry)
		c.has(slurmcli.Running, slurmcli.Cancelled)
		c.follow(successor) // a placeholder is in no job's way
		time.Sleep(2 * journalRetention)
		c.has(slurmcli.Running, slurmcli.Cancelled, slurmcli.Pending)
		registry.done.Store(true)
		c.has(slurmcli.Cancelled, slurmcli.Cancelled, slurmcli.Pending)
		time.Sleep(2 * journalRetention)
		living := slices.Sorted(slices.Values([]string{observer.journal.id, successor.journal.id}))
		if journals := successor.journal.dir.Names(""); !slices.Equal(journals, living) {
			t.Errorf("got the journals %s", journals)
		}
	})
}

func TestSweepWaitsWhileAnotherProcessHasADeadSite(t *testing.T) {
	const version1 = `{"version":1,"content":{"ref":"its cgroups","intents":{},"changed":"1990-01-01T00:00:00Z","jobs":{
		"hotbay-hold-dead-1":{"name":"hotbay-hold-dead-1","id":1,"uid":0,"submitted":77}}}}`
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.jobs = []slurmcli.Job{{ID: 1, Name: "hotbay-hold-dead-1", Submitted: 77, State: slurmcli.Running}}
		c.open(nil) // a living site is no reason to wait
		successor, _ := c.open(new(wipes))
		unlock, err := successor.journal.dir.TryLock("dead")
		must(t, err)
		must(t, os.WriteFile(filepath.Join(c.dir, "slurm", "dead.json"), []byte(version1), 0o644))
		sweep := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			return successor.Sweep(ctx)
		}
		if err := sweep(); !errors.Is(err, errContended) {
			t.Errorf("got %v, with the job still running", err)
		}
		c.has(slurmcli.Running)
		unlock()
		must(t, sweep())
		c.has(slurmcli.Cancelled)
	})
}

func TestASiteThatDiesBeforeItsFirstJobLeavesNoFile(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		dead, err := openJournal(c.dir, "")
		must(t, err)
		dead.unlock()
		c.open(nil)
		c.has()
		if left, _ := filepath.Glob(filepath.Join(c.dir, "slurm", dead.id+"*")); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
	})
}
