package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// after runs a shell command in the executor's process, before it becomes the executor.
func after(script string) func(*fakeagent.Options) {
	return func(o *fakeagent.Options) {
		o.Command = slices.Insert(o.Command, len(o.Command)-1, "unshare", "-m", "sh", "-c", script+` && exec "$0"`)
	}
}

// inMemory gives the executor a /dev/shm and a /var/tmp of the test's own, each with a file.
var inMemory = after(`for d in /dev/shm /var/tmp; do mkdir -p $d && mount -t tmpfs none $d && touch $d/hosts; done`)

// memoryInUse is the container's, in MiB. Unlike memory.stat, these files do not lag.
func (h *host) memoryInUse() int {
	var bytes int
	for _, dir := range h.container.dirs {
		n, _ := strconv.Atoi(strings.TrimSpace(readFile(dir+"/memory.usage_in_bytes") + readFile(dir+"/memory.current")))
		bytes += n
	}
	return bytes >> 20
}

func skipIfTestsAreInVarTmp(t *testing.T) {
	t.Helper()
	if strings.HasPrefix(os.TempDir(), "/var/tmp") {
		t.Skip("needs a temporary folder on a disk, outside /var/tmp: set TMPDIR")
	}
}

func TestWhatATaskLeavesInMemoryEndsWithIt(t *testing.T) {
	skipIfTestsAreInVarTmp(t)
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		a := h.start(inMemory)
		script, left := "for d in /dev/shm /var/tmp; do dd if=/dev/zero of=$d/big bs=1M count=24; done", 48
		if _, err := exec.LookPath("perl"); err == nil {
			script += `; perl -e 'shmwrite(shmget(0, 24<<20, 0600), "", 0, 24<<20)'`
			left += 24
		}
		a.run(withResources(task("job", script+"; echo full; "+forever), 1, 128))
		a.prints("job", "full")
		wantEqual(t, "what another task sees", a.finish(task("other", "find /dev/shm /var/tmp -type f")), "")
		a.awaitIdleShim()
		// An agent lowers the container's limit as soon as it has the status.
		before := h.memoryInUse()
		a.kill("job")
		if freed := before - h.memoryInUse(); freed < left-12 {
			t.Errorf("%d MiB were freed by the time of its last status, want %d", freed, left)
		}
	})
}

func TestAHealthCheckSharesItsTasksMemory(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		a := h.start()
		script := "ipcmk -M 4096 >/dev/shm/made; " + obedient
		a.run(checked(task("job", script), commandCheck("grep -q . /dev/shm/made && grep -q ' 4096 ' /proc/sysvipc/shm")))
		a.isHealthy("job")
		wantEqual(t, "the segments of another task", a.finish(task("other", "tail -n +2 /proc/sysvipc/shm")), "")
		own, err := os.Readlink("/proc/self/ns/ipc")
		must(t, err)
		wantEqual(t, "it has the host's segments", a.ask("job", "readlink /proc/self/ns/ipc") == own, false)
	})
}

func TestAHealthCheckHasItsOwnNodeAtTheHostsPathAfterAReplug(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		job := specTask("job", api.Spec{Command: []string{"sh", "-c", forever}, User: "nobody", Devices: []api.Request{waiting(the(card), time.Hour)}})
		a.run(checked(job, commandCheck(`test ! -s node || stat -c %U "$(cat node)" >>owners; true`)))
		h.pull(card)
		back := h.plug(1)
		must(t, os.WriteFile(a.file("job", "node"), []byte(back.Node), 0o644))
		eventually(t, "a check owns the node", func() bool { return strings.Contains(readFile(a.file("job", "owners")), "nobody") })
	})
}

func TestTheHostsTmpfsCanBeBroughtBack(t *testing.T) {
	skipIfTestsAreInVarTmp(t)
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		h.configure("host_tmpfs: [/dev/shm]")
		own, err := os.Readlink("/proc/self/ns/ipc")
		must(t, err)
		got := h.start(inMemory).finish(task("job", "find /dev/shm /var/tmp -type f; readlink /proc/self/ns/ipc"))
		wantEqual(t, "what it sees", got, "/dev/shm/hosts\n"+own+"\n")
	})
}

func TestAFloodOfOutputEndsOnlyItsTask(t *testing.T) {
	h := inBest(t)
	h.configure("max_output: 3MiB")
	a := h.start()
	a.run(task("bystander", obedient))
	a.launch(task("flood", "yes"))
	a.ends("flood", mesos.TaskFailed, api.CauseOutputLimit, "3 MiB", "max_output")
	wantEqual(t, "the size of its output", len(a.stdout("flood")), 3<<20)
	a.launch(task("just-over", fmt.Sprintf("head -c %d /dev/zero", 3<<20+1)))
	a.ends("just-over", mesos.TaskFailed, api.CauseOutputLimit)
	wantEqual(t, "the bystander", a.ask("bystander", "echo alive"), "alive")
}

func TestOutputLeavesTheDiskItsReserve(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		d := h.mountDisk("agent", fullDisk)
		must(t, remount(d.dir, 0, "size=80m"))
		free := func() uint64 {
			var fs unix.Statfs_t
			must(t, unix.Statfs(d.dir, &fs))
			return fs.Bavail * uint64(fs.Bsize)
		}
		a := h.start()
		a.run(task("bystander", obedient))
		a.launch(task("flood", "yes"))
		a.ends("flood", mesos.TaskFailed, api.CauseOutputLimit, "disk")
		if free() < 2<<20 {
			t.Errorf("%d bytes are free, want 2.5%% of the disk", free())
		}
		wantEqual(t, "the bystander", a.ask("bystander", "echo alive"), "alive")

		// Something else takes the rest.
		_ = os.WriteFile(d.dir+"/filler", make([]byte, 8<<20), 0o600)
		eventually(t, "the flood's folder has made room", func() bool { return free() > 60<<20 })
		a.finish(task("next", "true"))
		wantEqual(t, "the bystander", a.ask("bystander", "echo alive"), "alive")
	})
}

func TestATasksFolderIsRemovedInTime(t *testing.T) {
	h := inBest(t)
	h.configure("keep_folders: 1ms")
	a := h.start()
	a.run(task("running", obedient))
	a.finish(task("ended", "mkdir -p some/files"))
	eventually(t, "its folders are gone", func() bool { return !exists(a.Sandbox() + "/*/ended") })
	wantEqual(t, "the running task", a.ask("running", "echo alive"), "alive")
}

func TestAnExecutorShortOfDescriptorsStillKills(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		a := h.start(after("ulimit -n 300"))
		a.run(task("crowd", "trap '' TERM; for i in $(seq 400); do sleep 600 & done; echo ready; wait"))
		a.prints("crowd", "ready")
		pids := strings.Fields(readFile(h.container.taskGroups()[0] + "/cgroup.procs"))
		wantEqual(t, "its processes", len(pids), 401)

		for i := range 5 {
			a.run(task(fmt.Sprint("fits", i), forever))
		}
		a.launch(task("one-more", forever))
		a.ends("one-more", mesos.TaskFailed, api.CauseHostFault, "only 300 files", "LimitNOFILE")
		must(t, a.Kill("crowd", grace(0)))
		wantEqual(t, "the message", a.await("crowd", mesos.TaskKilled).Message, "the task was killed on request")
		wantEqual(t, "any is running", slices.ContainsFunc(pids, isRunning), false)
	})
}

func TestATaskCostsSixDescriptors(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		const tasks = 20
		a := h.start()
		a.finish(task("first", "true"))
		open := func() int {
			fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", a.Process().Pid))
			return len(fds)
		}
		before := open()
		for i := range tasks {
			a.run(withResources(task(fmt.Sprint(i), "echo hello; "+forever), 0.1, 32))
		}
		eventually(t, "there are six for each task", func() bool { return open()-before < 6.5*tasks })
	})
}

func TestNothingButTheExecutorSaysThatATaskBorrows(t *testing.T) {
	h := inBest(t)
	a := h.start()
	for _, name := range []string{api.EnvBorrowed, api.EnvMaxWait} {
		env := mesos.Variables{Variables: []mesos.Variable{{Name: name, Value: "1"}}}
		must(t, a.LaunchGroup(mesos.TaskInfo{TaskID: mesos.ID{Value: name}, Command: &mesos.CommandInfo{Value: "true", Environment: env}}))
		a.ends(name, mesos.TaskError, api.CauseInvalidSpec, name)
	}
}

func TestACardComesBackAfterAParentsDenial(t *testing.T) {
	inEach(t, onlyV1, func(t *testing.T, h *host) {
		card := h.plug(1)
		a := h.start()
		a.run(task("job", obedient, the(card)))
		var node unix.Stat_t
		must(t, unix.Stat(card.Node, &node))
		write := func(file string) {
			must(t, os.WriteFile(h.container.dirs[0]+"/"+file, fmt.Appendf(nil, "c %d:%d rwm", unix.Major(node.Rdev), unix.Minor(node.Rdev)), 0))
		}

		write("devices.deny")
		a.seesProblem("devices of task job", card.Node)
		a.isDenied("job", "$HOTBAY_DEVICE_NODES")
		write("devices.allow")
		a.until("the problem is over", func(h *testbed.Heard) bool { return len(h.Capacity.Problems) == 0 })
		a.opens("job", "$HOTBAY_DEVICE_NODES")

		write("devices.deny")
		write("devices.allow")
		eventually(t, "the rule is back", func() bool {
			return strings.Contains(h.control("devices.list"), fmt.Sprintf("c %d:%d rw", unix.Major(node.Rdev), unix.Minor(node.Rdev)))
		})
		a.opens("job", "$HOTBAY_DEVICE_NODES")
		a.wentThrough("job", mesos.TaskRunning)
	})
}

// Elsewhere than in a Mesos container, the executor has to leave its own v2 cgroup.
func TestLimitsOutsideAMesosContainer(t *testing.T) {
	inEach(t, limitedModes, func(_ *testing.T, h *host) {
		dir := h.container.dirs[0] + "/service"
		a := h.start(after(fmt.Sprintf("mkdir %[1]s && echo $$ >%[1]s/cgroup.procs", dir)))
		a.launch(withResources(task("hog", hog), 1, 32))
		a.ends("hog", mesos.TaskFailed, api.CauseOutOfMemory)
	})
}
