package jobcmd

import (
	"bytes"
	"cmp"
	"errors"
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

func (c consoleFlags) warnOfUnreadInput(cmd *cobra.Command) {
	info, err := os.Stdin.Stat()
	if !c.stdin && err == nil && (info.Mode().IsRegular() || info.Mode().Type() == fs.ModeNamedPipe) {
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

// restore is for good, so a goroutine that is late cannot leave the terminal raw.
func (c *console) restore() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), c.cooked) // the terminal may have hung up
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

var errDetached = errors.New("detached")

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
			f.err = errDetached // a raw terminal has no end of input, so it has hung up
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
