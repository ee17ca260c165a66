package sandbox

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
)

const day = 24 * time.Hour

// fixture is a sandbox on a disk that has room, until a test says otherwise.
type fixture struct {
	*sweeper
	t        *testing.T
	settings Limits
	// told counts the calls to end a task.
	told atomic.Int32
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	s := &fixture{t: t, settings: Limits{MaxOutput: 1 << 30, Keep: 7 * day}}
	s.sweeper = &sweeper{Sandbox: New(t.TempDir(), func() Limits { return s.settings }), log: slog.New(slog.DiscardHandler)}
	s.free = func() (stock, stock) { return stock{}, stock{} }
	return s
}

func (s *fixture) folder(id string) *Folder {
	f, err := s.MakeFolder(s.t.Context(), id, cgroup.User{UID: os.Getuid(), GID: os.Getgid()}, func(error) { s.told.Add(1) })
	must(s.t, err)
	return f
}

// end ends a task, and backdates that.
func (s *fixture) end(f *Folder, ago time.Duration) {
	f.Drain(s.t.Context())
	f.Close()
	for s.isLocked(f.id) {
		time.Sleep(time.Millisecond)
	}
	must(s.t, os.Chtimes(f.Path, time.Time{}, time.Now().Add(-ago)))
}

func (s *fixture) size(stream string) int {
	info, err := os.Stat(filepath.Join(s.dir, tasksFolder, "job", stream))
	must(s.t, err)
	return int(info.Size())
}

func (s *fixture) list(folder string) (names []string) {
	for name := range entries(filepath.Join(s.dir, folder)) {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func (s *fixture) sweepLeaves(want ...string) {
	s.t.Helper()
	s.sweep(s.t.Context())
	if tasks, output := s.list(tasksFolder), s.list(OutputFolder); !slices.Equal(tasks, want) || !slices.Equal(output, want) {
		s.t.Fatalf("the sweep left the tasks %q and the output %q, want %q", tasks, output, want)
	}
}

func TestAFolderIsKeptForItsTimeAfterTheEnd(t *testing.T) {
	s := newFixture(t)
	s.end(s.folder("old"), 8*day)
	s.end(s.folder("recent"), 6*day)
	s.end(s.folder("again"), 9*day)
	running := s.folder("again")
	must(t, os.Chtimes(running.Path, time.Time{}, time.Now().Add(-30*day)))

	s.sweepLeaves("again", "recent")
	if left := s.list(earlierFolder); left != nil {
		t.Errorf("earlier/ still has %q", left)
	}
	s.end(running, 0)
	s.settings.Keep = day
	s.sweepLeaves("again")
}

func TestAnIDThatIsUsedAgainKeepsItsNewFolder(t *testing.T) {
	s := newFixture(t)
	s.end(s.folder("job"), 2*day)
	s.sweepLeaves("job")
	s.end(s.folder("job"), 0)
	s.settings.Keep = day
	s.sweepLeaves("job")
}

func TestAFolderFromTheFutureHoldsUpNoOther(t *testing.T) {
	s := newFixture(t)
	s.end(s.folder("future"), -30*day)
	s.sweepLeaves("future")
	s.end(s.folder("old"), 8*day)
	s.scanned = s.scanned.Add(-2 * rescanEvery)
	s.sweepLeaves("future")
}

func TestAShortDiskCostsTheOldestFoldersAndNoMore(t *testing.T) {
	s := newFixture(t)
	for id, ago := range map[string]time.Duration{"a": time.Hour, "b": 3 * time.Hour, "c": 2 * time.Hour, "just-now": 0} {
		s.end(s.folder(id), ago)
	}
	defer s.end(s.folder("running"), 0)
	s.free = func() (stock, stock) { return stock{7 - int64(len(s.list(tasksFolder))), 1}, stock{} }
	s.sweepLeaves("a", "just-now", "running")
	s.free = func() (stock, stock) { return stock{}, stock{2, 1} }
	s.sweepLeaves("just-now", "running")
	s.free = func() (stock, stock) { return stock{0, 1}, stock{} }
	s.sweepLeaves("running")
}

func TestMoreFoldersThanAScanNotesGoInOrder(t *testing.T) {
	s := newFixture(t)
	const count = 2*queueLength + 100
	for i := range count {
		path := filepath.Join(s.dir, tasksFolder, fmt.Sprint(i))
		must(t, os.MkdirAll(path, 0o700))
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(i)*day-time.Hour)))
	}
	s.settings.Keep = 2 * day
	s.sweep(t.Context())
	if left := s.list(tasksFolder); !slices.Equal(left, []string{"0", "1"}) {
		t.Errorf("%d are left, want the newest two", len(left))
	}
}

func TestWhateverATaskLeavesIsRemovedAndNothingElse(t *testing.T) {
	s, outside := newFixture(t), t.TempDir()
	must(t, os.WriteFile(outside+"/precious", nil, 0o600))
	f := s.folder("job")
	must(t, os.Symlink(outside, f.Path+"/link"))
	must(t, unix.Mkfifo(f.Path+"/fifo", 0o600))
	must(t, os.MkdirAll(f.Path+"/closed/inner", 0o700))
	must(t, os.Chmod(f.Path+"/closed", 0))
	deep, err := os.OpenRoot(f.Path)
	must(t, err)
	for range 600 {
		must(t, deep.Mkdir("deeper-and-deeper", 0o700))
		next, err := deep.OpenRoot("deeper-and-deeper")
		must(t, err)
		must(t, deep.Close())
		deep = next
	}
	must(t, deep.Close())
	s.end(f, 8*day)

	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: limit.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	s.sweepLeaves()
	_, err = os.Stat(outside + "/precious")
	must(t, err)
}

func TestTheLastResultThatIsRecordedStands(t *testing.T) {
	s := newFixture(t)
	f := s.folder("job")
	for i := range 50 {
		f.Record(api.Result{Version: 1, State: "TASK_FAILED", Cause: api.CauseExited, Message: "m", Exit: &i})
	}
	s.end(f, 0)
	data, err := os.ReadFile(filepath.Join(s.dir, "output/job/result"))
	if want := `{"version":1,"state":"TASK_FAILED","cause":"exited","message":"m","exit":49}`; err != nil || string(data) != want {
		t.Errorf("got %s and %v, want %s", data, err, want)
	}
}

func TestTheSweeperRestsLongOnlyWhileNothingIsAtStake(t *testing.T) {
	s := newFixture(t)
	roomy := stock{100, 1}
	s.free = func() (stock, stock) { return roomy, roomy }
	w := sweeper{Sandbox: s.Sandbox}
	want := func(when string, pause time.Duration) {
		t.Helper()
		if got := w.pause(); got != pause {
			t.Errorf("%s: got %s, want %s", when, got, pause)
		}
	}
	want("idle", idleSweepEvery)
	running := s.folder("running")
	want("with a task", sweepEvery)
	s.end(running, 0)
	w.queue = []endedFolder{{ended: time.Now()}}
	want("after it", idleSweepEvery)
	w.queue[0].ended = time.Now().Add(-s.limits().Keep)
	want("with a folder that is due", sweepEvery)
	w.queue = nil
	s.free = func() (stock, stock) { return roomy, stock{0, 1} }
	want("short of inodes", sweepEvery)
}
