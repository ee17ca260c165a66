package queue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// nextAlarm is the first time at which something is due for a job that has no task, or zero.
func (j *job) nextAlarm(now time.Time) time.Time {
	var times []time.Time
	for _, pauseEnd := range []time.Time{j.Ready, j.backoff.until} {
		if pauseEnd.After(now) {
			times = append(times, pauseEnd)
		}
	}
	if j.ClientTimeout > 0 {
		times = append(times, j.heard.Add(time.Duration(j.ClientTimeout)))
	}
	if j.WaitTimeout > 0 && j.kind != nil {
		times = append(times, j.waitingSince().Add(time.Duration(j.WaitTimeout)))
	}
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare).Round(0) // stored times have no monotonic clock to be ordered by
}

// answerAlarms lets in the jobs whose pause is over, and returns all whose alarms have rung.
func (l *lifecycle) answerAlarms() []*job {
	rung := l.table.rung()
	for _, j := range rung {
		l.checkClient(j)
		l.table.file(j)
	}
	return rung
}

// endOverdue fails the jobs that have waited for as long as they may. It follows placement,
// so each has had a last try.
func (l *lifecycle) endOverdue(rung []*job) {
	for _, j := range l.table.active {
		if j.State == jobs.Waiting && j.Adoption != nil {
			l.checkAdoption(j)
		}
	}
	for _, j := range rung {
		if timeout := time.Duration(j.WaitTimeout); j.kind != nil && timeout > 0 && time.Since(j.waitingSince()) >= timeout {
			l.end(j, jobs.Failed, jobs.CauseWaitTimeout, fmt.Sprintf("it has waited for %s: %s", timeout, j.kind.reason))
		}
	}
}

// waitingSince is the end of the latest attempt that has run, or of whatever has held the job back since.
func (j *job) waitingSince() time.Time {
	since := j.Submitted
	for _, attempt := range j.Attempts {
		if !attempt.Started.IsZero() {
			since = attempt.Ended
		}
	}
	if j.Ready.After(since) {
		return j.Ready
	}
	return since
}

// deadline is when the job's task will have ended at the latest.
func (j *job) deadline() (_ time.Time, known bool) {
	if !j.hasTask() || j.Time == 0 || j.Slurm != nil || !j.Unreachable.IsZero() {
		return time.Time{}, false
	}
	return cmp.Or(j.attempt().Started, time.Now()).Add(time.Duration(j.Time)), true
}

// leaseEnd is zero unless the job is a lease that runs.
func (j *job) leaseEnd() time.Time {
	if j.Lease == 0 || j.State != jobs.Running {
		return time.Time{}
	}
	return j.Last().Started.Add(time.Duration(j.Lease))
}
