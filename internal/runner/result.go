package runner

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/leaf/size"
)

// State is where a task is in its life. The values are those that [api.Result] stores.
type State string

// A task that has not ended.
const (
	Starting State = "TASK_STARTING"
	Running  State = "TASK_RUNNING"
	Killing  State = "TASK_KILLING"
)

// A task that has ended.
const (
	Finished State = "TASK_FINISHED"
	Failed   State = "TASK_FAILED"
	Killed   State = "TASK_KILLED"
	// Invalid means that the task cannot run as it was specified.
	Invalid State = "TASK_ERROR"
	// Dropped means that it did not start, and that another try may succeed.
	Dropped State = "TASK_DROPPED"
)

// For makes a result, as in Killed.For(api.CauseShutdown, "the host is going down").
func (s State) For(cause api.Cause, message string) Result {
	return Result{State: s, Cause: cause, Message: message}
}

// Result is how a task has ended. It is an error so that it can travel as one.
type Result struct {
	State   State
	Cause   api.Cause
	Message string
	// Exit is the value of [api.ExitLabel], or nil.
	Exit *int
	// Usage goes with Exit, if the command has run on this host.
	Usage api.Usage
	// Labels are added to those of the task.
	Labels map[string]string
	// Err is the error that [ResultOf] was given, or nil.
	Err error
}

func (r Result) Error() string { return r.Message }

// ResultOf decides what an error means for a task. Whatever is neither the task's own
// fault nor bad luck is the host's.
func ResultOf(err error) Result {
	if known, ok := errors.AsType[Result](err); ok {
		return known
	}
	state, cause := classify(err)
	return Result{State: state, Cause: cause, Message: err.Error(), Err: err}
}

func classify(err error) (State, api.Cause) {
	switch {
	case errors.Is(err, api.ErrReserved):
		return Dropped, api.CauseReserved
	case errors.Is(err, api.ErrUnavailable):
		return Dropped, api.CauseDeviceUnavailable
	case errors.Is(err, devicemgr.ErrUnknownClass):
		return Invalid, api.CauseUnknownClass
	case errors.Is(err, account.ErrUnknown):
		return Invalid, api.CauseUnknownUser
	case errors.Is(err, ErrNotRoot):
		return Invalid, api.CauseUnsupported
	case errors.Is(err, cgroup.ErrCommand):
		return Invalid, api.CauseInvalidCommand
	case errors.Is(err, devicemgr.ErrPrepare):
		return Failed, api.CausePrepareFailed
	default:
		return Failed, api.CauseHostFault
	}
}

// Exited is the result of a command that has ended by itself.
func Exited(status syscall.WaitStatus) Result {
	switch {
	case status.Signaled():
		return Failed.For(api.CauseExited, "the command was ended by "+unix.SignalName(status.Signal()))
	case status.ExitStatus() != 0:
		return Failed.For(api.CauseExited, fmt.Sprintf("the command exited with status %d", status.ExitStatus()))
	default:
		return Finished.For(api.CauseExited, "the command exited with status 0")
	}
}

// ExitCode is what a shell would make of status.
func ExitCode(status syscall.WaitStatus) *int {
	if status.Signaled() {
		return new(128 + int(status.Signal()))
	}
	return new(status.ExitStatus())
}

// UnpluggedEarly is the result of a task whose device has gone before its command started.
func UnpluggedEarly(device string) Result {
	return Dropped.For(api.CauseDeviceUnavailable, fmt.Sprintf("device %s was unplugged before the task could start", device))
}

func unplugged(device devicemgr.Grant, replugWait time.Duration) Result {
	message := fmt.Sprintf("device %s was unplugged", cmp.Or(device.Name, device.ID))
	if replugWait > 0 {
		message += fmt.Sprintf(" and did not come back in time (replug_wait is %s)", replugWait)
	}
	result := Failed.For(api.CauseDeviceRemoved, message)
	result.Labels = map[string]string{api.UnpluggedLabel: device.ID}
	return result
}

// OutOfMemory is the result of a task that has reached its limit, which is in bytes.
func OutOfMemory(limit int64) Result {
	message := "the task ran out of memory"
	if limit > 0 {
		message += fmt.Sprintf(": its limit is %.7g MiB", float64(limit)/size.MiB)
	}
	return Failed.For(api.CauseOutOfMemory, message)
}

func nearlyOutOfTime(limit, grace time.Duration) Result {
	return Failed.For(api.CauseTimeLimit, fmt.Sprintf("the task was told to stop %s before its time limit of %s", grace, limit))
}

func outOfTime(limit time.Duration) Result {
	return Failed.For(api.CauseTimeLimit, fmt.Sprintf("the task ran for longer than its time limit of %s", limit))
}
