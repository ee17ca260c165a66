package framework

import (
	"strings"
	"time"

	"github.com/hotbay/hotbay/mesos"
)

// maxProbes is how many MESSAGEs in a row an executor may leave unanswered.
const maxProbes = 10

const silenceReason = "its executor does not answer"

// liveness finds an agent's executors that have stopped without exiting, which Mesos
// does not notice. One is probed only once a launch or a kill is overdue, and until it
// answers, so an idle agent causes no traffic.
type liveness struct {
	// unanswered counts the probes of each executor that is being probed.
	unanswered map[mesos.ID]int
	// probeAt is the earliest for the next probes.
	probeAt time.Time
}

func (l *liveness) isSilent(executor mesos.ID) bool { return l.unanswered[executor] > maxProbes }
func (l *liveness) markSilent(executor mesos.ID)    { l.unanswered[executor] = maxProbes + 1 }
func (l *liveness) stopProbing(executor mesos.ID)   { delete(l.unanswered, executor) }

// observeOverdue starts probing the executor of a task whose launch or kill is overdue.
// Only Hotbay's executors answer, and a capacity task may be waiting for its executor's image.
func (l *liveness) observeOverdue(t *launch) {
	if l.unanswered[t.executor] == 0 && !isCapacity(t.id) && strings.HasPrefix(t.executor.Value, executorPrefix) {
		l.unanswered[t.executor] = 0
	}
}

// observeStatus takes an update from the executor as a sign of life. The master's word
// on a silent executor's task is out of date, and becomes TASK_UNREACHABLE.
func (l *liveness) observeStatus(status mesos.TaskStatus) mesos.TaskStatus {
	switch {
	case status.UUID != nil && status.Source != mesos.SourceAgent && status.Source != mesos.SourceMaster:
		l.stopProbing(status.ExecutorID)
	case l.isSilent(status.ExecutorID) && !status.State.Terminal() && !isCapacity(status.TaskID.Value):
		status.State, status.Source, status.Message = mesos.TaskUnreachable, mesos.SourceAgent, silenceReason
	}
	return status
}

// beginProbes counts a probe for each executor that is due one, and returns their counts.
func (l *liveness) beginProbes() map[mesos.ID]int {
	if len(l.unanswered) == 0 || time.Now().Before(l.probeAt) {
		return nil
	}
	l.probeAt = time.Now().Add(askEvery)
	for executor := range l.unanswered {
		l.unanswered[executor]++
	}
	return l.unanswered
}

// resetProbes forgets the probes so far, which may have been lost with a master. A silent executor stays so.
func (l *liveness) resetProbes() {
	for executor := range l.unanswered {
		if !l.isSilent(executor) {
			l.unanswered[executor] = 0
		}
	}
}
