package helper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/terminal"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	// statusNoCommand is a shell's for a command that cannot be run.
	statusNoCommand = 127
	// quietTime is how long a terminal is still read after its command has exited.
	quietTime = 100 * time.Millisecond
)

// session is one command, shell or sftp server. See RFC 4254 for its requests.
type session struct {
	channel ssh.Channel
	env     []string
	argv    []string
	// master and slave are nil without a terminal.
	master, slave *os.File

	started bool
	// pid leads the command's process group, and exited is closed when that process has exited.
	pid    int
	exited chan struct{}
}

func serveSession(incoming ssh.NewChannel) {
	channel, requests, err := incoming.Accept()
	if err != nil {
		return
	}
	s := &session{channel: channel, env: os.Environ(), exited: make(chan struct{})}
	for request := range requests {
		run, ok := s.handle(request)
		_ = request.Reply(ok, nil) // the client may be gone
		if run != nil {
			go func() { s.finish(run()) }()
		}
	}
	s.signal(syscall.SIGHUP)
	if s.master != nil {
		_ = errors.Join(s.master.Close(), s.slave.Close()) // the slave may be closed already
	}
}

// handle may return a function that is to run once the request has been answered. That
// returns the exit status.
func (s *session) handle(request *ssh.Request) (run func() int, ok bool) {
	var text struct{ Value string }
	hasText := ssh.Unmarshal(request.Payload, &text) == nil
	switch kind := request.Type; {
	case kind == "window-change":
		var size struct{ Cols, Rows, Width, Height uint32 }
		ok = s.master != nil && ssh.Unmarshal(request.Payload, &size) == nil && terminal.Resize(s.master, int(size.Rows), int(size.Cols)) == nil
	case kind == "signal" && hasText:
		ok = s.signal(unix.SignalNum("SIG" + text.Value))
	case s.started:
	case kind == "env":
		var variable struct{ Name, Value string }
		if ok = ssh.Unmarshal(request.Payload, &variable) == nil; ok {
			s.env = append(s.env, variable.Name+"="+variable.Value)
		}
	case kind == "pty-req":
		ok = s.master == nil && s.openTerminal(request.Payload) == nil
	case kind == streamproto.ArgvRequest:
		ok = json.Unmarshal(request.Payload, &s.argv) == nil
	case kind == "shell" && len(s.argv) > 0:
		run = s.start(s.argv...)
	case kind == "shell":
		run = s.start(shell())
	case kind == "exec" && hasText:
		run = s.start(shell(), "-c", text.Value)
	case kind == "subsystem" && text.Value == "sftp":
		run = s.serveSFTP
	}
	s.started = s.started || run != nil
	return run, ok || run != nil
}

// shell is not the user's own, which an image may lack and a service account may have as nologin.
func shell() string {
	if bash, err := exec.LookPath("bash"); err == nil {
		return bash
	}
	return "/bin/sh"
}

func (s *session) openTerminal(payload []byte) (err error) {
	var request struct {
		Term                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	if err := ssh.Unmarshal(payload, &request); err != nil {
		return err
	}
	s.env = append(s.env, "TERM="+request.Term)
	s.master, s.slave, err = terminal.Open(int(request.Rows), int(request.Cols))
	return err
}

// start returns a function that waits for the command, and for its output.
func (s *session) start(argv ...string) (wait func() int) {
	cmd := exec.Command(argv[0], argv[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil // as for the task's own command
	}
	cmd.Env = s.env
	start := s.startWithPipes
	if s.master != nil {
		start = s.startOnTerminal
	}
	drained, err := start(cmd)
	if err != nil {
		return func() int {
			fmt.Fprintf(s.channel.Stderr(), "hotbay: %s\r\n", strings.TrimPrefix(err.Error(), "fork/"))
			return statusNoCommand
		}
	}
	s.pid = cmd.Process.Pid
	return func() int {
		_ = cmd.Wait() // the state says it all
		close(s.exited)
		drained()
		status := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if status.Signaled() {
			return 128 + int(status.Signal())
		}
		return status.ExitStatus()
	}
}

// startWithPipes starts no session, whose leader would take a serial card for its terminal.
func (s *session) startWithPipes(cmd *exec.Cmd) (drained func(), _ error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stdout, cmd.Stderr = s.channel, s.channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	} else if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(stdin, s.channel)
		_ = stdin.Close()
	}()
	return func() {}, nil
}

func (s *session) startOnTerminal(cmd *exec.Cmd) (drained func(), _ error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = s.slave, s.slave, s.slave
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		if _, err := io.Copy(s.master, s.channel); err == nil {
			_, _ = io.WriteString(s.master, terminal.EndOfFile+terminal.EndOfFile)
		}
	}()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(s.channel, terminalReader{s})
	}()
	return func() {
		_ = s.slave.Close()
		_ = s.master.SetReadDeadline(time.Now().Add(quietTime))
		<-copied
	}, nil
}

// terminalReader reads on for as long as there is output. A process that the command
// has left behind may keep the terminal open.
type terminalReader struct{ *session }

func (r terminalReader) Read(p []byte) (int, error) {
	select {
	case <-r.exited:
		_ = r.master.SetReadDeadline(time.Now().Add(quietTime)) // it may be closed
	default:
	}
	return r.master.Read(p)
}

func (s *session) serveSFTP() int {
	// The server would close the channel before the exit status, which scp waits for.
	server, err := sftp.NewServer(unclosed{s.channel})
	if err == nil {
		err = server.Serve()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 1
	}
	return 0
}

type unclosed struct{ io.ReadWriter }

func (unclosed) Close() error { return nil }

// signal reaches the command's process group, while the command runs.
func (s *session) signal(sig syscall.Signal) (sent bool) {
	select {
	case <-s.exited:
		return false
	default:
		return s.pid != 0 && sig != 0 && unix.Kill(-s.pid, sig) == nil
	}
}

func (s *session) finish(status int) {
	_ = s.channel.CloseWrite() // the client may be gone
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
	_ = s.channel.Close()
}
