package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup"
)

// lockPipe waits in splice, as a process that cannot be killed might, until unlock.
func lockPipe(t *testing.T, pipe *os.File) (unlock func()) {
	t.Helper()
	silent, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	to, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(pipe.Fd())), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	thread := make(chan int)
	go func() {
		runtime.LockOSThread()
		defer unix.Close(silent[0])
		defer unix.Close(to)
		thread <- unix.Gettid()
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Splice(silent[0], nil, to, nil, 1, 0)
		}
	}()
	for call := "/proc/self/task/" + strconv.Itoa(<-thread) + "/syscall"; ; time.Sleep(time.Millisecond) {
		text, err := os.ReadFile(call)
		if err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(string(text), strconv.Itoa(unix.SYS_SPLICE)+" ") {
			return func() { _ = unix.Close(silent[1]) }
		}
	}
}

// A drain that waited for the lock would hang this test, as it would the task's terminal status.
func TestALockedPipeDoesNotHoldUpATasksEnd(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	var out output
	pipe, err := out.pipeTo(file, cgroup.User{UID: os.Getuid(), GID: os.Getgid()})
	if err != nil {
		t.Fatal(err)
	}
	unlock := lockPipe(t, pipe)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	out.drain(ctx)
	if ctx.Err() == nil {
		t.Error("drain returned before its deadline, with the pipe still open")
	}

	unlock()
	out.copying.Wait()
	if err := file.Close(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("closing the file again gave %v, want that it was closed once the lock was gone", err)
	}
}
