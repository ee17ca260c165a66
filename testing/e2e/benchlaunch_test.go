//go:build bench

package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

func sleeper(id string, devices ...api.Request) mesos.TaskInfo {
	return withResources(specTask(id, api.Spec{Command: []string{"/bin/sleep", "600"}, Devices: devices}), 0.25, 32)
}

// untilItPrints is the time from the start of a command to its first output.
func untilItPrints(t *testing.T, argv ...string) time.Duration {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = os.Stderr
	began := time.Now()
	must(t, cmd.Start())
	_, err = io.ReadFull(out, make([]byte, 1))
	took := time.Since(began)
	must(t, cmd.Wait())
	must(t, err)
	return took
}

// runcConfig confines /bin/echo as the executor would: one device, limits and a mount namespace.
const runcConfig = `{"ociVersion":"1.0.2","root":{"path":"root"},"process":{"args":["/bin/echo"],"cwd":"/"},
"mounts":[{"destination":"/proc","type":"proc","source":"proc"},{"destination":"/dev","type":"tmpfs","source":"tmpfs"},
	{"destination":"/usr","source":"/usr","options":["rbind","ro"]}],
"linux":{"namespaces":[{"type":"mount"}],"cgroupsPath":%[1]q,"devices":[{"path":%[2]q,"type":"c","major":%[3]d,"minor":%[4]d}],
	"resources":{"memory":{"limit":33554432},"cpu":{"shares":256},"pids":{"limit":4096},
	"devices":[{"allow":false,"access":"rwm"},{"allow":true,"type":"c","major":%[3]d,"minor":%[4]d,"access":"rw"}]}}}`

// runc returns the command that runs a container with that node, below the test's cgroup.
func (h *host) runc(node string) []string {
	t := h.t
	t.Helper()
	must(t, os.MkdirAll(h.path("bundle/root"), 0o755))
	for _, name := range []string{"bin", "lib", "lib64"} {
		must(t, os.Symlink("usr/"+name, h.path("bundle/root/"+name)))
	}
	group := "runc-" + rand.Text()[:10]
	if h.mode == v2 {
		group = filepath.Join(strings.TrimPrefix(h.container.dirs[0], unifiedRoot()), group)
	}
	var stat unix.Stat_t
	must(t, unix.Stat(node, &stat))
	must(t, os.WriteFile(h.path("bundle/config.json"), fmt.Appendf(nil, runcConfig, group, node, unix.Major(stat.Rdev), unix.Minor(stat.Rdev)), 0o644))
	return []string{"runc", "--root", h.path("runc"), "run", "--bundle", h.path("bundle"), "bench"}
}

// makeRunDir makes a folder that is like one under /run.
func makeRunDir(t *testing.T, dir string) {
	t.Helper()
	must(t, os.Mkdir(dir, 0o755))
	must(t, unix.Mount("bench", dir, "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

func benchLaunch(t *testing.T, table *results) {
	if _, err := exec.LookPath("runc"); err != nil {
		t.Skip("needs runc")
	}
	h := newHost(t, limitedModes(t)[0])
	makeRunDir(t, h.path("run"))
	makeRunDir(t, h.path("runc"))
	runc, a := h.runc(h.plug(1).Node), h.start()
	var ours, container, plain samples
	for i := range 100 {
		time.Sleep(quietSpell)
		id, began := fmt.Sprint("task-", i), time.Now()
		a.run(sleeper(id, anyCard))
		ours.addTime(time.Since(began))
		a.kill(id)
		time.Sleep(quietSpell)
		container.addTime(untilItPrints(t, runc...))
		time.Sleep(quietSpell)
		plain.addTime(untilItPrints(t, "/bin/echo"))
	}
	table.add(row{what: "LAUNCH to TASK_RUNNING, with a card", unit: "ms", ours: ours, baseline: "`runc run`", theirs: container, ratio: 0.12})
	table.add(row{what: "The same", unit: "ms", ours: ours, baseline: "fork and exec", theirs: plain})
}

// launchPlain gives a task to Mesos' own command executor.
func (m *realMesos) launchPlain(id string) {
	plain := m.complete(mesos.TaskInfo{TaskID: mesos.ID{Value: id}, Command: &mesos.CommandInfo{Value: forever}})
	m.operations <- wire.Operation{Type: wire.OperationLaunch, Launch: wire.Launch{TaskInfos: []mesos.TaskInfo{plain}}}
}

func benchAccept(t *testing.T, table *results) {
	m := newRealMesos(t)
	m.plug(1)
	s := m.schedule()
	var ours, theirs samples
	finish := func(id string, into *samples) {
		s.await(id, mesos.TaskRunning)
		into.addTime(time.Since(*m.accepted.Load()))
		must(t, m.Kill(id, nil))
		s.over(id)
		time.Sleep(time.Second) // for an executor to exit
	}
	for i := range 20 {
		s.launch(sleeper(fmt.Sprint("ours-", i), anyCard))
		finish(fmt.Sprint("ours-", i), &ours)
		m.launchPlain(fmt.Sprint("theirs-", i))
		finish(fmt.Sprint("theirs-", i), &theirs)
	}
	table.add(row{what: "ACCEPT to TASK_RUNNING, real Mesos", unit: "ms", ours: ours, baseline: "its command executor", theirs: theirs, ratio: 0.2})
}

// benchPlugToJob has a job wait for a card, which is then plugged in, or comes with an agent of its own.
func benchPlugToJob(t *testing.T, table *results) {
	l := realLab(t, "--allocation_interval=1secs")
	n, s := l.plainNode("first"), l.schedule("lab")
	s.ready(1, 0)
	var ours, theirs samples
	try := func(into *samples, rack string, bring func() time.Time) {
		job := s.submit("--device card --where rack="+rack, "true")
		time.Sleep(time.Second + time.Duration(len(*into))*97*time.Millisecond) // anywhere in an allocation interval
		began := bring()
		into.addTime(s.reaches(job, jobs.Finished).Last().Started.Sub(began))
	}
	for i := range 10 {
		var pull func()
		try(&ours, "first", func() time.Time {
			began, card := time.Now(), n.plug(1)
			pull = func() { n.pull(card) }
			return began
		})
		pull()
		s.ready(1+i, i)
		try(&theirs, fmt.Sprint("more", i), func() time.Time {
			more, began := l.plainNode(fmt.Sprint("more", i)), time.Now()
			more.plug(1)
			return began
		})
	}
	table.add(row{what: "Plug to job running, real Mesos", unit: "ms", ours: ours, baseline: "one more agent", theirs: theirs, ratio: 0.1})
}
