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

// awaitsReason is that of a job with those open dependencies.
func awaitsReason(open []jobs.Dependency) string {
	reason := "it starts once " + open[0].String()
	if more := len(open) - 1; more > 0 {
		reason += fmt.Sprintf(", and after %d more", more)
	}
	return reason
}

// settleArray ends an array once all its points have ended.
func (l *lifecycle) settleArray(array *job) {
	progress := &array.Progress
	if progress.Waiting > 0 || len(array.points) > 0 {
		return
	}
	progress.Failed += progress.Total - progress.Ended() // a salvaged file may have lost some
	state := jobs.Killed
	if progress.Finished == progress.Total {
		state = jobs.Finished
	} else if progress.Failed > 0 && array.Kill == nil {
		state = jobs.Failed
	}
	reason := progress.String()
	if array.Cause != "" {
		reason = fmt.Sprintf("%s; %s", array.Reason, reason)
	}
	array.ExitCode = array.HighestExit
	l.retire(array, state, array.Cause, reason)
}
