package queue

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// settle lets in or ends the jobs whose dependencies have ended, and ends the arrays whose
// points have. Each end may settle more. It returns true if a job was let into the queue.
func (l *lifecycle) settle() (released bool) {
	for len(l.table.unsettled) > 0 {
		unsettled := slices.SortedFunc(maps.Keys(l.table.unsettled), byID)
		l.table.unsettled = map[*job]bool{}
		for _, j := range unsettled {
			if len(j.Awaits) > 0 {
				l.settleDependencies(j)
			}
			if j.Array != nil && !j.State.Ended() {
				l.settleArray(j)
			}
			released = released || j.kind != nil
		}
	}
	return released
}

func (l *lifecycle) settleDependencies(j *job) {
	var open []jobs.Dependency
	for _, dependency := range j.Awaits {
		switch other := l.table.all[dependency.Job]; {
		case other == nil:
			l.endUnstarted(j, dependency, "that job is not in the queue's file")
			return
		case !other.State.Ended():
			open = append(open, dependency)
		case !dependency.IsMetBy(other.State):
			l.endUnstarted(j, dependency, "that job has ended as "+string(other.State))
			return
		}
	}
	j.Awaits, j.Ready = open, time.Now()
	l.table.markChanged(j)
}

func (l *lifecycle) endUnstarted(j *job, dependency jobs.Dependency, why string) {
	l.end(j, jobs.Failed, jobs.CauseDependency, fmt.Sprintf("it was to start once %s, and %s", dependency, why))
}

// awaitsReason is that of a job with open dependencies.
func (j *job) awaitsReason() string {
	reason := "it starts once " + j.Awaits[0].String()
	if more := len(j.Awaits) - 1; more > 0 {
		reason += fmt.Sprintf(", and after %d more", more)
	}
	return reason
}
