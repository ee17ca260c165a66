package incontainer

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
)

func (c MesosContainer) write(t *testing.T, file, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.dir, file), []byte(text+"\n"), 0o644); err != nil {
		t.Error(err)
	}
}

func TestTheExecutorWaitsForTheAgentsFirstUpdate(t *testing.T) {
	for file, unset := range map[string]string{"memory.low": "0", "memory.soft_limit_in_bytes": "9223372036854771712"} {
		bubble.Test(t, func(t *testing.T) {
			c := MesosContainer{dir: t.TempDir(), unified: file == "memory.low"}
			waits := func(want time.Duration) {
				t.Helper()
				start := time.Now()
				c.AwaitFirstUpdate()
				if got := time.Since(start); got != want {
					t.Errorf("%s: it waited for %v, want %v", file, got, want)
				}
			}
			waits(0) // there is no memory controller
			c.write(t, file, unset)
			waits(updateTimeout)
			time.AfterFunc(495*time.Millisecond, func() { c.write(t, file, "67108864") })
			waits(500 * time.Millisecond)
			waits(0)
		})
	}
}

func TestLimitsAreLiftedOnlyWhereTheAgentCannotRaiseThem(t *testing.T) {
	for _, test := range []struct {
		unified   bool
		resident  int
		wantLimit string
	}{{true, 0, "max"}, {true, os.Getpid(), "67108864"}, {false, 0, "67108864"}} {
		c := MesosContainer{dir: t.TempDir(), unified: test.unified}
		c.write(t, "cgroup.procs", strconv.Itoa(test.resident))
		c.write(t, "memory.max", "67108864")
		if err := c.LiftLimits(); err != nil || c.read("memory.max") != test.wantLimit {
			t.Errorf("%+v: got %s, %v", test, c.read("memory.max"), err)
		}
	}
}
