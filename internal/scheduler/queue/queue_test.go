package queue

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/fairshare"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func policyOf(t *testing.T, text string) config.Policy {
	t.Helper()
	policy, err := config.ParsePolicy("policy", []byte(text))
	must(t, err)
	return policy
}

// open returns a queue that has no Mesos.
func open(t *testing.T, dir, policy string) *Queue {
	t.Helper()
	s, err := Open(Options{StateDir: dir, Log: slog.New(slog.DiscardHandler), Policy: func() config.Policy { return policyOf(t, policy) }})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestTheQueueAndTheHistoryAreBounded(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "")
	for i := range 3 {
		_, err := s.Submit(jobs.Request{User: "alice"}, maxQueuedSize)
		must(t, err)
		if _, err := s.Submit(jobs.Request{User: "alice"}, 1); err == nil || !strings.Contains(err.Error(), "the limit is") {
			t.Fatalf("got %v", err)
		}
		must(t, s.Kill(jobs.ID(i+1), store.Kill{By: "alice"}, false))
		must(t, s.round(nil))
		s.table.all[jobs.ID(i+1)].Ended = time.Now().Add(-minAge)
	}
	must(t, s.Close())
	if s = open(t, dir, ""); len(s.table.all) != 2 || s.table.all[1] != nil || s.table.LastID != 3 {
		t.Errorf("got %v", s.table.all)
	}
}

func TestAJobIsNotGivenUpBeforeMesosHasBeenAsked(t *testing.T) {
	golden, err := os.ReadFile("testdata/queue-v1.json")
	must(t, err)
	s := open(t, storeOf(t, golden), "lost_after: 1ms")
	if must(t, s.round(nil)); s.table.all[8].State != jobs.Running {
		t.Errorf("got %+v", s.table.all[8])
	}
}

func TestUnmetJobsTakeTurnsAndHoldNoOtherUp(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		var unmet []*job
		for i := range 2*maxDepth + 1 {
			unmet = append(unmet, c.submit(jobs.Request{Devices: []api.Request{{Class: fmt.Sprint("card", i)}}}))
		}
		plain := c.submit(jobs.Request{})
		for range 3 {
			c.turn()
		}
		last := unmet[len(unmet)-1]
		if plain.State != jobs.Starting || !c.table.status(last).Unmet {
			t.Fatalf("the plain job is %s, and the last before it: %+v", plain.State, c.table.status(last))
		}
		for _, n := range c.nodes {
			n.report.Full = true
			n.report.Devices = append(n.report.Devices, api.Device{ID: "new", Class: last.Devices[0].Class, State: api.Free, Shares: 1})
			c.report(n, n.report.Devices)
		}
		for range 3 {
			c.turn()
		}
		if last.State != jobs.Starting {
			t.Errorf("its card has come, and the last unmet job is %s", last.State)
		}
	})
}

const storeFile = "queue.db"

// storeOf writes a file from its buckets, as JSON.
func storeOf(t *testing.T, text []byte) (dir string) {
	t.Helper()
	var buckets map[string]map[string]json.RawMessage
	must(t, json.Unmarshal(text, &buckets))
	dir = t.TempDir()
	db, err := bbolt.Open(filepath.Join(dir, storeFile), 0o600, nil)
	must(t, err)
	defer db.Close()
	must(t, db.Update(func(tx *bbolt.Tx) error {
		for name, entries := range buckets {
			bucket, _ := tx.CreateBucket([]byte(name))
			for key, value := range entries {
				must(t, bucket.Put([]byte(key), value))
			}
		}
		return nil
	}))
	return dir
}

func TestVersion1OpensWhole(t *testing.T) {
	golden, err := os.ReadFile("testdata/queue-v1.json")
	must(t, err)
	s := open(t, storeOf(t, golden), "")
	var want struct{ Jobs map[string]json.RawMessage }
	must(t, json.Unmarshal(golden, &want))
	for _, r := range s.table.all {
		var compact bytes.Buffer
		must(t, json.Compact(&compact, want.Jobs[string(binary.BigEndian.AppendUint64(nil, uint64(r.ID)))]))
		r.Revision = 0
		if got, _ := json.Marshal(r.Record); string(got) != compact.String() {
			t.Errorf("got  %s\nwant %s", got, &compact)
		}
	}
	if got := fmt.Sprint(s.table.FrameworkID, s.table.LastID, len(s.table.live), len(s.table.history), s.table.Usage[fairshare.Account{Project: "vision"}].Average); got != "{framework-0000} 9 1 1 2.5" {
		t.Errorf("got %s", got)
	}
}

func TestAnAttemptIsChargedWithThePolicysHalfLife(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		policy := policyOf(t, "half_life: 1h")
		c.lifecycle.policy = func() config.Policy { return policy }
		j := c.submit(jobs.Request{})
		c.drive(j, func(string) mesos.TaskStatus {
			j.Attempts[0].Started = time.Now().Add(-time.Hour)
			return executors(mesos.TaskFinished, api.CauseExited)
		})
		// One cpu for one half-life.
		if got := c.table.Usage[fairshare.Account{User: "alice"}].Average; math.Abs(got-0.5) > 0.001 {
			t.Errorf("the usage is %g, want 0.5", got)
		}
	})
}
