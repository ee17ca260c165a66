package glob

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func link(t *testing.T, target, path string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.Symlink(target, path))
}

func TestScan(t *testing.T) {
	dir := t.TempDir()
	for name, target := range map[string]string{"a/d7": "/dev/null", "b/odd name": "/dev/tty", "a/.hidden": "/dev/null", "a/pulled": "/dev/gone", "a/loop": "loop", "a/sub": "/dev"} {
		link(t, target, filepath.Join(dir, name))
	}
	must(t, os.WriteFile(dir+"/a/README", nil, 0o644))
	must(t, os.WriteFile(dir+"/file", nil, 0o644))

	findings, err := Pattern(dir + "/[!x]/*").Scan(t.Context())
	must(t, err)
	var got []string
	for _, d := range findings.Devices {
		n := d.Nodes[0]
		got = append(got, fmt.Sprintln(d.ID, strings.TrimPrefix(n.Path, dir), n.Major, n.Minor, n.Shared))
	}
	if want := []string{"d7 /a/d7 1 3 true\n", "odd_name /b/odd name 5 0 false\n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := []string{dir + "/a/README matches, but is not a device node"}; !slices.Equal(findings.Problems, want) {
		t.Errorf("got %q, want %q", findings.Problems, want)
	}
}

func TestCheck(t *testing.T) {
	for _, p := range []Pattern{"", "/", "dev/*", "/dev/[", "/dev/x*[", "/dev/**/x", "/dev/{a,b}", "/dev/cards/"} {
		if p.Check() == nil {
			t.Errorf("%q was accepted", p)
		}
	}
}

// follow returns a function that waits until a scan, made only at a hint, finds
// those ids.
func follow(t *testing.T, p Pattern) func(want ...string) {
	t.Helper()
	hints := make(chan struct{}, 1)
	var watching sync.WaitGroup
	watching.Go(func() {
		err := p.Watch(t.Context(), func() {
			select {
			case hints <- struct{}{}:
			default:
			}
		})
		if !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	t.Cleanup(watching.Wait)
	return func(want ...string) {
		t.Helper()
		for {
			select {
			case <-hints:
			case <-time.After(time.Minute):
				t.Fatalf("no hint led to %q", want)
			}
			findings, err := p.Scan(t.Context())
			must(t, err)
			var got []string
			for _, d := range findings.Devices {
				got = append(got, d.ID)
			}
			if slices.Equal(got, want) {
				return
			}
		}
	}
}

func TestWatchFollowsFoldersThatComeAndGo(t *testing.T) {
	dir := t.TempDir()
	finds := follow(t, Pattern(dir+"/not/yet/bus*/d*"))
	finds()
	for range 2 {
		link(t, "/dev/null", dir+"/not/yet/bus1/d1")
		finds("d1")
		link(t, "/dev/null", dir+"/not/yet/bus2/d2")
		finds("d1", "d2")
		must(t, os.RemoveAll(dir+"/not"))
		finds()
	}
	link(t, "/dev/null", dir+"/staged/yet/bus1/d3")
	must(t, os.Rename(dir+"/staged", dir+"/not"))
	finds("d3")
	must(t, os.Rename(dir+"/not", dir+"/away"))
	finds()
}

func TestWatchFollowsLinks(t *testing.T) {
	dir := t.TempDir()
	link(t, "real", dir+"/cards")
	finds := follow(t, Pattern(dir+"/cards/*"))
	finds()
	link(t, "../nodes/n[1]", dir+"/real/d1")
	link(t, "/dev/null", dir+"/nodes/n[1]")
	finds("d1")
	must(t, os.Remove(dir+"/nodes/n[1]"))
	finds()
}
