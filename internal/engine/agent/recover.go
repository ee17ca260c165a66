package agent

import (
	"os"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
)

// watchInterval is how often an agent looks for the end of an executor that is not its child.
const watchInterval = 250 * time.Millisecond

// Recovered is an executor of an earlier agent. Its tasks' updates come as events again.
type Recovered struct {
	*Agent
	Framework mesos.FrameworkInfo
	Executor  mesos.ExecutorInfo
	Tasks     []Task
}

// Recover takes over the executor in opts.Checkpoint, whether or not that still runs. The
// checkpoint has the framework, the executor's id and its token.
//
// Unlike Mesos, it gives the executor any time to come back. A framework deals with one
// that is frozen, and need not lose its tasks for that.
func Recover(opts Options) (Recovered, error) {
	r, tasks, err := readCheckpoint(opts.Checkpoint)
	if err != nil {
		return Recovered{}, err
	}
	opts.Framework, opts.ExecutorID, opts.Token = &r.Framework, r.Executor.ExecutorID.Value, r.Token
	a, err := open(opts)
	if err != nil {
		return Recovered{}, err
	}
	c := a.core
	c.launcher.sandbox = r.Container.Sandbox
	c.executor = c.newExecutor(r.Executor)
	c.executor.subscriptions = 1
	for _, t := range tasks {
		c.executor.resume(t)
	}
	// The handle is taken before the check, so it cannot be that of a later process.
	process, _ := os.FindProcess(r.Container.PID) // it never fails on Linux
	running := !r.Container.hasEnded()
	if running {
		c.executor.process = process
	}
	go func() {
		for !r.Container.hasEnded() {
			time.Sleep(watchInterval)
		}
		c.launcher.clearUp(r.Container, running)
		c.exited(0) // only its parent could know the status
	}()
	a.server.start()
	return Recovered{a, r.Framework, r.Executor, tasks}, nil
}

func (e *executor) resume(t Task) {
	e.tasks[t.ID] = t.latest()
	for _, status := range t.Updates {
		e.noteSeen(status)
		e.events.add(Event{Update: &status})
	}
	t.Updates = slices.Clone(t.Updates)
	e.checkpoint.tasks[t.ID] = &t
}
