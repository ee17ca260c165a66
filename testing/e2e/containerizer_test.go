package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// glutton needs more than twice the memory that an executor starts with.
const glutton = "dd if=/dev/zero of=/dev/null bs=300M count=1"

// memoryCgroupOf is where an agent's Docker containerizer makes its updates.
func memoryCgroupOf(t *testing.T, pid string, m mode) string {
	t.Helper()
	paths, err := cgroups.ParseCgroupFile("/proc/" + pid + "/cgroup")
	must(t, err)
	if m == v1 {
		return filepath.Join(cgroupRoot, "memory", paths["memory"])
	}
	return filepath.Join(unifiedRoot(), paths[""])
}

// The test plays Docker, which sets the first limits, and Clusterd, which makes
// each update in whatever cgroup the executor is in by then.
func TestTasksOutgrowTheFirstLimitsOfTheExecutorsContainer(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		soft, hard := "memory.soft_limit_in_bytes", "memory.limit_in_bytes"
		if h.mode == v2 {
			soft, hard = "memory.low", "memory.max"
		}
		a := h.startBare(func(o *fakeagent.Options) {
			o.Env = append(o.Env, "MESOS_CONTAINER_NAME=mesos-test")
			gate := fmt.Sprintf(`echo $$ >%[1]s/pid; until test -e %[1]s/gate; do sleep 0.02; done; exec "$0"`, h.dir)
			o.Command = h.container.command("sh", "-c", gate, program("hotbay-executor"))
		})
		a.launch(specTask("capacity", api.Spec{Capacity: true}))
		eventually(t, "the container has started", func() bool { return strings.HasSuffix(readFile(h.path("pid")), "\n") })
		pid := strings.TrimSpace(readFile(h.path("pid")))
		if h.mode == v2 { // unlike Mesos, Docker puts the process in the container's own cgroup, not in a leaf
			docker := filepath.Join(filepath.Dir(memoryCgroupOf(t, pid, v2)), "docker")
			must(t, os.Mkdir(docker, 0o755))
			must(t, os.WriteFile(docker+"/cgroup.procs", []byte(pid), 0))
		}
		update := func(size string) {
			for _, file := range []string{soft, hard} {
				must(t, os.WriteFile(filepath.Join(memoryCgroupOf(t, pid, h.mode), file), []byte(size), 0))
			}
		}
		container := memoryCgroupOf(t, pid, h.mode)
		update("200M") // the race detector needs more than the usual 65M
		if h.mode == v2 {
			must(t, os.WriteFile(container+"/cpu.max", []byte("90000"), 0))
		}
		must(t, os.WriteFile(h.path("gate"), nil, 0o644))
		a.await("capacity", mesos.TaskRunning)

		update("600M")
		a.finish(withResources(task("glutton", glutton), 1, 400))
		a.launch(withResources(task("modest", glutton), 1, 32))
		a.ends("modest", mesos.TaskFailed, api.CauseOutOfMemory)
		if h.mode == v2 {
			wantEqual(t, "the container's quota", readFile(container+"/cpu.max"), "max 100000\n")
		} else {
			wantEqual(t, "the limit, which stays the agent's", readFile(container+"/"+hard), fmt.Sprintln(600<<20))
		}
	})
}

func TestTheImagesParametersLetTheAgentRaiseItsMemory(t *testing.T) {
	t.Parallel()
	h, p := newHost(t, onlyV1(t)[0]), newPodman(t, "overlay")
	t.Cleanup(p.removeAll) // before the host kills what is in its cgroups
	p.build(labImage, "")
	var info struct {
		Docker struct{ Parameters []struct{ Key, Value string } }
	}
	must(t, json.Unmarshal(framework.Executor{Image: labImage}.Info(mesos.ID{}, mesos.ID{}, nil).Container, &info))
	args := []string{p.program(), "run", "--detach", "--name=executor", "--net=host", "--cgroups=no-conmon", "--cgroup-parent=.", "--memory=65m"}
	for _, parameter := range info.Docker.Parameters {
		args = append(args, "--"+parameter.Key+"="+parameter.Value)
	}
	argv := h.container.command(slices.Concat(args, []string{labImage, "/bin/sleep", "600"})...)
	output(t, exec.Command(argv[0], argv[1:]...), 0)
	pid := p.run("inspect", "--format={{.State.Pid}}", "executor")
	must(t, os.WriteFile(memoryCgroupOf(t, pid, v1)+"/memory.limit_in_bytes", []byte("1G"), 0))
}

// asDocker is the agent's --docker. It gives the container the host's folders
// of this test, and keeps it among the test's cgroups.
const asDocker = `#!/bin/sh
cd %[2]s # conmon may leave a file
shift 2 # -H SOCKET
verb=$1
shift
# Mesos reads the version up to a comma.
test "$verb" != --version || exec echo "$(%[1]s --version), as Docker"
for word; do
	shift
	case $word in
	/etc/hotbay:*) word=%[2]s/config.yaml:/etc/hotbay/config.yaml:ro ;;
	/run/hotbay:*) word=%[2]s/run:%[2]s/run ;;
	/var/lib/hotbay:*) word=%[2]s/state:%[2]s/state ;;
	esac
	set -- "$@" "$word"
done
test "$verb" != run || set -- --cgroups=no-conmon --cgroup-parent=/ "$@"
exec %[1]s "$verb" "$@"
`

func TestMesosRunsTheExecutorFromItsImage(t *testing.T) {
	l := realLab(t)
	p := newPodman(t, "overlay")
	p.buildOwnImage()
	n := l.realNode()
	t.Cleanup(p.removeAll) // before the host kills what is in its cgroups
	n.rightFlags()         // for the folders
	p.install("docker", fmt.Sprintf(asDocker, p.program(), n.dir))
	// With Podman's folder among its arguments, the agent would pass for a process of Podman's.
	must(t, os.Symlink(p.dir+"/docker", n.path("docker")))
	n.agent.set("docker", n.path("docker"))
	n.agent.set("docker_socket", n.path("unused.sock"))
	n.agent.set("containerizers", "docker,mesos")
	card := n.plug(1)
	s := l.schedule("lab", "--executor-image", ownImage, "--executor-mem", "64")
	// This job is launched as soon as can be, when the agent may have yet to see the container.
	first := s.submit("--retries 0 --mem 400 --device card", "ls /usr/local/bin; echo $HOTBAY_DEVICES; sleep 1; "+glutton)
	n.agent.startAgent()
	s.reaches(first, jobs.Finished)
	wantEqual(t, "its output", today().ask(s, fmt.Sprint("logs ", first.ID)), "hotbay\nhotbay-executor\n"+card.ID+"\n")
	wantEqual(t, "the cause for a job that asks for less", s.reaches(s.submit("--retries 0 --mem 32", glutton), jobs.Failed).Cause, api.CauseOutOfMemory)

	s.crash()
	s.start()
	s.reaches(s.submit("--retries 0 --mem 400", glutton), jobs.Finished)
	wantEqual(t, "the executors", len(n.executorLogs()), 1)

	s.crash()
	frameworks, _ := filepath.Glob(n.path("agent/slaves/*-S0/frameworks/*"))
	must(t, operate(l.master, fmt.Sprintf(`{"type":"TEARDOWN","teardown":{"framework_id":{"value":%q}}}`, filepath.Base(frameworks[0]))))
	eventually(t, "the executor has left", func() bool { return len(n.leftovers()) == 0 })
}
