package runner

import (
	"context"
	"os"
	"sync"
	"syscall"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
)

// Execution is a task that has its devices, as its hooks see it.
type Execution struct {
	*Task
	Allocation Allocation
	// Group and Grants are set before Prestart.
	Group  Group
	Grants []devicemgr.Grant

	// Folder is the task's folder as the task sees it, and Dir is where it starts.
	Folder, Dir string
	// Env is what every command of the task gets, below the command's own variables.
	Env                   map[string]string
	Stdin, Stdout, Stderr *os.File
	// Terminal is true if the three streams are one.
	Terminal bool

	// Used is set before Exited, or else before Destroyed if the command has started.
	Used api.Usage

	runner  *Runner
	process Process
	// entering is read-locked while Enter starts a process.
	entering sync.RWMutex
}

// Enter starts one more process in the task's confinement, unless the task is stopping.
// Any goroutine may call it, once the files that the process needs have been set up.
func (e *Execution) Enter(ctx context.Context, command cgroup.Command) (Process, error) {
	e.entering.RLock()
	defer e.entering.RUnlock()
	if err := context.Cause(e.Stopping); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.Stopping, cancel)()
	return e.Group.Start(ctx, command)
}

// Hook adds an optional feature to a task's life. The methods are called in this
// order, from the task's goroutine. A task that fails early skips from there to
// Destroyed. Embed [NopHook] to leave some out.
type Hook interface {
	// Claimed is called once the task has its devices. Its work runs until the end.
	Claimed(*Execution) Work
	// Prestart sets up the task's files: Folder, Dir, Env, the streams and the Command.
	Prestart(*Execution) error
	// Variables is called when the runner has added the user and the devices to Env.
	Variables(*Execution)
	// Running is called when the command has started. Its work runs until the command
	// exits or is told to stop.
	Running(*Execution) Work
	// Exited is called at once if the command ends by itself.
	Exited(*Execution, syscall.WaitStatus)
	// Destroyed may amend the result. If the command has started and all its processes
	// are gone, the result has an Exit. ctx ends when the task may wait no longer.
	Destroyed(ctx context.Context, e *Execution, result Result) Result
	// Finished is called last, after the release of the devices.
	Finished(*Execution)
}

// Work runs in the background until ctx ends. It is nil for none.
type Work func(ctx context.Context)

// NopHook does nothing.
type NopHook struct{}

//revive:disable:exported Hook documents these.
func (NopHook) Claimed(*Execution) Work                                    { return nil }
func (NopHook) Prestart(*Execution) error                                  { return nil }
func (NopHook) Variables(*Execution)                                       {}
func (NopHook) Running(*Execution) Work                                    { return nil }
func (NopHook) Exited(*Execution, syscall.WaitStatus)                      {}
func (NopHook) Destroyed(_ context.Context, _ *Execution, r Result) Result { return r }
func (NopHook) Finished(*Execution)                                        {}

//revive:enable:exported

// startHooks calls one step of every hook, and starts the work that they return.
func (e *Execution) startHooks(ctx context.Context, step func(Hook, *Execution) Work) (stop func()) {
	var work []Work
	for _, hook := range e.Hooks {
		if w := step(hook, e); w != nil {
			work = append(work, w)
		}
	}
	return Background(ctx, work...)
}

// Background starts the work, and returns a function that cancels it and waits for it.
func Background(ctx context.Context, work ...Work) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, w := range work {
		running.Go(func() { w(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
