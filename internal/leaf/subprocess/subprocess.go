// Package subprocess runs a program that may crash, hang or never stop printing.
package subprocess

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	defaultMaxOutput = 8 << 20
	// exitTimeout is how long a program may take to go, and to let go of its output.
	exitTimeout = time.Second
)

// Command is a program to run in /, in a session of its own.
type Command struct {
	Path string
	Args []string
	// Env is its whole environment.
	Env []string
	// As is the user to run as, or nil for our own.
	As    *syscall.Credential
	Stdin io.Reader
	// Stdout, if set, gets the output in place of [Output.Stdout], with no limit. It
	// may be written to after Run has returned, if the program could not be killed.
	Stdout io.Writer
	// MaxOutput is the most that the program may print on a stream. The default is 8 MiB.
	MaxOutput int
	// Grace, if set, is the time between SIGTERM and SIGKILL when the run is cancelled.
	Grace time.Duration
}

// Output is what a program has printed.
type Output struct{ Stdout, Stderr []byte }

// Complaint is the end of stderr, as text of at most limit bytes.
func (o Output) Complaint(limit int) string {
	end := o.Stderr[max(0, len(o.Stderr)-limit):]
	return string(bytes.ToValidUTF8(bytes.TrimSpace(end), nil))
}

// stuckError means that a program has outlived SIGKILL, as one that waits in a
// driver does.
type stuckError struct {
	cause error
	// gone is closed when it has ended after all.
	gone <-chan struct{}
}

func (e stuckError) Error() string { return e.cause.Error() + ", and not all of it can be killed" }
func (e stuckError) Unwrap() error { return e.cause }

type inheritedKey struct{}

// Inherit has each program that is run with the new context inherit file.
func Inherit(ctx context.Context, file *os.File) context.Context {
	return context.WithValue(ctx, inheritedKey{}, file)
}

// Run returns what the program printed, also if it then failed, and kills what it has
// left in its process group. The error is an [*exec.ExitError] if it exited by itself.
func Run(ctx context.Context, c Command) (Output, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	limit := cmp.Or(c.MaxOutput, defaultMaxOutput)
	stdout := &capped{limit: limit, abort: abort}
	stderr := &capped{limit: limit, abort: abort}
	cmd, err := c.start(ctx, cmp.Or[io.Writer](c.Stdout, stdout), stderr)
	if err != nil {
		return Output{}, err
	}
	// Wait also waits for whoever else has the program's output, so it shows a
	// child that a wrapper script has left stuck.
	gone := make(chan struct{})
	go func() {
		err = cmd.Wait()
		close(gone)
	}()
	go func() {
		awaitExit(cmd.Process.Pid)
		if !closesWithin(ctx.Done(), max(exitTimeout, c.Grace)) {
			abort(errors.New("it left a process behind that kept its output open"))
		}
	}()

	select {
	case <-gone:
	case <-ctx.Done():
		if c.Grace > 0 {
			_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited
			closesWithin(gone, c.Grace)
		}
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // they may all have exited
	if !closesWithin(gone, 2*exitTimeout) {
		return Output{}, stuckError{context.Cause(ctx), gone}
	}
	return Output{stdout.data, stderr.data}, cmp.Or(context.Cause(ctx), err)
}

// start waits for a file that is still being written, and explains the errors
// that mislead.
func (c Command) start(ctx context.Context, stdout, stderr io.Writer) (*exec.Cmd, error) {
	for ctx.Err() == nil {
		cmd := exec.Command(c.Path, c.Args...)
		cmd.Dir = "/"
		cmd.Env = append([]string{}, c.Env...) // to os/exec, nil means our own
		cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, stdout, stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL, Credential: c.As}
		if file, ok := ctx.Value(inheritedKey{}).(*os.File); ok {
			cmd.ExtraFiles = []*os.File{file}
		}
		err := cmd.Start()
		if err == nil {
			return cmd, nil
		} else if !errors.Is(err, syscall.ETXTBSY) {
			return nil, explain(c.Path, err)
		}
		if closesWithin(ctx.Done(), 20*time.Millisecond) {
			return nil, err
		}
	}
	return nil, context.Cause(ctx)
}

func explain(path string, err error) error {
	switch _, missing := os.Stat(path); {
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w: a script must start with a #! line, in UTF-8 with no byte-order mark", err)
	case missing == nil && errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("%s: the program on its #! line does not exist; are its line ends CRLF?", path)
	case missing == nil && errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%w: is it executable?", err)
	default:
		return err
	}
}

// awaitExit leaves the process for [exec.Cmd.Wait] to reap.
func awaitExit(pid int) {
	for errors.Is(unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
}

// closesWithin waits in many short steps. So a busy host that does not run this process
// for a while uses up one step, and the goroutines that close done still get their turn.
func closesWithin(done <-chan struct{}, timeout time.Duration) bool {
	const steps = 20
	for range steps {
		select {
		case <-done:
			return true
		case <-time.After(timeout / steps):
		}
	}
	return false
}

// capped collects output, and aborts the run at the limit.
type capped struct {
	data  []byte
	limit int
	abort context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.data)+len(p) > c.limit {
		err := fmt.Errorf("it printed more than %d MiB", c.limit>>20)
		c.abort(err)
		return 0, err
	}
	c.data = append(c.data, p...)
	return len(p), nil
}
