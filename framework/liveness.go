package framework

import (
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// maxProbes is how many MESSAGEs in a row an executor may leave unanswered.
const maxProbes = 10

const silenceReason = "its executor does not answer"

// liveness finds an agent's executors that have stopped without exiting, which Mesos
// does not notice. One is probed only once a launch or a kill is overdue, and until it
// answers, so an idle agent causes no traffic.
type liveness struct {
	suspects map[mesos.ID]*suspect
	// probeAt is the earliest for the next probes.
	probeAt time.Time
}

// suspect is an executor that is being probed.
type suspect struct {
	probes int
	// silent is true once it has left too many unanswered.
	silent bool
}

// doubt starts the probes, unless they have started.
func (l *liveness) doubt(executor mesos.ID) *suspect {
	if l.suspects == nil {
		l.suspects = map[mesos.ID]*suspect{}
	}
	if l.suspects[executor] == nil {
		l.suspects[executor] = new(suspect)
	}
	return l.suspects[executor]
}

// recount forgets the probes so far, which may have been lost with a master.
func (l *liveness) recount() {
	for _, s := range l.suspects {
		s.probes = 0
	}
}

func (l *liveness) isSilent(executor mesos.ID) bool {
	s := l.suspects[executor]
	return s != nil && s.silent
}

// hear takes a sign of life.
func (l *liveness) hear(executor mesos.ID) { delete(l.suspects, executor) }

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

// doubtExecutorOf is for a task whose launch or kill is overdue. Only Hotbay's executors
// answer a probe, and a capacity task may be waiting for its executor's image.
func (f *Fleet) doubtExecutorOf(t *launch) {
	if a := f.agents[t.agent]; a != nil && !isCapacity(t.id) && strings.HasPrefix(t.executor.Value, executorPrefix) {
		a.liveness.doubt(t.executor)
	}
}

// probe returns the MESSAGEs that are due for the agent's suspects.
func (f *Fleet) probe(a *agent) (calls []scheduler.Call) {
	now := time.Now()
	if len(a.liveness.suspects) == 0 || now.Before(a.liveness.probeAt) {
		return nil
	}
	a.liveness.probeAt = now.Add(askEvery)
	tasksOf := map[mesos.ID][]*launch{}
	for t := range f.tasksOn[a.id] {
		tasksOf[t.executor] = append(tasksOf[t.executor], t)
	}
	for id, s := range a.liveness.suspects {
		if tasksOf[id] == nil && f.servedBy(a.id, id) == nil {
			delete(a.liveness.suspects, id)
			continue
		}
		s.probes++
		if s.probes > maxProbes && !s.silent {
			f.config.Log.Warn("an executor does not answer, and gets no task until it does", "agent", a.name(), "executor", id.Value)
			s.silent = true
			for _, t := range tasksOf[id] {
				t.checkAt = now
			}
		}
		calls = append(calls, message(a.id, id, api.Message{Type: api.MessageDescribe}))
	}
	return calls
}
