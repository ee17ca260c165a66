package filestore

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const kib = 1 << 10

type fixture struct {
	*Store
	t     *testing.T
	inUse map[jobs.Sum]bool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, inUse: map[jobs.Sum]bool{}}
	f.open(filepath.Join(t.TempDir(), "files"))
	return f
}

func (f *fixture) open(dir string) {
	var err error
	f.Store, err = Open(Options{
		Dir: dir, Quota: func() int64 { return 100 * kib }, InUse: func(string) map[jobs.Sum]bool { return f.inUse }, Log: slog.New(slog.DiscardHandler),
	})
	f.must(err)
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func sumOf(content string) jobs.Sum {
	return jobs.Sum(fmt.Sprintf("%x", sha256.Sum256([]byte(content))))
}

func (f *fixture) announce(user string, contents ...string) (jobs.Upload, error) {
	var manifest strings.Builder
	for i, content := range contents {
		fmt.Fprintf(&manifest, `{"name":"f%d","kind":"file","mode":420,"size":%d,"sha256":%q}`+"\n", i, len(content), sumOf(content))
	}
	return f.Announce(user, strings.NewReader(manifest.String()))
}

func (f *fixture) send(user string, name jobs.Sum, content string) error {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	f.must(w.WriteHeader(&tar.Header{Name: string(name), Size: int64(len(content))}))
	_, err := w.Write([]byte(content))
	f.must(errors.Join(err, w.Close()))
	return f.Receive(user, &data)
}

func (f *fixture) upload(user, content string) jobs.Sum {
	f.t.Helper()
	upload, err := f.announce(user, content)
	f.must(err)
	if len(upload.Missing) > 0 {
		f.must(f.send(user, sumOf(content), content))
	}
	return upload.ID
}

func (f *fixture) has(user string, id jobs.Sum) bool {
	f.t.Helper()
	err := f.Use(user, id, func() error { return nil })
	if !errors.Is(err, ErrMissing) {
		f.must(err)
	}
	return err == nil
}

func TestContentIsAskedForOnceForEachUser(t *testing.T) {
	f := newFixture(t)
	id := f.upload("alice", "one")
	for user, want := range map[string]int{"alice": 1, "../bob": 2} {
		upload, err := f.announce(user, "one", "two", "two")
		if err != nil || len(upload.Missing) != want || f.has(user, upload.ID) {
			t.Errorf("%s is asked for %v, want %d: %v", user, upload.Missing, want, err)
		}
	}
	if !f.has("alice", id) || f.has("carol", id) {
		t.Error("an upload is not its own user's alone")
	}
}

func TestOnlyWhatNoJobNeedsMakesWay(t *testing.T) {
	f := newFixture(t)
	large := func(letter string) string { return strings.Repeat(letter, 40*kib) }
	needed, unused := f.upload("alice", large("a")), f.upload("alice", large("b"))
	f.inUse[needed] = true
	f.open(f.opts.Dir) // what is stored counts after a restart too
	next := f.upload("alice", large("c"))
	f.inUse[next] = true
	if !f.has("alice", needed) || !f.has("alice", next) || f.has("alice", unused) {
		t.Error("the wrong upload has made way")
	}
	if _, err := f.announce("alice", large("d")); !errors.As(err, new(FullError)) {
		t.Errorf("a manifest past the quota gives %v", err)
	}
	if err := f.send("alice", sumOf(large("d")), large("d")); !errors.As(err, new(FullError)) {
		t.Errorf("content past the quota gives %v", err)
	}
	f.upload("bob", large("d"))
}

func TestAnUnusedUploadIsKeptForADay(t *testing.T) {
	f := newFixture(t)
	old, needed, recent := f.upload("alice", "old"), f.upload("alice", "needed"), f.upload("alice", "recent")
	f.inUse[needed] = true
	own := f.storeOf("alice")
	for _, id := range []jobs.Sum{old, needed} {
		f.must(os.Chtimes(own.manifest(id), time.Time{}, time.Now().Add(-25*time.Hour)))
	}
	own.sweepOld()
	if left, _ := os.ReadDir(own.content("")); len(left) != 2 || !f.has("alice", needed) || !f.has("alice", recent) {
		t.Errorf("the sweep has left %v", left)
	}
}

func TestWhatIsWrongIsRefusedAndNotStored(t *testing.T) {
	f := newFixture(t)
	for _, manifest := range []string{
		"[", `{"name":"../a","kind":"folder"}`, `{"name":"a","kind":"file"}`, `{"name":"a","kind":"file","sha256":"../../x"}`,
		`{"name":"a","kind":"link"}`, `{"name":"a","kind":"folder","owner":0}`, `{"name":"%","kind":"folder"}`,
	} {
		if _, err := f.Announce("alice", strings.NewReader(manifest)); !errors.As(err, new(InvalidError)) {
			t.Errorf("%s gives %v", manifest, err)
		}
	}
	for _, name := range []jobs.Sum{sumOf("other"), "../x"} {
		if err := f.send("alice", name, "content"); !errors.As(err, new(InvalidError)) {
			t.Errorf("content named %s gives %v", name, err)
		}
	}
	drafts, _ := os.ReadDir(f.drafts())
	if own := f.storeOf("alice"); len(drafts) > 0 || own.stored+own.incoming > 0 {
		t.Errorf("%v are left, and %d bytes are counted", drafts, own.stored+own.incoming)
	}
}
