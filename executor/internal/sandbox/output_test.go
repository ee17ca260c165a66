package sandbox

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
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
	f := newFixture(t).folder("job")
	unlock := lockPipe(t, f.Stdout)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	f.Drain(ctx)
	if ctx.Err() == nil {
		t.Error("drain returned before its deadline, with the pipe still open")
	}

	unlock()
	f.copying.Wait()
	if err := f.readers[0].Close(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("closing the pipe again gave %v, want that it was closed once the lock was gone", err)
	}
}

func TestOutputIsKeptUpToItsLimit(t *testing.T) {
	for size, over := range map[int]bool{99_999: false, 100_000: false, 100_001: true, 900_000: true} {
		s := newFixture(t)
		s.settings.MaxOutput = 100_000
		f := s.folder("job")
		_, _ = f.Stderr.WriteString("oops")
		for s.size("job", "stderr") < 4 {
			time.Sleep(time.Millisecond)
		}
		_, _ = f.Stdout.Write(make([]byte, size-4))
		f.Drain(t.Context())
		lost, tooMuch := f.Outcome()
		if kept := s.size("job", "stdout") + s.size("job", "stderr"); kept != min(size, 100_000) || lost != 0 || (tooMuch != nil) != over {
			t.Errorf("of %d bytes, %d were kept and %d lost, with %v", size, kept, lost, tooMuch)
		}
		if told := s.told.Load(); (told == 1) != over {
			t.Errorf("with %d bytes, the task was told %d times to end", size, told)
		}
	}
}

func TestOnlyAFloodEndsATaskOnADiskThatIsLow(t *testing.T) {
	const flood = 3 * overdraft
	for name, c := range map[string]struct {
		free        freeSpace
		printed     int
		least, most int
		lost        int64
		endsTheTask bool
	}{
		"a flood with room":     {low, flood, flood, flood, 0, false},
		"a line when low":       {reserve, 80, 80, 80, 0, false},
		"a flood when low":      {reserve, flood, overdraft, overdraft + largeRead, 0, true},
		"a line in the reserve": {reserve / 2, 80, 0, 0, 80, false},
	} {
		s := newFixture(t)
		s.free = func() freeSpace { return c.free }
		f := s.folder("job")
		_, _ = f.Stdout.Write(make([]byte, c.printed))
		f.Drain(t.Context())
		lost, tooMuch := f.Outcome()
		if kept := s.size("job", "stdout"); kept < c.least || kept > c.most || lost != c.lost || (tooMuch != nil) != c.endsTheTask {
			t.Errorf("%s: %d bytes were kept and %d lost, with %v", name, kept, lost, tooMuch)
		}
	}
}

func TestAReserveIsAShareOfASmallDiskAndFixedOnALargeOne(t *testing.T) {
	for _, c := range []struct {
		free, total uint64
		want        freeSpace
	}{{100 << 20, 4000 << 20, reserve}, {1 << 30, 8 << 40, short}, {0, 1 << 30, 0}, {0, 0, short}} {
		if got := inReserves(c.free, c.total, reservedBytes); got != c.want {
			t.Errorf("%d of %d bytes are %v reserves, want %v", c.free, c.total, got, c.want)
		}
	}
}
