package jobcmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
)

// consoleFlags are -i and -t.
type consoleFlags struct{ stdin, terminal bool }

func (c *consoleFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.stdin, "interactive", "i", false, "pass standard input on, and its end")
	cmd.Flags().BoolVarP(&c.terminal, "tty", "t", false, "give it a terminal")
}

// warnOfUnreadInput keeps quiet for a plain --detach, which scripts call with any input.
func (c consoleFlags) warnOfUnreadInput(cmd *cobra.Command, detach bool) {
	switch info, err := os.Stdin.Stat(); {
	case err != nil || !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeNamedPipe:
	case c.stdin && detach:
		cmdutil.Remark(cmd, "standard input is not passed on with --detach: the job waits for hotbay attach")
	case !c.stdin && !detach:
		cmdutil.Remark(cmd, "standard input is not passed on without -i")
	}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func terminalType() string { return cmp.Or(os.Getenv("TERM"), "xterm") }

// windowSize is that of the user's terminal, or else the usual one.
func windowSize() api.Window {
	for _, file := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		cols, rows, err := term.GetSize(int(file.Fd()))
		if window := (api.Window{Rows: rows, Cols: cols}); err == nil && window.Check() == nil {
			return window
		}
	}
	return api.Window{Rows: 24, Cols: 80}
}

// console is the user's terminal, while a job's may take its place. It is also the verb's
// standard error, so that a remark in raw mode still starts its line at the left.
type console struct {
	stderr io.Writer

	mu sync.Mutex
	// cooked is the state to go back to, while the terminal is raw.
	cooked   *term.State
	restored bool
}

// openConsole changes nothing yet. The caller must restore it.
func openConsole(cmd *cobra.Command) *console {
	c := &console{stderr: cmd.ErrOrStderr()}
	cmd.SetErr(c)
	return c
}

// keyboard returns standard input. If that is a terminal, each key is passed on as it is
// typed from now on, and the reader's error for ~. is errDetached.
func (c *console) keyboard() io.Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.restored {
		c.cooked, _ = term.MakeRaw(int(os.Stdin.Fd())) // it fails for what is no terminal
	}
	if c.cooked == nil {
		return os.Stdin
	}
	return &escapeFilter{from: os.Stdin, lineStart: true}
}

// plainScreen undoes what a full-screen program that is cut off leaves behind: the other
// screen, a hidden cursor, colours, and reports of the mouse and of pastes.
const plainScreen = "\x1b[?1047l\x1b[?25h\x1b[m\x1b[?1000;1002;1003;1006;2004l"

// restore is for good, so a goroutine that is late cannot leave the terminal raw.
func (c *console) restore() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), c.cooked) // the terminal may have hung up
	}
	if c.cooked != nil && isTerminal(os.Stdout) {
		fmt.Print(plainScreen)
	}
	c.cooked, c.restored = nil, true
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	raw := c.cooked != nil
	c.mu.Unlock()
	if !raw || !isTerminal(os.Stderr) {
		return c.stderr.Write(p)
	}
	_, err := c.stderr.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}

// The ways in which a user at a terminal leaves a job running.
var (
	errDetached = errors.New("detached")
	errHungUp   = fmt.Errorf("%w, since the terminal has hung up", errDetached)
)

// escapeFilter reads keys as ssh does: at the start of a line, ~. detaches and ~~ is one ~.
type escapeFilter struct {
	from io.Reader
	// held is true after a ~ at the start of a line.
	lineStart, held bool
	ready           bytes.Buffer
	err             error
}

func (f *escapeFilter) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 && f.err == nil {
		n, err := f.from.Read(p)
		if err != nil {
			f.err = errHungUp // a raw terminal has no other end of input
		}
		for _, key := range p[:n] {
			if f.held && key == '.' {
				f.err = errDetached
				break
			}
			f.press(key)
		}
	}
	if f.ready.Len() == 0 {
		return 0, f.err
	}
	return f.ready.Read(p)
}

func (f *escapeFilter) press(key byte) {
	if f.held && key != '~' {
		f.ready.WriteByte('~')
	}
	f.held = f.lineStart && key == '~'
	f.lineStart = key == '\r' || key == '\n'
	if !f.held {
		f.ready.WriteByte(key)
	}
}
