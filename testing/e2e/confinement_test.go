package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

func ofUser(user, id, script string, devices ...api.Request) mesos.TaskInfo {
	return specTask(id, api.Spec{User: user, Command: []string{"sh", "-c", script}, Devices: devices})
}

func TestTheObviousWaysToAnothersCardAreClosed(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		mine, theirs := h.plug(1), h.plug(2)
		must(t, os.Chmod(theirs.Node, 0o666)) // so that no file mode is in the way
		must(t, os.Chmod(filepath.Dir(h.dir), 0o755))
		a := h.start(func(o *fakeagent.Options) {
			o.Command = append([]string{"sh", "-c", `exec "$@" 7<` + theirs.Node, "sh"}, o.Command...)
		})
		a.run(ofUser("daemon", "holder", `exec 5<>"$HOTBAY_DEVICE_NODES"; `+obedient, the(theirs)))
		a.run(ofUser("nobody", "intruder", obedient, the(mine)))

		holder, number := a.ask("holder", "echo $$"), stat(t, theirs.Node).Rdev
		mknod := fmt.Sprintf("mknod node c %d %d", unix.Major(number), unix.Minor(number))
		above, hotbay := h.container.dirs[0], "HOTBAY_CONFIG="+h.path("config.yaml")+" "+program("hotbay")
		if h.mode == v2 {
			above = strings.Replace(above, unifiedRoot(), cgroupRoot, 1)
		}
		const notPermitted, denied, missing = "Operation not permitted", "Permission denied", "No such file"
		for _, way := range []struct{ command, refusal string }{
			{"exec 3<" + theirs.Node, notPermitted},
			{mknod, notPermitted},
			{"unshare --user --map-root-user --mount " + mknod, ""}, // some hosts refuse the namespace
			{"echo $$ >" + above + "/cgroup.procs", "Read-only file system"},
			{"exec 3<" + a.ask("holder", "echo $HOTBAY_DEVICE_NODES"), missing},
			{"exec 3</proc/" + holder + "/fd/5", denied},
			{"ls /proc/" + holder + "/root/", denied},
			{"exec 3</proc/$PPID/fd/7", denied},
			{"exec 3<&7", "ad file descriptor"},
			{"kill -9 " + holder, notPermitted},
			{"kill -9 $PPID", notPermitted},
			{"ls " + h.path("run/ledger"), missing},
			{"ls /proc/$PPID/root/" + h.path("run/ledger"), denied},
			{"mkdir " + h.path("run/ledger"), "Read-only file system"},
			{"umount " + h.path("run"), ""},
			{hotbay + " cordon " + mine.ID, "hotbay: "},
			{hotbay + " reserve --class card --user nobody", "hotbay: "},
			{hotbay + " reclaim", "hotbay: "},
		} {
			if answer := a.ask("intruder", "("+way.command+") || echo refused"); !strings.HasSuffix(answer, "refused") || !strings.Contains(answer, way.refusal) {
				t.Errorf("%s: got %q, want a refusal with %q", way.command, answer, way.refusal)
			}
		}
		a.opens("intruder", "$HOTBAY_DEVICE_NODES")
		a.opens("holder", "$HOTBAY_DEVICE_NODES")
		a.wentThrough("holder", mesos.TaskRunning)
	})
}

// The dynamic loader and Go's runtime both say so when they get these variables.
func TestASpecsEnvironmentReachesNothingThatRunsAsRoot(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		h.plugins("exec: " + h.script("steps", fmt.Sprintf(
			`env >>%s; echo '{"version":1,"devices":[{"id":"key","class":"key","prepare":true}]}' | { test "$1" = prepare && echo '{"version":1}' || cat; }`, h.path("seen"))))
		a := h.start()
		a.sees("key", api.Free)
		out := a.finish(specTask("job", api.Spec{
			User: "nobody", Command: []string{"/bin/sh", "-c", "echo $LD_PRELOAD"}, Devices: []api.Request{{Class: "key"}},
			Env: map[string]string{"LD_PRELOAD": "/no/such.so", "GODEBUG": "inittrace=1"},
		}))
		wantEqual(t, "the task's own variable", out, "/no/such.so\n")
		if complaints := readFile(a.file("job", "stderr")); strings.Count(complaints, "\n") != 1 || !strings.Contains(complaints, "/no/such.so") {
			t.Errorf("only the task's shell should have got the variables:\n%s", complaints)
		}
		if seen := readFile(h.path("seen")); strings.Count(seen, "\nPATH=") < 2 || strings.Contains(seen, "LD_PRELOAD") {
			t.Errorf("the plug-in's discovery and prepare step have had:\n%s", seen)
		}
	})
}

// The shim starts before the step runs, with a copy of the mounts of then.
func TestATaskSeesWhatItsPrepareStepHasMounted(t *testing.T) {
	inEach(t, confinedModes, func(t *testing.T, h *host) {
		h.plugins("exec: " + h.script("steps", fmt.Sprintf(`case $1 in
prepare) mkdir -p %[1]s && mount -t tmpfs disk %[1]s && echo mounted >%[1]s/file && echo '{"version":1}';;
release) umount %[1]s;;
*) echo '{"version":1,"devices":[{"id":"disk","class":"disk","prepare":true,"release":true}]}';;
esac`, h.path("disk"))))
		a := h.start()
		a.sees("disk", api.Free)
		for _, id := range []string{"first", "second", "third"} {
			wantEqual(t, "the file", a.finish(task(id, "cat "+h.path("disk/file"), api.Request{Class: "disk"})), "mounted\n")
		}
	})
}
