package framework

import (
	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// Outcome is what an update means for the work that the task stands for.
type Outcome int

const (
	// Pending means that the task has not ended. That goes for TASK_UNREACHABLE
	// too: a task that is launched again might then run twice.
	Pending Outcome = iota
	// Done means that it has ended, well or badly, and another try would not help.
	Done
	// Unlaunched means that it never reached an executor, or that Slurm or a
	// reservation had no room for it. That is no fault of its own. Place it again.
	Unlaunched
	// Disrupted means that it has lost a race, a device, its executor or its agent.
	// It may have run in part. Place it again, but not for ever.
	Disrupted
	// Preempted means that it was best-effort, and an owner has taken back what it had.
	// It may have run in part. Place it again.
	Preempted
)

// Judge reads an update that a fleet has passed on. started says whether the
// task has ever been seen in TASK_RUNNING.
func Judge(status mesos.TaskStatus, started bool) Outcome {
	switch {
	case !status.State.Terminal():
		return Pending
	case status.Reason == mesos.ReasonInvalidOffers, status.Reason == mesos.ReasonReconciliation && status.State == mesos.TaskGone && !started:
		// Had it run, Mesos would know of it until its last update was acknowledged.
		return Unlaunched
	case status.State == mesos.TaskDropped && status.Labels.Get(api.CauseLabel) == "" && !started:
		return Unlaunched
	case status.Reason == mesos.ReasonAgentDraining:
		return Disrupted
	case status.Reason == mesos.ReasonTaskUnauthorized, status.Reason == mesos.ReasonKilledDuringLaunch, status.State == mesos.TaskFinished:
		return Done
	}
	switch api.Cause(status.Labels.Get(api.CauseLabel)) {
	case api.CauseSlurmBusy, api.CauseReserved:
		return Unlaunched
	case api.CausePreempted:
		return Preempted
	case "": // Mesos has ended it; TASK_ERROR is from a launch that raced an executor's exit
		return Disrupted
	case api.CauseDeviceUnavailable, api.CauseDeviceRemoved, api.CauseUnknownClass,
		api.CauseShutdown, api.CausePrepareFailed, api.CauseHostFault, api.CauseSlurmRevoked, api.CauseNodeFailure:
		return Disrupted
	default:
		return Done
	}
}
