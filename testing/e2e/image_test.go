package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

const labImage = "localhost/lab:v1"

// images gives the host a runtime that has labImage. Podman stands in for Docker
// too, whose commands and answers it shares. more are keys of the section.
func (h *host) images(runtime, driver, more string) *podman {
	h.t.Helper()
	p := newPodman(h.t, driver)
	p.build(labImage, "echo from the image >mark", "ENV GREETING=hello PATH=/bin")
	h.configure(p.section(runtime, more))
	return p
}

func (p *podman) section(runtime, more string) string {
	return fmt.Sprintf("containers: {runtime: %s, command: [%s], %s}", runtime, p.program(), more)
}

// bestConfined is a host for a test to which the version of cgroups makes no difference.
func bestConfined(t *testing.T) *host {
	t.Helper()
	t.Parallel()
	return newHost(t, confinedModes(t)[0])
}

func imageTask(id, script string, devices ...api.Request) mesos.TaskInfo {
	return specTask(id, api.Spec{Image: labImage, User: "nobody", Command: []string{"sh", "-c", script}, Devices: devices})
}

// showNode puts a node that anyone may open into a task's folder, which leaves
// only the device rules in the way. It returns the node's path in an image.
func (s *scheduler) showNode(id string, card testbed.Card) string {
	s.t.Helper()
	// A node on the sandbox's mount would be refused for that mount's sake.
	path := "/dev/shown"
	outside := "/proc/" + s.ask(id, "echo $$") + "/root" + path
	must(s.t, unix.Mknod(outside, unix.S_IFCHR, int(stat(s.t, card.Node).Rdev)))
	must(s.t, os.Chmod(outside, 0o666))
	return path
}

func TestATaskInAnImageHasOnlyItsCardAndGoesWithIt(t *testing.T) {
	scenario := func(t *testing.T, h *host, p *podman) {
		mine, other := h.plug(1), h.plug(2)
		a := h.start()
		a.run(imageTask("job", obedient, the(mine)))

		wantEqual(t, "its files", a.ask("job", "cat /mark; ls /usr"), "from the image\nls: /usr: No such file or directory")
		wantEqual(t, "its user", a.ask("job", "id -u; id -un"), "65534\nnobody")
		wantEqual(t, "its variables", a.ask("job", "echo $GREETING $PATH $HOME $PWD"), "hello /bin /mnt/mesos/sandbox /mnt/mesos/sandbox")
		wantIn(t, a.ask("job", "cat /proc/self/status"), "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
		wantEqual(t, "its writes", a.ask("job", "echo a >/tmp/a; echo b >/dev/shm/b; cat /tmp/a /dev/shm/b >$MESOS_SANDBOX/note"), "")
		wantEqual(t, "the note", readFile(a.file("job", "note")), "a\nb\n")
		for _, path := range []string{"$HOTBAY_DEVICE_NODES", mine.Node, "/dev/null", "/dev/ptmx"} {
			a.opens("job", path)
		}
		wantIn(t, a.ask("job", "ls "+other.Node), "No such file")
		a.isDenied("job", a.showNode("job", other))

		pid := a.ask("job", "echo $$")
		wantIn(t, p.containers(), "hotbay-")
		h.pull(mine)
		a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved, mine.ID)
		wantEqual(t, "it is running", isRunning(pid), false)
		wantEqual(t, "the containers", p.containers(), "")
		wantEqual(t, "their records exist", exists(h.path("state/containers/*/*")), false)
	}
	inEach(t, confinedModes, func(t *testing.T, h *host) { scenario(t, h, h.images("podman", "overlay", "")) })
	for driver, exports := range map[string]bool{"overlay": false, "vfs": true} {
		t.Run("as Docker on "+driver, func(t *testing.T) {
			h := bestConfined(t)
			p := h.images("docker", driver, "")
			scenario(t, h, p)
			wantEqual(t, "the files were copied", strings.Contains(p.calls(), "\nexport "), exports)
		})
	}
}

func TestATaskInAnImageIsLikeAnyOther(t *testing.T) {
	inEach(t, limitedModes, func(t *testing.T, h *host) {
		p, card := h.images("podman", "overlay", ""), h.plug(1)
		a := h.start(func(o *fakeagent.Options) { o.Token = "agents-secret" })
		a.run(checked(specTask("job", api.Spec{
			Image: labImage, User: "root", Command: []string{"sh", "-c", obedient}, Env: map[string]string{"KEY": "tasks-secret"},
			Devices: []api.Request{waiting(the(card), time.Hour)},
		}), commandCheck(`test -e /tmp/well && test "$KEY $GREETING" = "tasks-secret hello" && grep -q hotbay- /proc/self/cgroup`)))
		a.ask("job", "touch /tmp/well")
		a.isHealthy("job")
		wantEqual(t, "the runtime has seen a secret", strings.Contains(p.calls(), "s-secret"), false)
		wantIn(t, a.ask("job", "echo $$ >"+h.container.dirs[0]+"/cgroup.procs"), "Read-only file system")
		wantEqual(t, "the run folder", a.ask("job", "ls "+h.path("run")), "devices")

		h.pull(card)
		a.ask("job", "while test -e $HOTBAY_DEVICE_NODES; do sleep 0.01; done")
		h.plugInto(2, 1)
		a.ask("job", "until test -e $HOTBAY_DEVICE_NODES; do sleep 0.01; done")
		a.opens("job", "$HOTBAY_DEVICE_NODES")

		a.launch(imageTask("exit", "test ! -e /tmp/well && exit 125"))
		wantEqual(t, "its exit status", a.ends("exit", mesos.TaskFailed, api.CauseExited).Labels.Get(api.ExitLabel), "125")
		a.launch(withResources(imageTask("hog", hog), 1, 32))
		a.ends("hog", mesos.TaskFailed, api.CauseOutOfMemory)

		a.ask("job", "rm /tmp/well")
		a.diesUnhealthy("job", "exited with status 1")
		wantEqual(t, "the containers", p.containers(), "")
	})
}

func TestADeadExecutorsContainerGoesBeforeItsCardIsFree(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		p, card := h.images("podman", "overlay", ""), h.plug(1)
		victim, heir := h.start(), h.start()
		heir.run(imageTask("bystander", obedient))
		bystanders := p.containers()
		victim.run(imageTask("job", clingy, the(card)))
		victim.prints("job", "\n")
		heir.sees(card.ID, api.Claimed)

		must(t, victim.Process().Kill())
		heir.sees(card.ID, api.Free)
		wantEqual(t, "the orphan is running", isRunning(victim.stdout("job")), false)
		wantEqual(t, "the containers", p.containers(), bystanders)
		wantEqual(t, "the bystander's files", heir.ask("bystander", "cat /mark"), "from the image")
	})
}

func TestARuntimeThatFailsKeepsNoCard(t *testing.T) {
	h := bestConfined(t)
	p, card := h.images("podman", "overlay", "pull: true"), h.plug(1)
	a := h.start()
	named := func(id, image string) mesos.TaskInfo {
		return specTask(id, api.Spec{Image: image, Command: []string{"sh", "-c", "cat /mark"}, Devices: []api.Request{the(card)}})
	}

	p.before("echo cannot connect >&2; exit 125")
	a.launch(imageTask("down", "true", the(card)))
	a.ends("down", mesos.TaskFailed, api.CauseHostFault, "podman image: cannot connect")

	p.before(`test $1 != pull || { echo access denied >&2; exit 125; }`)
	a.launch(named("denied", "localhost/private"))
	a.ends("denied", mesos.TaskError, api.CauseUnknownImage, "localhost/private", "access denied")

	p.before(`test $1 != pull || ` + forever)
	a.launch(named("slow", "localhost/large"))
	eventually(t, "the pull has begun", func() bool { return strings.Contains(p.calls(), "pull --quiet -- localhost/large") })
	a.kill("slow")

	p.before(`test $1 != mount || { touch ` + p.dir + `/mounting; ` + forever + `; }`)
	a.launch(imageTask("half-made", "true", the(card)))
	eventually(t, "the container has been created", func() bool { return exists(p.dir + "/mounting") })
	a.kill("half-made")
	wantEqual(t, "the containers", p.containers(), "")

	p.before(`test $1 != rm || exit 125`)
	a.finish(imageTask("stuck", "true", the(card)))
	wantIn(t, p.containers(), "hotbay-")

	p.before(`test $1 != pull || set -- tag ` + labImage + ` $4`)
	wantEqual(t, "the output", a.finish(named("pulled", "localhost/new")), "from the image\n")
	wantEqual(t, "the containers", p.containers(), "")
}

func TestWhatATaskInAnImageRuns(t *testing.T) {
	h := bestConfined(t)
	p := h.images("podman", "overlay", "")
	p.build("localhost/app", "mkdir app", "WORKDIR /app", `ENTRYPOINT ["sh", "-c", "echo $PWD $*", "sh"]`, `CMD ["default"]`)
	a := h.start()
	a.heard(func(h *testbed.Heard) { wantIn(t, fmt.Sprint(h.Capacity.Features), string(api.FeatureImages)) })

	wantEqual(t, "with no command", a.finish(specTask("own", api.Spec{Image: "app"})), "/app default\n")
	docker := specTask("a,b:c", api.Spec{Command: []string{"sh", "-c", "ls $MESOS_SANDBOX"}})
	docker.Container = map[string]json.RawMessage{"type": []byte(`"DOCKER"`), "docker": []byte(`{"image":"app","network":"HOST"}`)}
	wantEqual(t, "with a command", a.finish(docker), "stderr\nstdout\n")
	must(t, a.LaunchGroup(mesos.TaskInfo{
		TaskID: mesos.ID{Value: "grouped"}, Command: &mesos.CommandInfo{Shell: new(false), Arguments: []string{"--privileged", "$(id);"}},
		Container: map[string]json.RawMessage{"type": []byte(`"MESOS"`), "mesos": []byte(`{"image":{"type":"DOCKER","docker":{"name":"app"}}}`)},
	}))
	a.ends("grouped", mesos.TaskFinished, api.CauseExited)
	wantEqual(t, "with only arguments", a.stdout("grouped"), "/app --privileged $(id);\n")

	for id, c := range map[string]struct {
		spec    api.Spec
		cause   api.Cause
		mention string
	}{
		"no-image":     {api.Spec{Image: "lab:v2"}, api.CauseUnknownImage, "no such image on this host: lab:v2"},
		"no-command":   {api.Spec{Image: labImage}, api.CauseInvalidCommand, "neither the task nor its image"},
		"host-program": {api.Spec{Image: labImage, Command: []string{"/usr/bin/env"}}, api.CauseInvalidCommand, "no such file"},
		"transport":    {api.Spec{Image: "oci-archive:image.tar"}, api.CauseInvalidSpec, "transport"},
	} {
		a.launch(specTask(id, c.spec))
		a.ends(id, mesos.TaskError, c.cause, c.mention)
	}
	wantEqual(t, "it has pulled", strings.Contains(p.calls(), "\npull "), false)
	wantEqual(t, "the containers", p.containers(), "")
}

func TestTheLinksOfAnImageDoNotLeadToTheHost(t *testing.T) {
	h := bestConfined(t)
	p := h.images("podman", "overlay", "")
	outside := h.path("outside")
	must(t, os.Mkdir(outside, 0o755))
	a := h.start()

	p.build(labImage, fmt.Sprintf("ln -s ../../../../../../../../..%[1]s mnt; mkdir etc; ln -s %[1]s/passwd etc/passwd", outside))
	wantEqual(t, "the output", a.finish(imageTask("inside", "id -un; ls $MESOS_SANDBOX")), "nobody\nstderr\nstdout\n")
	p.build(labImage, "ln -s /proc/self/root"+outside+" mnt")
	a.finish(imageTask("through-proc", "true"))
	wantEqual(t, "something was made on the host", exists(outside+"/*"), false)

	p.build(labImage, "mkdir etc; ln -s /proc/thread-self/mountinfo etc/hosts")
	a.launch(imageTask("over-proc", "true"))
	a.ends("over-proc", mesos.TaskError, api.CauseInvalidCommand, "/etc/hosts in the image leads into /proc")
}

const driverSpec = `cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices: [{name: all, containerEdits: {deviceNodes: [{path: %[1]s/dev/nvidia0}]}}]
containerEdits:
  env: [DRIVER=made-up]
  mounts: [{hostPath: %[1]s/libcuda.so.1, containerPath: /usr/lib/libcuda.so.1, options: [ro, nosuid, nodev, bind]}]
  hooks:
    - hookName: %[2]s
      path: /bin/sh
      env: [PATH=/usr/bin:/bin]
      args:
        - sh
        - -ec
        - |
          bundle=$(sed 's/.*"bundle":"//; s/".*//')
          cd "$(sed 's/.*"root":{"path":"//; s/".*//' "$bundle/config.json")/usr/lib"
          grep -q hotbay- /proc/self/cgroup
          test -s libcuda.so.1 && test -z "$KEY" && ln -s libcuda.so.1 libcuda.so
`

func TestAGPUTaskInAnImageGetsTheDriversFiles(t *testing.T) {
	h := bestConfined(t)
	p := h.images("podman", "overlay", "")
	tree := h.gpus("interval: 1h")
	config := readFile(h.path("config.yaml")) + "\n" + p.section("podman", "cdi_dirs: ["+tree.Root+"/cdi]")
	must(t, os.WriteFile(h.path("config.yaml"), []byte(config), 0o644))
	tree.Write("libcuda.so.1", "the driver")
	a := h.start()
	a.sees("GPU-a", api.Free)
	gpuTask := func(id string) mesos.TaskInfo {
		return specTask(id, api.Spec{
			Image: labImage, User: "root", Command: []string{"sh", "-c", obedient}, Env: map[string]string{"KEY": "the task's"},
			Devices: []api.Request{request(t, "gpu,id=GPU-a")},
		})
	}

	a.launch(gpuTask("no-spec"))
	a.ends("no-spec", mesos.TaskFailed, api.CauseHostFault, "nvidia-ctk cdi generate")
	tree.Write("cdi/nvidia.yaml", fmt.Sprintf(driverSpec, tree.Root, "poststop"))
	a.launch(gpuTask("odd-hook"))
	a.ends("odd-hook", mesos.TaskError, api.CauseUnsupported, "nvidia.yaml", "poststop")

	tree.Write("cdi/nvidia.yaml", fmt.Sprintf(driverSpec, tree.Root, "createContainer"))
	a.run(gpuTask("job"))
	wantEqual(t, "what it has", a.ask("job", "echo $CUDA_VISIBLE_DEVICES $DRIVER; cat /usr/lib/libcuda.so"), "GPU-a made-up\nthe driver")
	wantIn(t, a.ask("job", "echo >/usr/lib/libcuda.so.1"), "Read-only file system")
	wantEqual(t, "its nodes", a.ask("job", "ls "+tree.Root+"/dev"), "nvidia2\nnvidiactl")
	a.opens("job", filepath.Join(tree.Root, "dev/nvidia2"))
	a.finish(imageTask("no-gpu", "test ! -e /usr/lib"))
}

func TestAJobWithAnImageGoesWhereThatCanRun(t *testing.T) {
	needPodman(t)
	l := fakeLab(t, fakemaster.Options{})
	l.plainNode("plain").configure("containers: {runtime: podman, command: [no-such-runtime]}")
	s := l.schedule("scheduler")
	wantIn(t, fmt.Sprint(s.ready(1, 0).Agents[0].Problems), "until podman is installed", "no-such-runtime")
	s.kill(s.waits(s.submit("--image "+labImage, "true"), "not set up to run images"))

	p := newPodman(t, "overlay")
	p.build(labImage, "echo from the image >mark")
	// An executor reads the section once, when it starts.
	s.crash()
	l.plainNode("able").configure(p.section("podman", ""))
	s.start()
	out, _ := output(t, s.hotbay(runArgs("--image "+labImage, "cat /mark; exit 3")...), 3)
	wantEqual(t, "the output", out, "from the image\n")
}

func TestOddFilesInAnImageHoldNothingUp(t *testing.T) {
	h := bestConfined(t)
	p := h.images("podman", "overlay", "")
	a := h.start()
	for id, script := range map[string]string{
		"fifos": "mkdir etc; mkfifo etc/passwd etc/hosts",
		"huge":  "mkdir etc; truncate -s 2M etc/passwd",
	} {
		p.build(labImage, script)
		a.finish(imageTask(id, "true"))
	}
	for id, c := range map[string][2]string{
		"loop":   {"ln -s etc etc", "/etc/passwd in the image is behind too many links"},
		"file":   {"touch mnt", "/mnt/mesos/sandbox in the image cannot be reached"},
		"folder": {"mkdir -p etc/hosts", "/etc/hosts in the image cannot be mounted on"},
		"dev":    {"ln -s tmp dev", "/dev in the image is not a folder"},
	} {
		p.build(labImage, c[0])
		a.launch(imageTask(id, "true"))
		a.ends(id, mesos.TaskError, api.CauseInvalidCommand, c[1])
	}
	wantEqual(t, "the containers", p.containers(), "")
}

func TestAWorkdirThatTheImageLacksIsMade(t *testing.T) {
	h := bestConfined(t)
	p := h.images("podman", "overlay", "")
	p.run("create", "--name=base", "--network=none", labImage, "sh")
	p.run("commit", "--change=WORKDIR=/no/such", "base", "localhost/bare")
	job := specTask("job", api.Spec{Image: "bare", User: "nobody", Command: []string{"sh", "-c", "pwd"}})
	wantEqual(t, "the output", h.start().finish(job), "/no/such\n")
}

func TestAPseudoTerminalBehindALinkWorksInAnImage(t *testing.T) {
	h := bestConfined(t)
	p := h.images("podman", "overlay", "")
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer master.Close()
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	must(t, os.Mkdir(h.path("lines"), 0o755))
	must(t, os.Symlink(fmt.Sprint("/dev/pts/", number), h.path("lines/a")))
	h.configure(fmt.Sprintf("  line: {glob: %q}\n%s", h.path("lines/*"), p.section("podman", "")))

	a := h.start()
	a.sees("a", api.Free)
	a.run(specTask("job", api.Spec{Image: labImage, User: "root", Command: []string{"sh", "-c", obedient}, Devices: []api.Request{request(t, "line")}}))
	wantEqual(t, "its terminals", a.ask("job", "for f in $HOTBAY_DEVICE_NODES "+h.path("lines/a")+"; do test -t 0 <$f && echo yes; done"), "yes\nyes")
}

func TestAnotherUserCannotReadAContainersFiles(t *testing.T) {
	for _, c := range [][2]string{{"podman", "overlay"}, {"podman", "vfs"}, {"docker", "vfs"}} {
		t.Run(c[0]+" on "+c[1], func(t *testing.T) {
			h := bestConfined(t)
			p := h.images(c[0], c[1], "")
			// Only the runtime's own modes and Hotbay's are to be in the way.
			must(t, errors.Join(os.Chmod(p.dir, 0o755), os.Chmod(h.dir, 0o755), os.Chmod(filepath.Dir(h.dir), 0o755)))
			a := h.start()
			a.run(imageTask("job", obedient))
			pid := a.ask("job", "echo a >/tmp/private; echo $$")

			script := fmt.Sprintf("find %s %s /proc/%s/root/tmp -name private 2>/dev/null; true", p.dir, h.dir, pid)
			found, _ := output(t, exec.Command("sh", "-c", script), 0)
			wantEqual(t, "root finds it on the host", strings.Contains(found, p.dir) || strings.Contains(found, h.dir), true)
			wantEqual(t, "what another finds", a.finish(specTask("other", api.Spec{User: "daemon", Command: []string{"sh", "-c", script}})), "")
		})
	}
}

func TestAnExecutorThatDiesWhileTheRuntimeHangsKeepsNoCard(t *testing.T) {
	h := bestConfined(t)
	p, card := h.images("podman", "overlay", ""), h.plug(1)
	heir := h.start()
	for _, verb := range []string{"create", "mount", "rm"} {
		victim, mark := h.start(), p.dir+"/in-"+verb
		p.before(fmt.Sprintf("test $1 != %s || { touch %s; %s; }", verb, mark, forever))
		victim.launch(imageTask("job", "true", the(card)))
		eventually(t, "the runtime is in "+verb, func() bool { return exists(mark) })
		heir.sees(card.ID, api.Claimed)
		must(t, victim.Process().Kill())
		heir.sees(card.ID, api.Free)
	}
	p.before("")
	heir.finish(imageTask("next", "true", the(card)))
	wantEqual(t, "the containers", p.containers(), "")
	wantEqual(t, "their records exist", exists(h.path("state/containers/*/*")), false)
}
