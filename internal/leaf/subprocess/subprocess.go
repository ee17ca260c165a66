// Package subprocess runs a program that may crash, hang or never stop printing.
package subprocess

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxOutput is the most that a program may print.
	MaxOutput = 8 << 20
	// keptErrors is how much of the end of its stderr goes into an error.
	keptErrors = 1000
	// dying is how long it may take to go, and to let go of its output.
	dying = time.Second
)

var errFlood = fmt.Errorf("it printed more than %d MiB", MaxOutput>>20)

// Runner starts nothing while a program that it has killed is still there, so
// that those stuck in a driver cannot pile up. The zero Runner is ready.
type Runner struct {
	undead atomic.Int32
}

// Command is a program to run in /, in a process group of its own.
type Command struct {
	Path string
	Args []string
	// Env is added to this process's own, less what the agent put there.
	Env   []string
	Input []byte
	// Check, if set, is given the output of a run that succeeded. Its error is
	// that of the run, and so shows the stderr too.
	Check func(output []byte) error
}

type bequest struct{}

// Bequeath has each program that is run with the new context inherit file.
func Bequeath(ctx context.Context, file *os.File) context.Context {
	return context.WithValue(ctx, bequest{}, file)
}

// Run returns what the program printed, also if it then failed. An error ends
// with its stderr, and wraps an [*exec.ExitError] if it exited by itself.
func (r *Runner) Run(ctx context.Context, c Command) ([]byte, error) {
	if r.undead.Load() > 0 {
		return nil, errors.New("an earlier run hangs and cannot be killed, so no other is started")
	}
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	stdout, stderr := &capped{cut: cut}, &capped{cut: cut}
	cmd, err := c.start(ctx, stdout, stderr)
	if err != nil {
		return nil, err
	}
	// Wait also waits for whoever else has the program's output, so it shows a
	// child that a wrapper script has left stuck.
	gone := make(chan error, 1)
	go func() { gone <- cmd.Wait() }()
	go func() {
		for errors.Is(unix.Waitid(unix.P_PID, cmd.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
			continue
		}
		select {
		case <-time.After(dying):
			cut(errors.New("it left a process behind that kept its output open"))
		case <-ctx.Done():
		}
	}()

	select {
	case err = <-gone:
		killGroup(cmd)
	case <-ctx.Done():
		killGroup(cmd)
		if !r.awaitDeath(gone) {
			return nil, fmt.Errorf("%w, and not all of it can be killed", context.Cause(ctx))
		}
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err == nil && c.Check != nil {
		err = c.Check(stdout.data)
	}
	if complaint := bytes.TrimSpace(stderr.data[max(0, len(stderr.data)-keptErrors):]); err != nil && len(complaint) > 0 {
		err = fmt.Errorf("%w; its stderr: %s", err, bytes.ToValidUTF8(complaint, nil))
	}
	return stdout.data, err
}

// start waits for a file that is still being written, and explains the errors
// that mislead.
func (c Command) start(ctx context.Context, stdout, stderr io.Writer) (*exec.Cmd, error) {
	for {
		cmd := exec.Command(c.Path, c.Args...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = "/", bytes.NewReader(c.Input), stdout, stderr
		cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), isAgents), c.Env)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		if file, ok := ctx.Value(bequest{}).(*os.File); ok {
			cmd.ExtraFiles = []*os.File{file}
		}
		err := cmd.Start()
		if errors.Is(err, syscall.ETXTBSY) && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
			continue
		} else if err == nil {
			return cmd, nil
		}
		switch _, missing := os.Stat(c.Path); {
		case errors.Is(err, syscall.ENOEXEC):
			err = fmt.Errorf("%w: a script must start with a #! line, in UTF-8 with no byte-order mark", err)
		case missing == nil && errors.Is(err, syscall.ENOENT):
			err = fmt.Errorf("%s: the program on its #! line does not exist; are its line ends CRLF?", c.Path)
		case missing == nil && errors.Is(err, syscall.EACCES):
			err = fmt.Errorf("%w: is it executable?", err)
		}
		return nil, err
	}
}

func killGroup(cmd *exec.Cmd) {
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // they may all have exited
}

func (r *Runner) awaitDeath(exited <-chan error) bool {
	select {
	case <-exited:
		return true
	case <-time.After(2 * dying):
		r.undead.Add(1)
		go func() {
			<-exited
			r.undead.Add(-1)
		}()
		return false
	}
}

func isAgents(variable string) bool {
	return strings.HasPrefix(variable, "MESOS_") || strings.HasPrefix(variable, "LIBPROCESS_")
}

// capped collects output, and cuts the program off at the limit.
type capped struct {
	data []byte
	cut  context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.data)+len(p) > MaxOutput {
		c.cut(errFlood)
		return 0, errFlood
	}
	c.data = append(c.data, p...)
	return len(p), nil
}
