package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hotbay/hotbay/testing/fakeagent"
)

// releaseSource has the files of the commit that .ci/released names.
func releaseSource() string { return filepath.Join(binDir, "release", "source") }

// unpackRelease comes before the namespaces, since the release may need modules
// that today's programs do not. Without its files, needRelease skips.
func unpackRelease() {
	const script = `git -C ../.. archive -o "$0.tar" "$(cat ../../.ci/released)"
		mkdir "$0"
		tar -xf "$0.tar" -C "$0"
		go list -C "$0" -deps ./cmd/...`
	_ = os.Mkdir(filepath.Dir(releaseSource()), 0o755)
	_ = exec.Command("sh", "-ec", script, releaseSource()).Run()
}

// buildRelease uses -trimpath, so that Go's cache serves each run's new folder.
var buildRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Dir(releaseSource())
	cmd := exec.Command("go", "build", "-C", releaseSource(), "-trimpath", "-buildvcs=false", "-o", dir+"/", "./cmd/...")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the release: %w\n%s", err, out)
	}
	return dir, nil
})

// programs is a folder with hotbay and hotbay-executor.
type programs string

func today() programs { return programs(binDir) }

func needRelease(t *testing.T) programs {
	t.Helper()
	if !exists(releaseSource() + "/go.mod") {
		t.Skip("needs git, and a checkout whose history has the commit in .ci/released")
	}
	dir, err := buildRelease()
	must(t, err)
	return programs(dir)
}

// bothWays runs a test with the release as the first to come to the host, and
// again with today's programs as the first.
func bothWays(t *testing.T, test func(t *testing.T, first, second programs)) {
	t.Helper()
	t.Parallel()
	release := needRelease(t)
	t.Run("release first", func(t *testing.T) { test(t, release, today()) })
	t.Run("today first", func(t *testing.T) { test(t, today(), release) })
}

func (p programs) executor() string { return filepath.Join(string(p), "hotbay-executor") }

// runs makes a command of today's hotbay one of these programs'.
func (p programs) runs(cmd *exec.Cmd) *exec.Cmd {
	hotbay := filepath.Join(string(p), "hotbay")
	if cmd.Path == program("hotbay") {
		cmd.Path = hotbay
	}
	cmd.Args[slices.Index(cmd.Args, program("hotbay"))] = hotbay
	return cmd
}

// on runs hotbay on a host, with arguments separated by spaces.
func (p programs) on(h *host, args string) string {
	h.t.Helper()
	out, _ := output(h.t, p.runs(h.hotbay(strings.Fields(args)...)), 0)
	return out
}

// ask is on for a command that talks to a scheduler.
func (p programs) ask(s *service, args string) string {
	s.t.Helper()
	out, _ := output(s.t, p.runs(s.hotbay(strings.Fields(args)...)), 0)
	return out
}

// start starts an agent with these programs' executor.
func (p programs) start(h *host, id string) *agent {
	h.t.Helper()
	return h.start(func(o *fakeagent.Options) {
		o.ExecutorID, o.Command = id, h.container.command(p.executor())
	})
}

// wantWhole fails unless each JSON value that the release has printed is in the
// same place in today's output, which may have more keys. Some keys may differ.
func wantWhole(t *testing.T, released, todays string, mayDiffer ...string) {
	t.Helper()
	if lost := lostFrom(decodeLines(t, released), decodeLines(t, todays), "", mayDiffer); lost != nil {
		t.Errorf("%q differ between the release's output and today's:\n%s\n%s", lost, released, todays)
	}
}

func decodeLines(t *testing.T, text string) (values []any) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value any
		must(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

func lostFrom(want, got any, path string, mayDiffer []string) (lost []string) {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key, value := range want {
			if !slices.Contains(mayDiffer, key) {
				lost = append(lost, lostFrom(value, got[key], path+"."+key, mayDiffer)...)
			}
		}
	case []any:
		got, _ := got.([]any)
		if len(got) != len(want) {
			return []string{path}
		}
		for i := range want {
			lost = append(lost, lostFrom(want[i], got[i], fmt.Sprintf("%s[%d]", path, i), mayDiffer)...)
		}
	default:
		if want != got {
			return []string{path}
		}
	}
	return lost
}
