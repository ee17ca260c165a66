package jobcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/streams"
)

// Attach is "hotbay attach".
func Attach() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "attach JOB",
		Short: "Connect to the output and the input of one of your jobs",
		Long: `Attach shows the end of a job's output, follows it, and exits with the job's status.
If the job was run with -i, attach takes its input over from any other client.

To leave the job running, type Ctrl-C, or in its terminal ~. at the start of a line.`,
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.ValidArgsFunction = completeJobs(connect, 0)
	forwards := forwardFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return ownFailure(errors.New("give one job, as in: hotbay attach 42"))
		}
		return asExit(attach(cmd, connect, args[0], *forwards))
	}
	return cmd
}

func attach(cmd *cobra.Command, connect cmdutil.Connector, arg string, forwards []string) error {
	l, job, err := linkTo(cmd, connect, arg)
	if err != nil {
		return err
	} else if err := l.client.Heartbeat(cmd.Context(), l.id); jobs.StatusOf(err) == http.StatusForbidden {
		return err // also for a job that has yet to start
	}
	a := attachment{link: l, job: job, replay: true}
	if a.ports, err = listenForForwards(cmd, forwards); err != nil {
		return err
	}
	defer a.ports.close()
	console := openConsole(cmd)
	job, err = a.stay(cmd.Context(), console)
	console.restore()
	if err != nil {
		return a.leave(err)
	}
	return statusOf(job, 0)
}

// attachment is a client that stays with a job.
type attachment struct {
	link
	// job is as it was at the start.
	job   jobs.Job
	ports forwarder
	// quiet and replay are those of a follower.
	quiet, replay bool
}

// readError is a failure to read standard input. The job must not take that for its end.
type readError struct{ error }

// stay serves the job's output, input and ports, and returns the job when that has ended.
func (a *attachment) stay(ctx context.Context, console *console) (jobs.Job, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go a.keepAlive(ctx, a.job)
	a.ports.serve(ctx, a.link)
	if (a.job.Stdin || a.job.Terminal != nil) && !a.job.State.Ended() {
		go a.feed(ctx, console, leave)
	}
	f := &follower{cmd: a.cmd, client: a.client, job: a.job, quiet: a.quiet, replay: a.replay}
	if a.replay {
		f.finished = max(a.job.LastNumber()-1, 0)
	}
	err := f.follow(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return f.job, err
}

// feed sends the input over one stream after another. It reads none, and leaves the
// terminal alone, until the first is open: Ctrl-C works as usual while the job waits.
func (a *attachment) feed(ctx context.Context, console *console, leave context.CancelCauseFunc) {
	input := streams.NewInput()
	begin := sync.OnceFunc(func() {
		var from io.Reader = os.Stdin
		if a.job.Terminal != nil {
			go watchWindow(ctx, input.Resize)
		}
		if a.job.Terminal != nil && a.job.Stdin {
			from = console.keyboard()
		}
		if a.job.Stdin {
			go pump(input, from, leave)
		}
	})
	for said := ""; ; {
		stream, err := a.open(ctx, api.StreamInput)
		if err == nil {
			begin()
			err = input.Send(stream)
		}
		switch {
		case err == nil:
			return
		case stream != nil && !errors.Is(err, streams.ErrBroken), jobs.StatusOf(err) == http.StatusNotImplemented:
			leave(err)
		case isRefusal(err) && mayPass(err) && err.Error() != said:
			said = err.Error()
			cmdutil.Remark(a.cmd, "the input is waiting: "+said)
		}
		if !wake.Sleep(ctx, cmdutil.PollInterval) {
			return
		}
	}
}

// pump copies the user's input to the job, and then its end.
func pump(input io.WriteCloser, from io.Reader, leave context.CancelCauseFunc) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		switch _, refused := input.Write(buffer[:n]); {
		case errors.Is(err, errDetached):
			leave(err)
		case err == nil && (refused == nil || isTerminal(os.Stdin)):
			continue // a terminal can still detach
		case err == nil, errors.Is(err, io.EOF):
			_ = input.Close() // the job may be gone
		default:
			leave(readError{fmt.Errorf("cannot read standard input: %w", err)})
		}
		return
	}
}

// leave says how to come back, if the user has left the job running.
func (a *attachment) leave(why error) error {
	if !errors.Is(why, errDetached) && !errors.Is(why, context.Canceled) {
		return why
	}
	note := fmt.Sprintf("job %d runs on: come back with hotbay attach %d", a.id, a.id)
	if a.job.ClientTimeout > 0 {
		note += fmt.Sprintf(" within %s, or it is ended", time.Duration(a.job.ClientTimeout))
	}
	cmdutil.Remark(a.cmd, note)
	switch {
	case errors.Is(why, errHungUp):
		return cmdutil.ExitStatus{Code: statusSignalled + int(syscall.SIGHUP)}
	case errors.Is(why, errDetached):
		return nil
	default:
		return cmdutil.ExitStatus{Code: statusSignalled + int(syscall.SIGINT)}
	}
}
