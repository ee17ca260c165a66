package agent

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/mesos"
)

// registrationTimeout is how long an executor may take to subscribe at first, as in Mesos.
const registrationTimeout = time.Minute

// core starts the executor, gives it tasks, and ends it.
type core struct {
	opts      *Options
	events    *eventLog
	providers *providers
	// online is false while the agent takes no call.
	online func() bool
	// checkpoint is nil without [Options.Checkpoint].
	checkpoint *checkpoint

	// mu guards the executor's fields too.
	mu       sync.Mutex
	launcher launcher
	// executor is nil when there is none.
	executor         *executor
	draining, closed bool
}

// withExecutor calls f under the lock, if there is an executor.
func (c *core) withExecutor(f func(*executor)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.executor != nil {
		f(c.executor)
	}
}

func (c *core) latestLauncher() *launcher {
	c.mu.Lock()
	defer c.mu.Unlock()
	return new(c.launcher)
}

func (c *core) launch(kind mesos.EventType, tasks []mesos.TaskInfo) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.draining {
		return errors.New("the agent takes no more tasks")
	}
	info := mesos.ExecutorInfo{Type: "CUSTOM", ExecutorID: mesos.ID{Value: c.opts.ExecutorID}, FrameworkID: c.opts.Framework.ID}
	if tasks[0].Executor != nil {
		info = *tasks[0].Executor
	} else if c.executor != nil {
		info = c.executor.info
	}
	refuse := func(state mesos.TaskState, reason mesos.Reason, message string) {
		for _, task := range tasks {
			c.events.add(ownUpdate(c.opts, task.TaskID, mesos.SourceMaster, state, reason, message))
		}
	}
	if objection := checkLaunch(kind, tasks, info, c.executor); objection != "" {
		refuse(mesos.TaskError, mesos.ReasonTaskInvalid, objection)
		return nil
	}
	if slices.ContainsFunc(tasks, func(t mesos.TaskInfo) bool { return !c.providers.has(t.Resources) }) {
		refuse(c.opts.Framework.DroppedState(), mesos.ReasonInvalidOffers, "Task assumes outdated resource state")
		return nil
	}
	if c.executor == nil && c.checkpoint.hasExited() {
		refuse(c.opts.Framework.DroppedState(), mesos.ReasonExecutorTerminated, "Executor terminated")
		return nil
	} else if c.executor == nil {
		if err := c.startExecutor(info); err != nil {
			return fmt.Errorf("start the executor: %w", err)
		}
	}
	c.executor.launch(kind, tasks)
	if c.executor.subscribed {
		c.publish(c.executor)
	}
	return nil
}

func (c *core) newExecutor(info mesos.ExecutorInfo) *executor {
	return &executor{
		opts: c.opts, events: c.events, providers: c.providers, checkpoint: c.checkpoint, info: info, exited: make(chan struct{}),
		tasks: map[mesos.ID]mesos.TaskState{}, seen: map[mesos.ID]map[string]bool{}, provided: map[mesos.ID][]mesos.Resource{},
	}
}

func (c *core) startExecutor(info mesos.ExecutorInfo) (err error) {
	e := c.newExecutor(info)
	e.process, err = c.launcher.start(func(started container) error { return c.checkpoint.start(info, started) }, c.exited)
	if err != nil {
		return err
	}
	c.executor = e
	time.AfterFunc(registrationTimeout, func() {
		c.withExecutor(func(*executor) {
			if e.subscriptions == 0 && c.checkpoint != nil { // a test may take its time
				c.destroy(e)
			}
		})
	})
	return nil
}

// exited is called, without the lock, when the executor's container is empty.
func (c *core) exited(status syscall.WaitStatus) {
	c.withExecutor(func(*executor) { c.reap(status) })
}

// publish holds the executor's events back until the provider has answered, and
// destroys the executor if that fails.
func (c *core) publish(e *executor) {
	started := c.providers.publish(e, func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err == nil || c.closed || !c.online() {
			e.publishing--
			e.changed.notify()
		} else if e.publishErr == nil {
			e.publishErr = err
			c.destroy(e)
		}
	})
	if started {
		e.publishing++
	}
}

// handle carries out a call of the executor's. A SUBSCRIBE gets a stream.
func (c *core) handle(call mesos.Call) (reply, *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.executor; {
	case !c.online():
		return stillRecovering, nil
	case call.Type == mesos.CallHeartbeat:
	case call.FrameworkID != c.opts.Framework.ID:
		return reply{http.StatusBadRequest, "Framework cannot be found"}, nil
	case e == nil || call.ExecutorID.Value != c.opts.ExecutorID:
		return reply{http.StatusBadRequest, "Executor cannot be found"}, nil
	default:
		return c.carryOut(e, call)
	}
	return accepted, nil
}

func (c *core) carryOut(e *executor, call mesos.Call) (reply, *stream) {
	switch err := e.record(call); {
	case err != nil:
		return reply{http.StatusServiceUnavailable, "The update cannot be recorded: " + err.Error()}, nil
	case call.Type == mesos.CallSubscribe:
		e.subscribe(*call.Subscribe)
		// An executor whose first tasks were all killed has nothing to wait for.
		if e.subscriptions == 1 && len(e.liveTasks()) == 0 {
			c.shutDown(e)
		} else if slices.ContainsFunc(e.queue, func(event mesos.Event) bool { return len(event.Tasks()) > 0 }) {
			c.publish(e)
		}
		return accepted, &stream{&c.mu, e, e.subscriptions}
	case e.subscriptions == 0:
		return reply{http.StatusForbidden, "Executor is not subscribed"}, nil
	case call.Type == mesos.CallUpdate:
		e.update(call.Update.Status)
	case call.Type == mesos.CallMessage:
		c.events.add(Event{Message: call.Message})
	}
	return accepted, nil
}

func (c *core) kill(task mesos.ID, policy *mesos.KillPolicy) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.executor == nil || !c.executor.isLive(task) {
		return fmt.Errorf("task %q is not running", task.Value)
	}
	c.executor.kill(task, policy)
	return nil
}

func (c *core) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
	if c.executor != nil {
		c.executor.drain()
	}
}

// close shuts the executor down, waits for its process, and then takes no more tasks.
func (c *core) close() {
	var closing *executor
	c.withExecutor(func(e *executor) {
		closing = e
		c.shutDown(e)
	})
	if closing != nil && (closing.process != nil || c.checkpoint != nil) {
		<-closing.exited
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.checkpoint.exit() // also if none has ever started
}

func (c *core) shutDown(e *executor) {
	if !e.subscribed && e.process != nil {
		_ = e.process.Signal(syscall.SIGTERM) // it may have exited
	}
	e.send(mesos.Event{Type: mesos.EventShutdown})
	time.AfterFunc(c.opts.ShutdownGracePeriod, func() {
		c.withExecutor(func(*executor) { c.destroy(e) })
	})
}

// destroy kills an executor, unless it has exited already.
func (c *core) destroy(e *executor) {
	if e.process != nil {
		_ = e.process.Kill() // reap follows
	} else if c.executor == e && c.checkpoint == nil {
		c.reap(syscall.WaitStatus(syscall.SIGKILL))
	}
}

func (c *core) reap(status syscall.WaitStatus) {
	c.executor.exit(status)
	c.executor = nil
}
