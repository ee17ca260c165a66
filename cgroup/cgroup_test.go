package cgroup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

// What confinement does is tested from inside tasks, in testing/e2e.
func TestMain(m *testing.M) {
	RunShim()
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newUnconfinedGroup(t *testing.T) *Group {
	t.Helper()
	host, err := OpenUnconfined(t.TempDir())
	must(t, err)
	group, err := host.NewGroup(User{UID: os.Geteuid(), GID: os.Getegid()}, Limits{})
	must(t, err)
	t.Cleanup(func() { must(t, group.Destroy(context.Background())) })
	return group
}

var sleep = Command{Path: "sleep", Args: []string{"sleep", "600"}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/"}

func TestStartTellsABadCommandFromABadHost(t *testing.T) {
	group := newUnconfinedGroup(t)
	missing, nowhere := sleep, sleep
	missing.Path, nowhere.Dir = "no-such-program", "/no/such/folder"
	if _, err := group.Start(t.Context(), missing); !errors.Is(err, ErrCommand) {
		t.Errorf("a missing program: got %v", err)
	}
	if _, err := group.Start(t.Context(), nowhere); err == nil || errors.Is(err, ErrCommand) {
		t.Errorf("a missing folder: got %v", err)
	}
}

func TestReapActsOnlyWhenItIsCertain(t *testing.T) {
	group := newUnconfinedGroup(t)
	process, err := group.Start(t.Context(), sleep)
	must(t, err)
	altered := func(alter func(*ref)) string {
		var r ref
		must(t, json.Unmarshal([]byte(group.host.Ref()), &r))
		alter(&r)
		text, _ := json.Marshal(r)
		return string(text)
	}
	for text, want := range map[string]string{
		group.host.Ref()[:30]:                        "damaged",
		altered(func(r *ref) { r.Version++ }):        "later release",
		altered(func(r *ref) { r.Prefix = "" }):      "damaged",
		altered(func(r *ref) { r.AnchorID = "1:1" }): "cannot be seen from here",
	} {
		if err := Reap(t.Context(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	// What ran before a reboot is gone, wherever it was.
	must(t, Reap(t.Context(), altered(func(r *ref) { r.Boot, r.AnchorID = "earlier", "1:1" })))
	if pids, err := group.members().list(); len(pids) != 1 {
		t.Fatalf("the group has %v, %v", pids, err)
	}

	must(t, Reap(t.Context(), group.host.Ref()))
	if got := process.Status().Signal(); got != syscall.SIGKILL {
		t.Errorf("the process got %v", got)
	}
}

func TestAStoredRefStaysReadable(t *testing.T) {
	runDir := t.TempDir()
	left := filepath.Join(runDir, "groups", "hotbay-abc-1")
	must(t, os.MkdirAll(left, 0o755))
	must(t, Reap(t.Context(), fmt.Sprintf(`{"version":1,"boot":"earlier","prefix":"hotbay-abc-","run_dir":%q,`+
		`"parents":["/sys/fs/cgroup/devices/mesos/x"],"anchor":"/sys/fs/cgroup/devices","anchor_id":"37:1"}`, runDir)))
	if _, err := os.Stat(left); err == nil {
		t.Errorf("%s is still there", left)
	}
}

func TestLocateInAContainerThatSeesPartOfTheHierarchy(t *testing.T) {
	point, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.Mkdir(point+"/mesos", 0o755))
	var stat unix.Stat_t
	must(t, unix.Stat(point, &stat))
	mounts := []*mountinfo.Info{{Mountpoint: point, FSType: "cgroup", Root: "/docker/c1", Major: int(unix.Major(stat.Dev)), Minor: int(unix.Minor(stat.Dev))}}
	for own, want := range map[string]string{"/docker/c1/mesos": "/mesos", "/docker/c1": "/", "/docker/c2": "", "/docker/c1/gone": ""} {
		if got, ok := locate(mounts, point, "cgroup", own); ok != (want != "") || ok && got.path != want {
			t.Errorf("%s: got %+v and %t, want %q", own, got, ok, want)
		}
	}
}

func TestCloseEndsTheWaitingShim(t *testing.T) {
	host := newUnconfinedGroup(t).host
	host.Expect()
	spare := host.shims.spare
	host.Close()
	if spare.shim.ProcessState == nil {
		t.Error("the shim has not been waited for")
	}
	host.shims.refill()
	if host.shims.spare != nil {
		t.Error("another shim has been started")
	}
}
