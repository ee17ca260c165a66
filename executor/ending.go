package executor

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/executor/internal/cdiedits"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/slurm"
)

const reasonDiskLimit mesos.Reason = "REASON_CONTAINER_LIMITATION_DISK"

// ending is a terminal status. It is an error so that it can travel as one.
type ending struct {
	state   mesos.TaskState
	cause   api.Cause
	reason  mesos.Reason
	message string
}

func (e ending) Error() string { return e.message }

func (e ending) status() mesos.TaskStatus {
	status := mesos.TaskStatus{State: e.state, Reason: e.reason, Message: e.message}
	status.Labels.Labels = []mesos.Label{{Key: api.CauseLabel, Value: string(e.cause)}}
	if e.cause == api.CauseUnhealthy {
		status.Healthy = new(false)
	}
	return status
}

func finished(cause api.Cause, message string) ending {
	return ending{mesos.TaskFinished, cause, "", message}
}

func killed(cause api.Cause, message string) ending {
	return ending{mesos.TaskKilled, cause, "", message}
}

func invalid(cause api.Cause, message string) ending {
	return ending{mesos.TaskError, cause, mesos.ReasonTaskInvalid, message}
}

// dropped becomes TASK_LOST when it is sent, if the framework needs that.
func dropped(cause api.Cause, message string) ending {
	return ending{mesos.TaskDropped, cause, "", message}
}

func exited(status syscall.WaitStatus) ending {
	if status.Exited() && status.ExitStatus() == 0 {
		return finished(api.CauseExited, "the command "+describeExit(status))
	}
	return ending{mesos.TaskFailed, api.CauseExited, "", "the command " + describeExit(status)}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func describeExit(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "was ended by " + unix.SignalName(status.Signal())
	}
	return fmt.Sprintf("exited with status %d", status.ExitStatus())
}

func outOfMemory(limit int64) ending {
	message := "the task ran out of memory"
	if limit > 0 {
		message += fmt.Sprintf(": its limit is %.7g MiB", float64(limit)/mebibyte)
	}
	return ending{mesos.TaskFailed, api.CauseOutOfMemory, mesos.ReasonMemoryLimit, message}
}

func tooMuchOutput(why error) ending {
	return ending{mesos.TaskFailed, api.CauseOutputLimit, reasonDiskLimit, why.Error()}
}

func outOfTime(limit time.Duration) ending {
	return ending{mesos.TaskFailed, api.CauseTimeLimit, mesos.ReasonMaxCompletionTimeReached,
		fmt.Sprintf("the task ran for longer than its time limit of %s", limit)}
}

func unplugged(grant devicemgr.Grant) ending {
	message := fmt.Sprintf("device %s was unplugged", grant.ID)
	if grant.ReplugWait > 0 {
		message += fmt.Sprintf(" and did not come back in time (replug_wait is %s)", grant.ReplugWait)
	}
	return ending{mesos.TaskFailed, api.CauseDeviceRemoved, "", message}
}

func groupFailed(culprit *task) ending {
	return killed(api.CauseGroupFailed, fmt.Sprintf("task %s of its group ended: %s", culprit.id, culprit.result.message))
}

// endingOf decides what an error means for a task. Whatever is not the task's
// own fault, or bad luck, is the host's.
func endingOf(err error) ending {
	var known ending
	switch message := err.Error(); {
	case errors.As(err, &known):
		return known
	case errors.Is(err, api.ErrReserved):
		return dropped(api.CauseReserved, message)
	case errors.Is(err, api.ErrUnavailable):
		return dropped(api.CauseDeviceUnavailable, message)
	case errors.Is(err, slurm.ErrBusy):
		return dropped(api.CauseSlurmBusy, message)
	case errors.Is(err, slurm.ErrRefused):
		return invalid(api.CauseSlurmRefused, message)
	case errors.Is(err, devicemgr.ErrUnknownClass):
		return invalid(api.CauseUnknownClass, message)
	case errors.Is(err, account.ErrUnknown):
		return invalid(api.CauseUnknownUser, message)
	case errors.Is(err, cgroup.ErrNoImage):
		return invalid(api.CauseUnknownImage, message)
	case errors.Is(err, cdiedits.ErrUnsupported):
		return invalid(api.CauseUnsupported, message)
	case errors.Is(err, cgroup.ErrCommand):
		return invalid(api.CauseInvalidCommand, message)
	case errors.Is(err, devicemgr.ErrPrepare):
		return ending{mesos.TaskFailed, api.CausePrepareFailed, mesos.ReasonLaunchFailed, message}
	case errors.Is(err, cgroup.ErrDeniedAbove):
		message += "; add the node to the agent's --allowed_devices, or take cgroups/devices out of its --isolation"
		fallthrough
	default:
		return ending{mesos.TaskFailed, api.CauseHostFault, mesos.ReasonLaunchFailed, message}
	}
}
