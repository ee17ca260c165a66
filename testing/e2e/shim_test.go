package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

func isShim(pid string) bool { return readFile("/proc/"+pid+"/cmdline") == "hotbay-shim\x00" }

func childrenOf(pid int) (children []string) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, path := range threads {
		children = append(children, strings.Fields(readFile(path))...)
	}
	return children
}

func shimsOf(executor int) (shims []int) {
	for _, child := range childrenOf(executor) {
		if pid, _ := strconv.Atoi(child); isShim(child) {
			shims = append(shims, pid)
		}
	}
	return shims
}

// waitingShim waits until a shim is the executor's only child.
func (a *agent) waitingShim() int {
	a.t.Helper()
	var shims []int
	eventually(a.t, "the executor's only child is a shim", func() bool {
		shims = shimsOf(a.Process().Pid)
		return len(shims) == 1 && len(childrenOf(a.Process().Pid)) == 1
	})
	return shims[0]
}

// awaitIdleShim returns when a shim has started up and waits, and so takes no more memory.
func (a *agent) awaitIdleShim() {
	a.t.Helper()
	eventually(a.t, "a shim waits for its plan", func() bool {
		return slices.ContainsFunc(shimsOf(a.Process().Pid), func(pid int) bool {
			return strings.HasPrefix(readFile(fmt.Sprintf("/proc/%d/syscall", pid)), fmt.Sprint(unix.SYS_RECVMSG, " "))
		})
	})
}

func TestOneShimWaitsForTheNextTask(t *testing.T) {
	inEach(t, allModes, func(t *testing.T, h *host) {
		a := h.start()
		for _, id := range []string{"refused", "refused-too"} {
			a.launch(task(id, "true", anyCard))
			a.ends(id, mesos.TaskDropped, api.CauseDeviceUnavailable)
		}
		shim := a.waitingShim()
		wantEqual(t, "the task's process", a.finish(task("first", "echo $$")), fmt.Sprintln(shim))

		must(t, syscall.Kill(a.waitingShim(), syscall.SIGKILL))
		eventually(t, "it has died", func() bool { return len(shimsOf(a.Process().Pid)) == 0 })
		wantEqual(t, "the task after its death", a.finish(task("second", "echo ran")), "ran\n")

		a.waitingShim()
		must(t, os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", a.Process().Pid), []byte("777"), 0))
		wantEqual(t, "what a task inherits", a.finish(task("third", "cat /proc/self/oom_score_adj")), "777\n")

		shim = a.waitingShim()
		a.Shutdown()
		a.exitsCleanly()
		eventually(t, "the shim has gone", func() bool { return !isShim(fmt.Sprint(shim)) })
	})
}

func TestAWaitingShimMissesNoMountAndPinsNone(t *testing.T) {
	confinedModes(t)
	h := inBest(t)
	if h.mode == v2 && unifiedRoot() != cgroupRoot {
		t.Skip("the executor would not share the test's mounts")
	}
	mountDisk := func(name string) {
		must(t, os.Mkdir(h.path(name), 0o755))
		must(t, unix.Mount("disk", h.path(name), "tmpfs", 0, ""))
		t.Cleanup(func() { _ = unix.Unmount(h.path(name), unix.MNT_DETACH) }) // the test may have
		must(t, os.WriteFile(h.path(name+"/file"), []byte(name), 0o644))
	}
	mountDisk("old")
	a := h.start()
	a.finish(task("first", "true"))
	shim := a.waitingShim()

	must(t, unix.Unmount(h.path("old"), 0))
	mountDisk("new")
	wantEqual(t, "the shim has the old mount", strings.Contains(readFile(fmt.Sprintf("/proc/%d/mountinfo", shim)), h.path("old")), false)
	script := fmt.Sprintf("echo $$; cat %s %s 2>/dev/null; true", h.path("old/file"), h.path("new/file"))
	wantEqual(t, "the task's process, and what it finds", a.finish(task("second", script)), fmt.Sprintf("%d\nnew", shim))
}
