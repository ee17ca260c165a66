//go:build linux

package history

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/mesos"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rack is a Host, and a Source, whose devices a test sets.
type rack struct {
	mu      sync.Mutex
	report  api.Report
	changed chan struct{}
	hint    func()
}

func newRack(devices ...api.Device) *rack {
	return &rack{report: api.Report{Devices: devices}, changed: make(chan struct{})}
}

func (r *rack) Settle(context.Context) {}

func (r *rack) Snapshot() (api.Report, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.report, r.changed
}

func (r *rack) show(report api.Report) {
	r.mu.Lock()
	close(r.changed)
	r.report, r.changed = report, make(chan struct{})
	r.mu.Unlock()
	synctest.Wait()
}

func (r *rack) set(devices ...api.Device) { r.show(api.Report{Full: true, Devices: devices}) }

func (r *rack) Scan(context.Context) (findings devicemgr.Findings, _ error) {
	report, _ := r.Snapshot()
	for _, d := range report.Devices {
		findings.Devices = append(findings.Devices, devicemgr.Device{ID: d.ID})
	}
	return findings, nil
}

func (r *rack) Watch(_ context.Context, hint func()) error {
	r.hint = hint
	return nil
}

func card(id string, state api.State, reason string) api.Device {
	return api.Device{ID: id, Class: "card", State: state, Reason: reason}
}

func watch(dir string, host Host) (stop func()) {
	defer synctest.Wait()
	return Watch{StateDir: dir, Host: host, Log: quiet}.Start()
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func wantStory(t *testing.T, dir, id, want string) {
	t.Helper()
	events, _, err := Of(dir, id)
	must(t, err)
	var story []string
	for _, e := range events {
		story = append(story, strings.Join(strings.Fields(fmt.Sprintln(e.Kind, e.State, map[bool]string{true: "late"}[e.Late])), " "))
	}
	if got := strings.Join(story, ", "); got != want {
		t.Errorf("%s: got %q, want %q", id, got, want)
	}
}

func update(state mesos.TaskState, cause api.Cause) mesos.TaskStatus {
	labels := []mesos.Label{{Key: api.DevicesLabel, Value: "a,b"}, {Key: api.CauseLabel, Value: string(cause)}}
	return mesos.TaskStatus{State: state, Labels: mesos.Labels{Labels: labels}}
}

func TestVersion1IsWrittenAndRead(t *testing.T) {
	golden, err := os.ReadFile("testdata/events-v1.jsonl")
	must(t, err)
	bubble.Test(t, func(t *testing.T) {
		dir, host, stopwatch := t.TempDir(), newRack(card("a", api.Free, "")), new(Stopwatch)
		defer Watch{StateDir: dir, Host: host, Stopwatch: stopwatch, Log: quiet}.Start()()
		journal, holder := OpenJournal(dir, quiet), api.Holder{Framework: "f", Executor: "e", Task: "job", User: "alice"}
		pass(time.Second)
		journal.Observe(update(mesos.TaskRunning, ""), holder, 12*time.Millisecond)
		journal.Observe(update(mesos.TaskRunning, ""), holder, time.Second) // as after a health check
		host.set(card("a", api.Claimed, "held by task job"))
		pass(time.Second)
		host.set(card("a", api.Unhealthy, "too hot"))
		pass(time.Second)
		stopwatch.note("a", new(time.Now().Add(-2*time.Millisecond)))
		host.set()
		pass(time.Second)
		journal.Observe(update(mesos.TaskKilling, ""), holder, time.Second)
		journal.Observe(update(mesos.TaskFailed, api.CauseDeviceRemoved), holder, time.Second)
		journal.Close()

		written, err := os.ReadFile(folderIn(dir).newer())
		must(t, err)
		if diff := cmp.Diff(string(golden), string(written)); diff != "" {
			t.Error(diff)
		}
		wantStory(t, dir, "a", "arrived late, started, changed unhealthy, left, ended")
		wantStory(t, dir, "b", "started, ended")
	})
}

func TestOneOfSeveralWatchersWritesAndTheNextTakesOver(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, b := card("a", api.Free, ""), card("b", api.Free, "")
		dir, host := t.TempDir(), newRack(a)
		stopFirst, stopSecond := watch(dir, host), watch(dir, host)
		host.set(a, b)
		pass(3 * retryEvery)
		stopFirst()
		pass(retryEvery)
		host.set(a)
		stopSecond()
		host.set(b)
		defer watch(dir, host)()
		wantStory(t, dir, "a", "arrived late, left late")
		wantStory(t, dir, "b", "arrived, left, arrived late")

		must(t, os.RemoveAll(string(folderIn(dir))))
		pass(retryEvery)
		wantStory(t, dir, "b", "arrived late")
	})
}

func TestAStartBesideSlurmAddsNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		held, unknown := card("a", api.Slurm, "held by Slurm job 7"), card("a", api.Unknown, "no answer")
		dir, host := t.TempDir(), newRack(card("a", api.Free, ""))
		watch(dir, newRack(held))()
		defer Watch{StateDir: dir, Host: host, Slurm: true, Log: quiet}.Start()()
		synctest.Wait()
		for _, d := range []api.Device{unknown, held, unknown} {
			host.show(api.Report{Full: true, Devices: []api.Device{d}, Slurm: new(api.SlurmLoad)})
		}
		wantStory(t, dir, "a", "arrived slurm late")
		pass(warmUp)
		wantStory(t, dir, "a", "arrived slurm late, changed unknown")
	})
}

func TestItIsBoundedAndATailMissesNothing(t *testing.T) {
	dir := t.TempDir()
	w := writer{folder: folderIn(dir), log: quiet}
	w.write([]Event{{Kind: Arrived, Device: "early"}})
	tail := NewTail(dir)
	defer tail.Close()
	const rounds = 50
	seen := 0
	for range rounds {
		w.write([]Event{{Kind: Changed, Device: "a", Reason: strings.Repeat("x", fileLimit/16)}})
		must(t, tail.Next(func(Event) { seen++ }))
	}
	kept, _, err := Of(dir, "a")
	if must(t, err); seen != rounds || len(kept) < 16 || len(kept) > 32 {
		t.Errorf("the tail saw %d events of %d, and %d are kept", seen, rounds, len(kept))
	}
	wantStory(t, dir, "early", "")
}

func TestWritersDoNotMixTheirLines(t *testing.T) {
	dir := t.TempDir()
	var writing sync.WaitGroup
	for range 4 {
		writing.Go(func() {
			w := writer{folder: folderIn(dir), log: quiet}
			for range 200 {
				w.write([]Event{{Kind: Changed, Device: "a", Reason: strings.Repeat("x", 6000)}})
			}
		})
	}
	writing.Wait()
	if events, unread, err := Of(dir, "a"); len(events) != 800 || unread != 0 || err != nil {
		t.Errorf("got %d events of 800, %d unread, and %v", len(events), unread, err)
	}
}

func TestDamageCostsOnlyItsOwnLine(t *testing.T) {
	dir := t.TempDir()
	w := writer{folder: folderIn(dir), log: quiet}
	must(t, w.folder.append([]byte(`{"version":2,"device":"a"}`+"\n\x00\x00\n"+`{"version":1,"device":"a","ki`)))
	w.write([]Event{{Kind: Left, Device: "a"}})
	if events, unread, err := Of(dir, "a"); len(events) != 1 || unread != 3 || err != nil {
		t.Errorf("got %+v, %d unread, and %v", events, unread, err)
	}
}

func TestAFolderThatCannotBeWrittenIsLoggedOnceAndTriedAgain(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "state")
		must(t, os.WriteFile(dir, nil, 0o644))
		var logged bytes.Buffer
		journal := OpenJournal(dir, slog.New(slog.NewTextHandler(&logged, nil)))
		defer journal.Close()
		defer watch(dir, newRack(card("a", api.Free, "")))()
		for range 3 {
			journal.Observe(update(mesos.TaskFinished, api.CauseExited), api.Holder{}, 0)
			synctest.Wait()
		}
		if n := strings.Count(logged.String(), "cannot be written"); n != 1 {
			t.Errorf("logged %d times: %s", n, &logged)
		}
		must(t, os.Remove(dir))
		pass(retryEvery)
		journal.Observe(update(mesos.TaskFinished, api.CauseExited), api.Holder{}, 0)
		synctest.Wait()
		wantStory(t, dir, "a", "arrived late, ended")
	})
}

func TestAHungDiskHoldsUpNoCaller(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		// Its writer never runs.
		journal := &Journal{running: map[string]bool{}, stop: make(chan struct{}), done: make(chan struct{})}
		for range 3 * backlog {
			journal.Observe(update(mesos.TaskFinished, api.CauseExited), api.Holder{}, 0)
		}
		if journal.Close(); len(journal.waiting) != backlog {
			t.Errorf("%d events wait", len(journal.waiting))
		}
	})
}

func TestLatencyCountsFromTheFirstEvent(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		source, stopwatch := newRack(), new(Stopwatch)
		timed := stopwatch.Time(devicemgr.Chain{Classes: map[string]devicemgr.Class{"card": {Source: source}}}).Classes["card"].Source
		tracker := timed.(devicemgr.Trackable).Track()
		must(t, tracker.Watch(t.Context(), func() {}))
		expect := func(id string, want time.Duration) {
			t.Helper()
			_, err := tracker.Refresh(t.Context())
			if must(t, err); stopwatch.take(id) != want {
				t.Errorf("the latency of %s is not %s", id, want)
			}
		}
		expect("a", 0)
		source.set(card("a", api.Free, ""))
		for range 2 {
			source.hint()
			pass(time.Millisecond)
		}
		expect("a", 2*time.Millisecond)
		source.set() // its event is lost
		pass(time.Second)
		expect("a", 0)
	})
}
