package framework

import "github.com/hotbay/hotbay/mesos"

// maxProbes is how many MESSAGEs in a row an executor may leave unanswered.
const maxProbes = 10

const silenceReason = "its executor does not answer"

// liveness finds an executor that has stopped without exiting, which Mesos does not
// notice. It is probed only while a launch or a kill is overdue, so an idle agent
// causes no traffic.
type liveness struct {
	// suspect is the executor that is being probed, if any.
	suspect mesos.ID
	probes  int
	// silent is the latest executor to have answered no probe, until it is heard again.
	silent mesos.ID
}

// doubt starts the probes, unless they have started.
func (l *liveness) doubt(executor mesos.ID) {
	if l.suspect != executor {
		l.suspect, l.probes = executor, 0
	}
}

// probe counts a probe, and reports whether the executor has just become silent.
func (l *liveness) probe() (fellSilent bool) {
	l.probes++
	if l.probes <= maxProbes || l.silent == l.suspect {
		return false
	}
	l.silent = l.suspect
	return true
}

func (l *liveness) isSilent(executor mesos.ID) bool {
	return executor.Value != "" && executor == l.silent
}

// hear takes a sign of life.
func (l *liveness) hear(executor mesos.ID) {
	if l.suspect == executor {
		l.suspect = mesos.ID{}
	}
	if l.silent == executor {
		l.silent = mesos.ID{}
	}
}

// resolve takes an update from the executor as a sign of life. The master's word on a
// silent executor's task is out of date, and becomes TASK_UNREACHABLE.
func (l *liveness) resolve(status mesos.TaskStatus) mesos.TaskStatus {
	switch {
	case status.UUID != nil && status.Source != mesos.SourceAgent && status.Source != mesos.SourceMaster:
		l.hear(status.ExecutorID)
	case l.isSilent(status.ExecutorID) && !status.State.Terminal() && !isCapacity(status.TaskID.Value):
		status.State, status.Source, status.Message = mesos.TaskUnreachable, mesos.SourceAgent, silenceReason
	}
	return status
}
