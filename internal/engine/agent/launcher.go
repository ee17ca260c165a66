package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// launcher starts executors, each in a sandbox and a session of its own.
type launcher struct {
	opts *Options
	// address is the agent's, and sandbox that of the latest executor.
	address, sandbox string
}

// start makes a sandbox, and runs the command there if there is one. That waits until
// record has succeeded, so no executor runs that the next agent would not know. exited is called later.
func (l *launcher) start(record func(container) error, exited func(syscall.WaitStatus)) (*os.Process, error) {
	runs := filepath.Join(l.opts.WorkDir, "executors", l.opts.ExecutorID, "runs")
	l.sandbox = filepath.Join(runs, newID())
	if err := os.MkdirAll(runs, 0o755); err != nil {
		return nil, err
	} else if err := os.Mkdir(l.sandbox, 0o750); err != nil || len(l.opts.Command) == 0 {
		return nil, err
	}
	gate, opener, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer opener.Close()
	cmd, err := l.spawn(gate)
	_ = gate.Close() // the child has its own
	if err != nil {
		return nil, err
	}
	c, err := newContainer(cmd.Process.Pid, l.sandbox, l.opts.Cgroups)
	if err == nil {
		err = record(c)
	}
	if err == nil {
		err = c.create()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, errors.Join(err, c.destroy(false))
	}
	_, _ = opener.WriteString("\n") // if it has died, the wait tells
	go func() {
		_ = cmd.Wait() // the status says it all
		l.clearUp(c, true)
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		exited(status)
	}()
	return cmd.Process, nil
}

func (l *launcher) clearUp(c container, justEnded bool) {
	if err := c.destroy(justEnded); err != nil {
		l.opts.Log.Error("could not clear up after an executor", "executor", l.opts.ExecutorID, "error", err)
	}
}

// spawn starts a shell that becomes the command once it has read a line from the gate.
func (l *launcher) spawn(gate *os.File) (*exec.Cmd, error) {
	// The path is relative to our folder, not to the sandbox.
	path, err := exec.LookPath(l.opts.Command[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("find the executor: %w", err)
	}
	stdout, err := os.Create(filepath.Join(l.sandbox, "stdout"))
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.OpenFile(filepath.Join(l.sandbox, "stderr"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666) // so that it can be cut
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", `read -r open && exec "$@" </dev/null`, "sh", path}, l.opts.Command[1:])...)
	cmd.Dir, cmd.Env = l.sandbox, l.environ()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = gate, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}

func (l *launcher) environ() []string {
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "secs" }
	env := []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"LIBPROCESS_IP=127.0.0.1",
		"LIBPROCESS_PORT=0",
		"MESOS_AGENT_ENDPOINT=" + l.address,
		"MESOS_SLAVE_PID=" + process + "@" + l.address,
		"MESOS_SLAVE_ID=" + l.opts.Info.ID.Value,
		"MESOS_FRAMEWORK_ID=" + l.opts.Framework.ID.Value,
		"MESOS_EXECUTOR_ID=" + l.opts.ExecutorID,
		"MESOS_DIRECTORY=" + l.sandbox,
		"MESOS_SANDBOX=" + l.sandbox,
		"MESOS_HTTP_COMMAND_EXECUTOR=0",
		"MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD=" + seconds(l.opts.ShutdownGracePeriod),
	}
	if l.opts.Framework.Checkpoint {
		env = append(env, "MESOS_CHECKPOINT=1", "MESOS_SUBSCRIPTION_BACKOFF_MAX=2secs", "MESOS_RECOVERY_TIMEOUT="+seconds(l.opts.RecoveryTimeout))
	} else {
		env = append(env, "MESOS_CHECKPOINT=0")
	}
	if l.opts.Token != "" {
		env = append(env, "MESOS_EXECUTOR_AUTHENTICATION_TOKEN="+l.opts.Token)
	}
	if l.opts.DomainSocket {
		env = append(env, "MESOS_DOMAIN_SOCKET="+l.opts.socketPath())
	}
	return append(env, l.opts.Env...)
}
