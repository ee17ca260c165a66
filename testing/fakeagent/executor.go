package fakeagent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/mesos"
)

// executor is one run of the executor.
type executor struct {
	info mesos.ExecutorInfo
	// process is nil if the agent did not start it.
	process *os.Process
	exited  chan struct{}

	tasks map[mesos.ID]mesos.TaskState
	// seen has the UUID of each update that was passed on.
	seen map[string]bool
	// queue is what the executor has not been sent yet.
	queue []mesos.Event
	// stream is nil while it is not subscribed, and is closed to cut it off.
	stream        chan struct{}
	subscriptions int

	// provided is what tasks have from a resource provider.
	provided map[mesos.ID][]mesos.Resource
	// publishing counts the launches that wait for it.
	publishing int
	// doom, if set, is why one of them has failed.
	doom error
}

func (e *executor) isLive(task mesos.ID) bool {
	state, known := e.tasks[task]
	return known && !state.Terminal()
}

func (e *executor) liveTasks() []mesos.ID {
	var live []mesos.ID
	for id := range e.tasks {
		if e.isLive(id) {
			live = append(live, id)
		}
	}
	slices.SortFunc(live, func(a, b mesos.ID) int { return strings.Compare(a.Value, b.Value) })
	return live
}

// queuedLaunch is the place in the queue of the task's launch, or -1.
func (e *executor) queuedLaunch(task mesos.ID) int {
	return slices.IndexFunc(e.queue, func(event mesos.Event) bool { return hasTask(event.Tasks(), task) })
}

func hasTask(tasks []mesos.TaskInfo, id mesos.ID) bool {
	return slices.ContainsFunc(tasks, func(t mesos.TaskInfo) bool { return t.TaskID == id })
}

func (e *executor) unsubscribe() {
	if e.stream != nil {
		close(e.stream)
		e.stream = nil
	}
}

// Sandbox is the folder of the latest executor, which has its stdout and
// stderr. It is "" before the first launch.
func (a *Agent) Sandbox() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sandbox
}

// Process is the executor that the agent has started, or nil if none is
// running. Signal it to see how a framework copes.
func (a *Agent) Process() *os.Process {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.executor == nil {
		return nil
	}
	return a.executor.process
}

// Environ is the environment of the latest executor.
func (a *Agent) Environ() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.environ()
}

func (a *Agent) environ() []string {
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "secs" }
	env := []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"LIBPROCESS_IP=127.0.0.1",
		"LIBPROCESS_PORT=0",
		"MESOS_AGENT_ENDPOINT=" + a.listener.Addr().String(),
		"MESOS_SLAVE_PID=" + process + "@" + a.listener.Addr().String(),
		"MESOS_SLAVE_ID=" + a.id.Value,
		"MESOS_FRAMEWORK_ID=" + a.framework.ID.Value,
		"MESOS_EXECUTOR_ID=" + a.opts.ExecutorID,
		"MESOS_DIRECTORY=" + a.sandbox,
		"MESOS_SANDBOX=" + a.sandbox,
		"MESOS_HTTP_COMMAND_EXECUTOR=0",
		"MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD=" + seconds(a.opts.ShutdownGracePeriod),
	}
	if a.framework.Checkpoint {
		env = append(env, "MESOS_CHECKPOINT=1", "MESOS_SUBSCRIPTION_BACKOFF_MAX=2secs", "MESOS_RECOVERY_TIMEOUT="+seconds(a.opts.RecoveryTimeout))
	} else {
		env = append(env, "MESOS_CHECKPOINT=0")
	}
	if a.opts.Token != "" {
		env = append(env, "MESOS_EXECUTOR_AUTHENTICATION_TOKEN="+a.opts.Token)
	}
	if a.opts.DomainSocket {
		env = append(env, "MESOS_DOMAIN_SOCKET="+a.socketPath())
	}
	return append(env, a.opts.Env...)
}

func (a *Agent) startExecutor(info mesos.ExecutorInfo) error {
	runs := filepath.Join(a.opts.WorkDir, "executors", a.opts.ExecutorID, "runs")
	a.sandbox = filepath.Join(runs, newID())
	if err := os.MkdirAll(runs, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(a.sandbox, 0o750); err != nil {
		return err
	}
	e := &executor{
		info: info, exited: make(chan struct{}), tasks: map[mesos.ID]mesos.TaskState{}, seen: map[string]bool{}, provided: map[mesos.ID][]mesos.Resource{},
	}
	if len(a.opts.Command) > 0 {
		cmd, err := a.spawn()
		if err != nil {
			return err
		}
		e.process = cmd.Process
		a.workers.Go(func() {
			_ = cmd.Wait() // the status says it all
			killSession(cmd.Process.Pid)
			status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
			a.mu.Lock()
			defer a.mu.Unlock()
			a.bury(e, status)
		})
	}
	a.executor = e
	return nil
}

func (a *Agent) spawn() (*exec.Cmd, error) {
	// The path is relative to our folder, not to the sandbox.
	path, err := exec.LookPath(a.opts.Command[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("find the executor: %w", err)
	}
	stdout, err := os.Create(filepath.Join(a.sandbox, "stdout"))
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(a.sandbox, "stderr"))
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd := &exec.Cmd{
		Path: path, Args: a.opts.Command, Dir: a.sandbox, Env: a.environ(), Stdout: stdout, Stderr: stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return cmd, cmd.Start()
}

// killSession ends what an executor has left behind, as Mesos' posix launcher
// does. A process that has started a session of its own escapes.
func killSession(leader int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if session, err := unix.Getsid(pid); err == nil && session == leader {
				_ = unix.Kill(pid, unix.SIGKILL) // it may have exited
			}
		}
	}
}

// destroy kills an executor, unless it has exited already.
func (a *Agent) destroy(e *executor) {
	if e.process != nil {
		_ = e.process.Kill() // bury follows
	} else if a.executor == e {
		a.bury(e, syscall.WaitStatus(syscall.SIGKILL))
	}
}

func (a *Agent) bury(e *executor, status syscall.WaitStatus) {
	e.unsubscribe()
	a.emit(Event{Failure: &Failure{status}})
	state, reason, message := mesos.TaskFailed, mesos.ReasonExecutorTerminated, "Executor terminated"
	if e.doom != nil {
		state, reason, message = mesos.TaskGone, mesos.ReasonUpdateFailed, "Failed to update resources for container: Failed to publish resources: "+e.doom.Error()
	}
	if state == mesos.TaskGone && !a.framework.Has(mesos.PartitionAware) {
		state = mesos.TaskLost
	}
	for _, id := range e.liveTasks() {
		a.decide(id, mesos.SourceAgent, state, reason, message)
	}
	a.executor = nil
	a.announce()
	close(e.exited)
}
