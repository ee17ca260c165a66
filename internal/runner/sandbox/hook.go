package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/runner"
)

// Maker is a [*Sandbox], or the simulation's stand-in.
type Maker interface {
	MakeFolder(ctx context.Context, id string, user cgroup.User, tooMuch func(error)) (*Folder, error)
}

// Open makes a task's folder. The task is stopped if it prints too much.
func Open(maker Maker, t *runner.Task) (*Folder, error) {
	return maker.MakeFolder(t.Stopping, t.ID, t.Account.User, func(why error) { t.Stop(tooMuchOutput(why), 0) })
}

// Conclude adds to the result of a task that has run what became of its output, and
// records that. Call it after Drain: a command can print too much and exit before all
// of it has been read.
func (f *Folder) Conclude(result runner.Result) runner.Result {
	switch lost, tooMuch := f.Outcome(); {
	case tooMuch != nil && result.Cause == api.CauseExited:
		exit, usage := result.Exit, result.Usage
		result = tooMuchOutput(tooMuch)
		result.Exit, result.Usage = exit, usage
	case tooMuch == nil && lost > 0:
		result.Message += fmt.Sprintf("; %d bytes of its output could not be written to the agent's disk", lost)
	}
	f.recordEnd(result)
	return result
}

func tooMuchOutput(why error) runner.Result {
	return runner.Failed.For(api.CauseOutputLimit, why.Error())
}

// recordEnd stores a result with the time of the task's first.
func (f *Folder) recordEnd(r runner.Result) {
	f.ended = cmp.Or(f.ended, time.Now().UTC())
	f.Record(api.Result{Version: api.Version, State: string(r.State), Cause: r.Cause, Message: r.Message, Exit: r.Exit, Usage: r.Usage, Ended: f.ended})
}

// Hook gives a task its folder and its streams, and stores its result where a
// framework finds it if the executor dies.
type Hook struct {
	runner.NopHook
	Maker Maker
	// TakeFetched is for the one task of an executor, which gets what the agent fetched.
	TakeFetched bool
	// LetPass, if set, is the sandbox, through which an unconfined task must be let pass.
	LetPass string
	// Streams say whether the task gets an input or a terminal.
	Streams api.Streams

	// folder is nil until it has been made.
	folder *Folder
}

// Prestart implements [runner.Hook].
func (h *Hook) Prestart(e *runner.Execution) (err error) {
	if h.folder, err = Open(h.Maker, e.Task); err != nil {
		return err
	}
	e.Folder, e.Dir = h.folder.Path, h.folder.Path
	if err := h.openInput(e.Account.User); err != nil {
		return fmt.Errorf("make the task's input: %w", err)
	}
	e.Stdin, e.Stdout, e.Stderr = h.folder.Stdin, h.folder.Stdout, h.folder.Stderr
	e.Terminal = h.Streams.Terminal != nil
	if h.TakeFetched {
		if err := h.folder.TakeFetched(e.Account.User); err != nil {
			return fmt.Errorf("hand the fetched files to the task: %w", err)
		}
	}
	if h.LetPass != "" {
		return letPass(h.LetPass, e.Account.User)
	}
	return nil
}

func (h *Hook) openInput(user cgroup.User) error {
	switch {
	case h.Streams.Terminal != nil:
		return h.folder.OpenTerminal(*h.Streams.Terminal, user)
	case h.Streams.Stdin:
		return h.folder.OpenInput(user)
	default:
		return nil
	}
}

// Input is where to write the task's input, or nil. Call it after Prestart.
func (h *Hook) Input() *os.File { return h.folder.Input }

// Running implements [runner.Hook].
func (h *Hook) Running(*runner.Execution) runner.Work {
	h.folder.Started()
	return nil
}

// Exited stores the result ahead of the clean-up. It leaves out a SIGKILL, which may be
// that of the executor's whole container.
func (h *Hook) Exited(e *runner.Execution, status syscall.WaitStatus) {
	if status.Signal() != syscall.SIGKILL {
		result := e.Result()
		result.Exit, result.Usage = runner.ExitCode(status), e.Used
		h.folder.recordEnd(result)
	}
}

// Destroyed implements [runner.Hook].
func (h *Hook) Destroyed(ctx context.Context, _ *runner.Execution, result runner.Result) runner.Result {
	if h.folder != nil {
		h.folder.Drain(ctx)
	}
	if result.Exit == nil {
		return result
	}
	return h.folder.Conclude(result)
}

// Finished implements [runner.Hook].
func (h *Hook) Finished(*runner.Execution) {
	if h.folder != nil {
		h.folder.Close()
	}
}
