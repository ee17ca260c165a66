package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/streams"
)

// Exec is "hotbay exec".
func Exec() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] JOB [-- COMMAND [ARG...]]",
		Short: "Run a command inside one of your jobs",
		Long: `Exec runs a command with a job's user, devices, limits, image and folder, and exits
with its status. The command ends when the job does. With -i and no command it runs a shell.

The status is 125 if Hotbay could not run it to its end, and 127 if the job has no such command.`,
		Example: `  hotbay exec 42 -- nvidia-smi
  hotbay exec -it 42`,
	}
	cmd.Flags().SetInterspersed(false)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return ownFailure(err) })
	e := execFlags{connect: cmdutil.ClientFlag(cmd), forwards: forwardFlag(cmd)}
	e.add(cmd)
	cmd.ValidArgsFunction = completeJobs(e.connect, 0)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return asExit(e.run(cmd, args)) }
	return cmd
}

type execFlags struct {
	consoleFlags
	connect  cmdutil.Connector
	forwards *[]string
}

// command returns the words after the job, which are none for a shell.
func (e *execFlags) command(args []string) ([]string, error) {
	words := args[min(1, len(args)):]
	if len(words) > 0 && words[0] == "--" {
		words = words[1:]
	} else if len(words) > 0 && strings.HasPrefix(words[0], "-") {
		return nil, fmt.Errorf("%.40s must come before the job, as in: hotbay exec -it 42 -- sh", words[0])
	}
	switch {
	case len(args) == 0 || len(words) == 0 && !e.stdin:
		return nil, errors.New("give a job and a command, as in: hotbay exec 42 -- ls; or for a shell: hotbay exec -it 42")
	case !utf8.ValidString(strings.Join(words, " ")):
		return nil, cmdutil.ErrNotText
	default:
		return words, nil
	}
}

func (e *execFlags) run(cmd *cobra.Command, args []string) error {
	command, err := e.command(args)
	if err != nil {
		return err
	}
	l, job, err := linkTo(cmd, e.connect, args[0])
	if err != nil {
		return err
	}
	ports, err := listenForForwards(cmd, *e.forwards)
	if err != nil {
		return err
	}
	defer ports.close()
	e.warnOfUnreadInput(cmd, false)
	console := openConsole(cmd)
	defer console.restore()

	// A signal ends the wait for the job. Once the command runs, the signal is passed on.
	ctx, leave := context.WithCancelCause(context.WithoutCancel(cmd.Context()))
	defer leave(nil)
	stop := watchSignals()
	started := context.AfterFunc(cmd.Context(), func() { leave(nil) })
	go l.keepAlive(ctx, job)
	ports.serve(ctx, l)
	client, err := l.enter(ctx)
	var session *ssh.Session
	if err == nil {
		session, err = client.NewSession()
	}
	if err == nil {
		session.Stdout, session.Stderr = leaveOnError{cmd.OutOrStdout(), leave}, leaveOnError{cmd.ErrOrStderr(), leave}
		err = e.start(ctx, session, console, command, leave)
	}
	if err == nil && started() {
		go passSignal(stop, session, leave)
		err = session.Wait()
	}
	return execStatus(l, context.Cause(ctx), err)
}

func (e *execFlags) start(ctx context.Context, session *ssh.Session, console *console, command []string, leave context.CancelCauseFunc) error {
	var from io.Reader = os.Stdin
	if e.terminal {
		window := windowSize()
		if err := session.RequestPty(terminalType(), window.Rows, window.Cols, nil); err != nil {
			return fmt.Errorf("the job cannot have a terminal: %w", err)
		}
		go watchWindow(ctx, func(w api.Window) { _ = session.WindowChange(w.Rows, w.Cols) }) // Wait tells of a loss
	}
	if e.terminal && e.stdin {
		from = console.keyboard()
	}
	if e.stdin {
		input, err := session.StdinPipe()
		if err != nil {
			return err
		}
		go pump(input, from, leave)
	}
	return streams.Start(session, command...)
}

// passSignal passes the first on, and gives up at the second.
func passSignal(stop *signals, session *ssh.Session, leave context.CancelCauseFunc) {
	<-stop.asked
	names := map[syscall.Signal]ssh.Signal{syscall.SIGINT: ssh.SIGINT, syscall.SIGTERM: ssh.SIGTERM, syscall.SIGHUP: ssh.SIGHUP}
	_ = session.Signal(names[stop.signal()]) // Wait tells of a loss
	<-stop.aborted
	leave(nil)
}

// leaveOnError ends a session whose output cannot be printed, which would otherwise block for ever.
type leaveOnError struct {
	to    io.Writer
	leave context.CancelCauseFunc
}

func (w leaveOnError) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	if err != nil {
		w.leave(err)
	}
	return n, err
}

// execStatus takes why the client has left, if it has, and the session's error.
func execStatus(l link, left, err error) error {
	exit, exited := errors.AsType[*ssh.ExitError](err)
	switch {
	case errors.Is(left, errDetached):
		return errors.New("detached, and the command was sent SIGHUP")
	case left != nil:
		return left
	case exited:
		return cmdutil.ExitStatus{Code: exit.ExitStatus()}
	case errors.As(err, new(*ssh.ExitMissingError)), errors.Is(err, io.EOF), errors.Is(err, streams.ErrBroken):
		return fmt.Errorf("job %d has ended, or the connection to it was lost", l.id)
	default:
		return err
	}
}
