package shim

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inOwnNamespace runs the test again, in a process with its own mounts, and
// reports whether this is that process.
func inOwnNamespace(t *testing.T) (dir string, inside bool) {
	t.Helper()
	const variable = "HOTBAY_TEST_SHIM_DIR"
	if dir := os.Getenv(variable); dir != "" {
		return dir, true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); errors.Is(err, unix.EPERM) {
		t.Skip("needs root, for a mount namespace")
	} else if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return "", false
}

// A task can make its working folder a link to /proc/self/task/N/root, and the
// shim of its health check may follow that.
func TestNoThreadKeepsTheHostsRootOnASecondEntry(t *testing.T) {
	if _, inside := inOwnNamespace(t); !inside {
		return
	}
	opened := make(chan error)
	var namespace int
	go func() {
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			namespace, err = unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY, 0)
		}
		opened <- err
		select {} // its thread is in the image, like a task
	}()
	must(t, <-opened)

	runtime.LockOSThread()
	must(t, enterMounts(namespace))
	mountOf := func(path string) uint64 {
		var stat unix.Statx_t
		must(t, unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &stat))
		return stat.Mnt_id
	}
	threads, err := filepath.Glob("/proc/self/task/*")
	must(t, err)
	for _, thread := range threads {
		if mountOf(thread+"/root") != mountOf("/") {
			t.Errorf("%s/root is outside the image", thread)
		}
	}
}

// Its owner could swap a folder there for a link, between the look and the mount.
func TestNoLinkLeadsAMountIntoTheTasksFolder(t *testing.T) {
	dir, inside := inOwnNamespace(t)
	if !inside {
		return
	}
	for name, link := range map[string][2]string{"to-it": {"run", "sandbox"}, "from-it": {"sandbox", "run"}} {
		s, folder := &stage{dir: filepath.Join(dir, name)}, filepath.Join(dir, name+"-folder")
		must(t, errors.Join(os.Mkdir(s.dir, 0o755), os.MkdirAll(folder+"/hotbay", 0o755), os.Symlink(link[1], s.dir+"/"+link[0])))
		must(t, s.mountHostFiles([]Mount{{Source: folder, Target: "/sandbox", Writable: true}}))
		if _, err := s.bind(dir, "/run/hotbay", 0); err == nil || !strings.Contains(err.Error(), "leads into a folder of the host") {
			t.Errorf("%s: got %v", name, err)
		}
		// As when a CDI spec has one mount within another.
		_, err := s.bind(dir, "/sandbox/hotbay", 0)
		must(t, err)
	}
}
