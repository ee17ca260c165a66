// Package e2e drives the built programs, with the kernel's own devices, uevents
// and cgroups wherever the tests run as root.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/testbed"
)

// patience only ends a test that is stuck. It has to do under emulation too.
const patience = 90 * time.Second

// binVariable names a folder with the programs, which is removed afterwards.
const binVariable = "HOTBAY_E2E_BIN"

var (
	binDir string
	// whyNoKernel is nil if the tests have namespaces in which to make cards.
	whyNoKernel error
)

func TestMain(m *testing.M) {
	// Tests share files with their tasks, which do not see a /tmp that is in memory.
	if isFileSystem(os.TempDir(), unix.TMPFS_MAGIC) {
		_ = os.Setenv("TMPDIR", "/var/tmp")
	}
	// The build may need the network, so it comes before the namespaces.
	if binDir = os.Getenv(binVariable); binDir == "" {
		if err := buildPrograms(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	if os.Getenv(guestVariable) != installedGuest {
		whyNoKernel = testbed.Enter()
	}
	code := m.Run()
	_ = os.RemoveAll(binDir)
	os.Exit(code)
}

func buildPrograms() (err error) {
	if binDir, err = os.MkdirTemp("", "hotbay-bin-"); err != nil {
		return err
	}
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if err := goTool(race, "build", "-o", binDir+"/", "../../cmd/...", "../../examples/..."); err != nil {
		_ = os.RemoveAll(binDir)
		return err
	}
	unpackRelease()
	if err := os.Chmod(binDir, 0o755); err != nil {
		return err
	}
	return os.Setenv(binVariable, binDir)
}

// goTool builds as make build does, and so shares its cache, unless it is to build with the race detector.
func goTool(race bool, verb string, args ...string) error {
	cmd := exec.Command("go", append([]string{verb, fmt.Sprintf("-race=%t", race), fmt.Sprintf("-trimpath=%t", !race)}, args...)...)
	if !race {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %s: %w\n%s", verb, err, out)
	}
	return nil
}

func program(name string) string { return filepath.Join(binDir, name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls for what no event tells of.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func exists(pattern string) bool {
	found, _ := filepath.Glob(pattern)
	return len(found) > 0
}

func readFile(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
