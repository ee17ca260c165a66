package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/terminal"
)

// transcript is what a process has written so far.
type transcript struct {
	t *testing.T

	mu   sync.Mutex
	text strings.Builder
	// seen is how far shows has got.
	seen int
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// has looks after what it has found before.
func (s *transcript) has(text string) bool {
	i := strings.Index(s.String()[s.seen:], text)
	if i >= 0 {
		s.seen += i + len(text)
	}
	return i >= 0
}

func (s *transcript) shows(text string) {
	s.t.Helper()
	eventually(s.t, "the screen shows "+text, func() bool { return s.has(text) })
}

// screen is a user's terminal, with one command on it.
type screen struct {
	transcript
	cmd           *exec.Cmd
	master, slave *os.File
	cooked        unix.Termios
}

// openScreen is 30 rows of 100.
func openScreen(t *testing.T) *screen {
	t.Helper()
	s := &screen{transcript: transcript{t: t}}
	var err error
	s.master, s.slave, err = terminal.Open(30, 100)
	must(t, err)
	s.cooked = s.modes()
	go func() { _, _ = io.Copy(s, s.master) }()
	t.Cleanup(func() {
		_ = s.master.Close() // a test may have hung up
		must(t, s.slave.Close())
		if t.Failed() {
			t.Logf("the screen:\n%s", s)
		}
	})
	return s
}

func onScreen(t *testing.T, cmd *exec.Cmd) *screen {
	t.Helper()
	s := openScreen(t)
	s.cmd = cmd
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.slave, s.slave, s.slave
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	must(t, cmd.Start())
	return s
}

func (s *screen) modes() unix.Termios {
	s.t.Helper()
	modes, err := unix.IoctlGetTermios(int(s.slave.Fd()), unix.TCGETS)
	must(s.t, err)
	return *modes
}

// isRaw waits until the keys go to the job.
func (s *screen) isRaw() {
	s.t.Helper()
	eventually(s.t, "the terminal is raw", func() bool { return s.modes().Lflag&unix.ICANON == 0 })
}

func (s *screen) press(keys string) {
	s.t.Helper()
	_, err := s.master.WriteString(keys)
	must(s.t, err)
}

// exits also checks that the terminal is as it was.
func (s *screen) exits(status int) {
	s.t.Helper()
	_ = s.cmd.Wait()
	wantEqual(s.t, "the exit status", s.cmd.ProcessState.ExitCode(), status)
	wantEqual(s.t, "the terminal's modes", s.modes(), s.cooked)
}

func needTools(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skip("needs " + strings.Join(names, ", "))
		}
	}
}
