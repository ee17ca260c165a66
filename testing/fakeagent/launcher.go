package fakeagent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// launcher starts executors as Mesos' posix launcher does.
type launcher struct {
	opts *Options
	// address is the agent's, and sandbox that of the latest executor.
	address, sandbox string
}

// start makes a sandbox, and runs the command there if there is one. It calls exited later.
func (l *launcher) start(exited func(syscall.WaitStatus)) (*os.Process, error) {
	runs := filepath.Join(l.opts.WorkDir, "executors", l.opts.ExecutorID, "runs")
	l.sandbox = filepath.Join(runs, newID())
	if err := os.MkdirAll(runs, 0o755); err != nil {
		return nil, err
	} else if err := os.Mkdir(l.sandbox, 0o750); err != nil || len(l.opts.Command) == 0 {
		return nil, err
	}
	cmd, err := l.spawn()
	if err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the status says it all
		killSession(cmd.Process.Pid)
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		exited(status)
	}()
	return cmd.Process, nil
}

func (l launcher) spawn() (*exec.Cmd, error) {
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
	stderr, err := os.Create(filepath.Join(l.sandbox, "stderr"))
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd := &exec.Cmd{
		Path: path, Args: l.opts.Command, Dir: l.sandbox, Env: l.environ(), Stdout: stdout, Stderr: stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	return cmd, cmd.Start()
}

func (l launcher) environ() []string {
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

// killSession ends what an executor has left behind. A process that has
// started a session of its own escapes.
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
