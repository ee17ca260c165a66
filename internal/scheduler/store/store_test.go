package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// opened is a store, and what it had when it was opened.
type opened struct {
	*Store
	t       *testing.T
	dir     string
	state   State
	records []Record
}

func openIn(t *testing.T, dir string) *opened {
	t.Helper()
	o := &opened{t: t, dir: dir}
	var err error
	o.Store, o.state, err = Open(dir, func(r Record) { o.records = append(o.records, r) })
	must(t, err)
	t.Cleanup(func() { must(t, o.Close()) })
	return o
}

func (o *opened) reopen() *opened {
	o.t.Helper()
	must(o.t, o.Close())
	return openIn(o.t, o.dir)
}

func (o *opened) write(changed ...*Record) {
	o.t.Helper()
	must(o.t, o.Write(o.state, changed, nil))
}

var noon = time.Date(2026, 6, 15, 12, 0, 0, 0, time.UTC)

// submit stores a job that waits for two cpus and a card.
func (o *opened) submit(user string) *Record {
	o.t.Helper()
	o.state.LastID++
	r := &Record{Job: jobs.Job{ID: o.state.LastID, State: jobs.Waiting, Submitted: noon.AddDate(0, -1, 0)}}
	r.Request = jobs.Request{User: user, Command: []string{"echo", fmt.Sprint("job ", r.ID)}, CPUs: 2, Devices: []api.Request{{Class: "card"}}}
	o.write(r)
	return r
}

// attempt adds one. With no end it runs.
func (r *Record) attempt(started, ended time.Time) *Record {
	r.Launches++
	r.State = jobs.Running
	r.Attempts = append(r.Attempts, jobs.Attempt{Task: fmt.Sprintf("job-%d.%d", r.ID, r.Launches), Started: started, Ended: ended})
	r.Outputs = append(r.Outputs, Output{})
	return r
}

// finish has the job run for an hour.
func (r *Record) finish() *Record {
	r.attempt(noon, noon.Add(time.Hour))
	r.State, r.Ended = jobs.Finished, noon.Add(time.Hour)
	return r
}

func (o *opened) deviceHours() (hours float64) {
	for _, row := range o.Usage(jobs.UsageQuery{From: 1}).Rows {
		hours += row.DeviceHours
	}
	return hours
}

func (o *opened) wantHours(when string, want float64) {
	o.t.Helper()
	if got := o.deviceHours(); math.Abs(got-want) > 1e-9 {
		o.t.Errorf("%s: %g device-hours, want %g", when, got, want)
	}
}

func TestEachAttemptIsChargedOnce(t *testing.T) {
	s := openIn(t, t.TempDir())
	r := s.submit("alice")
	s.write(r.attempt(noon, noon.Add(time.Hour)), r)
	s.write(r)
	s.wantHours("after writing it three times", 1)
	s = s.reopen()
	s.write(r)
	s.wantHours("after a restart", 1)

	s.write(r.attempt(time.Time{}, noon).attempt(noon, noon.Add(time.Hour)).attempt(noon, noon.Add(time.Hour)))
	s.wantHours("after one that never ran and two that did", 3)
	r.attempt(noon, noon.Add(time.Hour))
	r.Attempts, r.Outputs = r.Attempts[4:], r.Outputs[4:]
	s.write(r)
	s.wantHours("after the earlier attempts were trimmed", 4)

	s.write(r.finish())
	s = s.reopen()
	s.write(r)
	must(t, s.Write(s.state, nil, []jobs.ID{r.ID}))
	s = s.reopen()
	s.wantHours("after the job was forgotten", 5)
	if len(s.records) > 0 {
		t.Errorf("got %v", s.records)
	}
}

func TestAnAttemptCountsWhileItRuns(t *testing.T) {
	s := openIn(t, t.TempDir())
	started := time.Now().Add(-48 * time.Hour)
	r := s.submit("alice")
	r.Submitted = started
	s.write(r.attempt(started, time.Time{}))
	for range 2 {
		if got := s.deviceHours(); got < 48 || got > time.Since(started).Hours()+1e-9 {
			t.Errorf("got %g", got)
		}
		s = s.reopen()
	}
	r.Attempts[0].Ended = started.Add(30 * time.Hour)
	s.write(r)
	s.wantHours("after its end", 30)
}

func TestAWriteThatFailsChargesNothing(t *testing.T) {
	s := openIn(t, t.TempDir())
	good, bad := s.submit("alice").finish(), s.submit("bob")
	bad.CPUs = math.NaN()
	if s.Write(s.state, []*Record{good, bad}, nil) == nil {
		t.Fatal("NaN was stored")
	}
	s.wantHours("after the failure", 0)
	s.write(good)
	s.reopen().wantHours("after the next write", 1)
}

func TestUsageForgetsItsOldestDays(t *testing.T) {
	const days, maxRows = 20, 200
	s := openIn(t, t.TempDir())
	s.meter.maxRows = maxRows
	r := s.submit("alice")
	r.Devices = nil
	for i := range maxRows/days + 1 {
		r.Devices = append(r.Devices, api.Request{Class: fmt.Sprint("class", i)})
	}
	first := jobs.DayOf(noon) - days
	r.Submitted = first.Start()
	s.write(r.attempt(first.Start(), (first + days).Start()))
	s = s.reopen()
	usage := s.Usage(jobs.UsageQuery{From: first, By: []jobs.Dimension{jobs.ByDay}})
	if kept := maxRows / len(r.Devices); len(usage.Rows) != kept || usage.KeptFrom != first+days-jobs.Day(kept) {
		t.Errorf("%d days are kept, from %s", len(usage.Rows), usage.KeptFrom)
	}
}

func unzip(t *testing.T, name string) []byte {
	t.Helper()
	zipped, err := gzip.NewReader(bytes.NewReader(readFile(t, "testdata", name)))
	must(t, err)
	data, err := io.ReadAll(zipped)
	must(t, err)
	return data
}

func readFile(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return data
}

// folderWith has nothing but that queue.db.
func folderWith(t *testing.T, data []byte) (dir string) {
	t.Helper()
	dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
	return dir
}

// The scheduler of 727da11 wrote the file, and its "hotbay jobs --json" the list.
func TestTheReleasesFileOpensWholeAndIsKept(t *testing.T) {
	released := unzip(t, "queue-727da11.db.gz")
	var want jobs.List
	must(t, json.Unmarshal(unzip(t, "jobs-727da11.json.gz"), &want))
	s := openIn(t, folderWith(t, released))
	for range 2 {
		if len(s.records) != len(want.Jobs) || s.state.LastID != 17 || s.state.FrameworkID.Value == "" || len(s.state.Usage) != 1 {
			t.Fatalf("got %d jobs and %+v", len(s.records), s.state)
		}
		for i, r := range s.records {
			r.Revision = want.Jobs[i].Revision
			if r.State == jobs.Waiting {
				r.Reason = want.Jobs[i].Reason // which is not stored
			}
			r.Attempts = append([]jobs.Attempt{}, r.Attempts...)
			if diff := cmp.Diff(asJSON(t, want.Jobs[i]), asJSON(t, r.Job)); diff != "" {
				t.Error(diff)
			}
		}
		// Only the first job has had cards, but for one that still runs.
		first := want.Jobs[0].Attempts[0]
		ended := s.meter.ledger.Report(jobs.UsageQuery{Class: "card"}, nil, first.Ended).Rows
		if hours := 2 * first.Ended.Sub(first.Started).Hours(); len(ended) != 1 || math.Abs(ended[0].DeviceHours-hours) > 1e-12 {
			t.Errorf("got %v, want %g device-hours", ended, hours)
		}
		s.write(&s.records[0])
		s = s.reopen()
	}
	if !bytes.Equal(readFile(t, s.dir, version1Name), released) {
		t.Error("the copy differs")
	}
}

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return string(data)
}

// edited changes a file through bbolt, so that its structure stays right.
func edited(t *testing.T, data []byte, edit func(*bbolt.Tx) error) []byte {
	t.Helper()
	dir := folderWith(t, data)
	db, err := bbolt.Open(filepath.Join(dir, fileName), 0o600, nil)
	must(t, err)
	must(t, db.Update(edit))
	must(t, db.Close())
	return readFile(t, dir, fileName)
}

func setting(bucket, key, value string) func(*bbolt.Tx) error {
	return func(tx *bbolt.Tx) error { return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte(value)) }
}

func wantRefused(t *testing.T, dir, want string) {
	t.Helper()
	before := readFile(t, dir, fileName)
	if _, _, err := Open(dir, func(Record) {}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	if !bytes.Equal(before, readFile(t, dir, fileName)) {
		t.Errorf("%s: the file was changed", want)
	}
}

func TestAFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	released, current := unzip(t, "queue-727da11.db.gz"), busyFile(t)
	job8 := jobSlot(8).key
	for want, data := range map[string][]byte{
		"version 3, and this release reads only 1 and 2": edited(t, released, setting("meta", "version", "3")),
		"job 8 is damaged: json":                         edited(t, released, setting("jobs", job8, `{"id":"8"}`)),
		"job 8 is damaged: its state":                    edited(t, released, setting("jobs", job8, `{"id":8,"state":"runninG"}`)),
		"job 8 is damaged: it has the id 9":              edited(t, released, setting("jobs", job8, `{"id":9,"state":"waiting"}`)),
		"it has job 8, and its last id is 7":             edited(t, released, setting("meta", "state", `{"last_id":7}`)),
		"it is not a Hotbay queue":                       edited(t, released, func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("meta")) }),
		"job 8 is damaged: its checksum is wrong":        bytes.ReplaceAll(current, []byte(`"job 8"`), []byte(`"job 9"`)),
		"its 38 jobs and 3 rows of usage are not the 39": edited(t, current, func(tx *bbolt.Tx) error { return tx.Bucket([]byte("jobs")).Delete([]byte(job8)) }),
		"it is empty; restore it":                        nil,
		"it is damaged: the file is cut short":           current[:2*os.Getpagesize()],
		"both its meta pages are invalid":                bytes.Repeat([]byte("x"), len(current)),
	} {
		wantRefused(t, folderWith(t, data), want)
	}
}

// A limit on the size of files stands in for a full disk. It needs a process of its own.
func TestAFirstStartThatCannotWriteLeavesNothingInTheWay(t *testing.T) {
	const variable = "HOTBAY_TEST_FULL_FOLDER"
	if dir := os.Getenv(variable); dir != "" {
		must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{}))
		_, _, err := Open(dir, func(Record) {})
		fmt.Println(err)
		return
	}
	dir := t.TempDir()
	first := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	first.Env = append(os.Environ(), variable+"="+dir)
	if out, err := first.CombinedOutput(); !strings.Contains(string(out), unix.EFBIG.Error()) {
		t.Fatalf("got %v: %s", err, out)
	}
	openIn(t, dir).submit("alice")
	if names, _ := filepath.Glob(filepath.Join(dir, "*")); len(names) != 2 {
		t.Errorf("the folder has %v", names)
	}
}

func TestOnlyTheStateFolderItselfIsPrivate(t *testing.T) {
	defer unix.Umask(unix.Umask(0o022))
	dir := filepath.Join(t.TempDir(), "hotbay", "scheduler")
	openIn(t, dir+"/")
	for path, want := range map[string]os.FileMode{dir: 0o700, filepath.Dir(dir): 0o755} {
		info, err := os.Stat(path)
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has the mode %s", path, got)
		}
	}
}

func TestOnlyOneSchedulerOpensTheFile(t *testing.T) {
	t.Parallel()
	s := openIn(t, t.TempDir())
	wantRefused(t, s.dir, "another scheduler is using")
	wantRefused(t, s.dir, "stop it to take over its queue")
	if _, err := (Repair{Dir: s.dir}).Salvage(); err == nil || !strings.Contains(err.Error(), "stop it first") {
		t.Errorf("got %v", err)
	}
}

// busy is a queue that has had many writes, so its free pages have stale copies of its jobs.
// It has 39 jobs of 40, one of which takes several pages, and 3 rows of usage.
func busy(t *testing.T) *opened {
	t.Helper()
	s := openIn(t, t.TempDir())
	s.state.FrameworkID = mesos.ID{Value: "framework-1"}
	for i := range 40 {
		r := s.submit(fmt.Sprint("user", i%3))
		if i == 20 {
			r.Env = map[string]string{"LONG": strings.Repeat("x", 2*os.Getpagesize())}
		}
		if i%2 == 0 {
			s.write(r.finish())
		}
	}
	must(t, s.Write(s.state, nil, []jobs.ID{5}))
	return s
}

// busyFile leaves out the reserve, which is all zeros.
func busyFile(t *testing.T) []byte {
	t.Helper()
	s := busy(t)
	var size int64
	must(t, s.db.View(func(tx *bbolt.Tx) error {
		size = tx.Size()
		return nil
	}))
	return readFile(t, s.dir, fileName)[:size]
}
