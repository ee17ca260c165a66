package executor

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor/internal/taskinfo"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/mesos"
)

const reasonDiskLimit mesos.Reason = "REASON_CONTAINER_LIMITATION_DISK"

// task is a runner's task as Mesos knows it. It is that task's [runner.Listener].
type task struct {
	*runner.Task
	executor  *executor
	plan      taskinfo.Plan
	framework mesos.FrameworkInfo
	launched  time.Time
	// result is set when the task is handed back to the loop.
	result runner.Result
}

// Notify sends an update at once.
func (t *task) Notify(update runner.Update) <-chan struct{} {
	if update.State == runner.Killing && !t.framework.Has(mesos.TaskKillingState) {
		return nil // nobody waits for this one
	}
	status := mesos.TaskStatus{State: mesos.TaskState(update.State), Message: update.Message, Healthy: update.Healthy}
	if update.Healthy != nil {
		status.Reason = mesos.ReasonHealthCheckStatusUpdated
	}
	return t.send(status)
}

// Ended hands the task back to the loop, which sends its terminal status.
func (t *task) Ended(result runner.Result) {
	t.result = result
	t.executor.ended <- t
}

func (t *task) terminalStatus(result runner.Result) mesos.TaskStatus {
	status := mesos.TaskStatus{State: mesos.TaskState(result.State), Reason: t.reason(result), Message: result.Message}
	if result.State == runner.Dropped {
		status.State = t.framework.DroppedState()
	}
	if result.Cause == api.CauseUnhealthy {
		status.Healthy = new(false)
	}
	addLabel(&status, api.CauseLabel, string(result.Cause))
	if result.Exit != nil {
		addLabel(&status, api.ExitLabel, strconv.Itoa(*result.Exit))
	}
	if result.Usage != (api.Usage{}) {
		addLabels(&status, result.Usage.Labels())
	}
	addLabels(&status, result.Labels)
	return status
}

// reason is Mesos' nearest word for a result. The limits of a Slurm job are not Mesos'.
func (t *task) reason(result runner.Result) mesos.Reason {
	switch cause := result.Cause; {
	case result.State == runner.Invalid:
		return mesos.ReasonTaskInvalid
	case cause == api.CausePrepareFailed, cause == api.CauseHostFault:
		return mesos.ReasonLaunchFailed
	case cause == api.CausePreempted:
		return mesos.ReasonPreempted
	case cause == api.CauseOutputLimit:
		return reasonDiskLimit
	case cause == api.CauseOutOfMemory && t.plan.Slurm == nil:
		return mesos.ReasonMemoryLimit
	case cause == api.CauseTimeLimit && t.plan.Slurm == nil:
		return mesos.ReasonMaxCompletionTimeReached
	default:
		return ""
	}
}

// withAdvice is a result's message. After an error that Mesos' settings can mend, it says how.
func withAdvice(result runner.Result) string {
	var advice string
	switch {
	case errors.Is(result.Err, runner.ErrNotRoot):
		advice = ": set ExecutorInfo.command.user to root"
	case errors.Is(result.Err, cgroup.ErrDeniedAbove):
		advice = "; add the node to the agent's --allowed_devices, or take cgroups/devices out of its --isolation"
	default:
		return result.Message
	}
	return strings.Replace(result.Message, result.Err.Error(), result.Err.Error()+advice, 1)
}

// send completes a status and queues it.
func (t *task) send(status mesos.TaskStatus) (acknowledged <-chan struct{}) {
	e := t.executor
	status.TaskID = mesos.ID{Value: t.ID}
	status.ExecutorID = mesos.ID{Value: e.Env.ExecutorID}
	status.Source = mesos.SourceExecutor
	status.UUID = mesos.NewUUID()
	status.Timestamp = float64(time.Now().UnixMicro()) / 1e6
	status.Message = fmt.Sprintf("%.2000s", status.Message)
	addLabels(&status, t.Labels)
	if t.Started {
		addLabel(&status, api.OutputLabel, filepath.Join(e.Env.Directory, sandbox.OutputFolder, t.ID))
	}
	if e.Observe != nil && !t.plan.Capacity {
		e.Observe(status, t.Want.Holder, time.Since(t.launched))
	}
	return e.link.Send(status)
}

func addLabels(status *mesos.TaskStatus, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		addLabel(status, key, labels[key])
	}
}

func addLabel(status *mesos.TaskStatus, key, value string) {
	if value != "" {
		status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: key, Value: value})
	}
}
