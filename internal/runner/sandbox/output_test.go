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
		for s.size("stderr") < 4 {
			time.Sleep(time.Millisecond)
		}
		_, _ = f.Stdout.Write(make([]byte, size-4))
		f.Drain(t.Context())
		lost, tooMuch := f.Outcome()
		if kept := s.size("stdout") + s.size("stderr"); kept != min(size, 100_000) || lost != 0 || (tooMuch != nil) != over {
			t.Errorf("of %d bytes, %d were kept and %d lost, with %v", size, kept, lost, tooMuch)
		}
		if told := s.told.Load(); (told == 1) != over {
			t.Errorf("with %d bytes, the task was told %d times to end", size, told)
		}
	}
}

func TestOnlyAFloodEndsATaskOnADiskThatIsLow(t *testing.T) {
	const flood, reserve = 6 * overdraft, 4 * overdraft
	for name, c := range map[string]struct {
		free                 int64
		printed, least, most int
		lost                 int64
		endsTheTask          bool
	}{
		"a flood with room":     {2 * reserve, flood, flood, flood, 0, false},
		"a line when low":       {reserve, 80, 80, 80, 0, false},
		"a flood when low":      {reserve, flood, overdraft, overdraft + largeRead, 0, true},
		"less than is spare":    {2*reserve - 1, flood / 2, flood / 2, flood / 2, 0, false},
		"more than is spare":    {2*reserve - 1, flood, reserve - 1, reserve + largeRead, 0, true},
		"a line in the reserve": {reserve - 1, 80, 0, 0, 80, false},
	} {
		s := newFixture(t)
		noInodes := stock{0, 10}
		s.free = func() (stock, stock) { return stock{c.free, reserve}, noInodes }
		f := s.folder("job")
		_, _ = f.Stdout.Write(make([]byte, c.printed))
		f.Drain(t.Context())
		lost, tooMuch := f.Outcome()
		if kept := s.size("stdout"); kept < c.least || kept > c.most || lost != c.lost || (tooMuch != nil) != c.endsTheTask {
			t.Errorf("%s: %d bytes were kept and %d lost, with %v", name, kept, lost, tooMuch)
		}
	}
}

func TestASlowDiskLosesNoOutput(t *testing.T) {
	s := newFixture(t)
	stalled := make(chan struct{})
	s.free = func() (stock, stock) {
		<-stalled
		return stock{}, stock{}
	}
	f := s.folder("job")
	_, _ = f.Stdout.Write(make([]byte, 4000))
	must(t, f.readers[0].SetReadDeadline(time.Now())) // as when Drain's has passed
	close(stalled)
	f.Started()
	f.copying.Wait()
	if kept := s.size("stdout"); kept != 4000 {
		t.Errorf("%d bytes were kept, want 4000", kept)
	}
}

func TestOutputGoesOnlyToTheFileThatWasMade(t *testing.T) {
	s, other := newFixture(t), t.TempDir()+"/other"
	f := s.folder("job")
	must(t, errors.Join(os.WriteFile(other, nil, 0o600), os.Remove(f.public+"/stdout"), os.Symlink(other, f.public+"/stdout")))
	_, _ = f.Stdout.WriteString("hello")
	f.Drain(t.Context())
	text, err := os.ReadFile(other)
	if lost, _ := f.Outcome(); err != nil || len(text) > 0 || lost != 5 {
		t.Errorf("the other file has %q, with %v, and %d bytes count as lost", text, err, lost)
	}
}

func TestAReserveIsAShareOfASmallDiskAndFixedOnALargeOne(t *testing.T) {
	for total, want := range map[uint64]int64{4000 << 20: 100 << 20, 8 << 40: 256 << 20, 0: 0} {
		if got := newStock(0, total, reservedBytes).reserve; got != want {
			t.Errorf("%d bytes have a reserve of %d, want %d", total, got, want)
		}
	}
}
