package queue

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// endOverdue fails the jobs that have waited for as long as they may. It follows placement,
// so each has had a last try.
func (l *lifecycle) endOverdue() {
	for _, j := range l.table.live {
		timeout := time.Duration(j.WaitTimeout)
		if j.State == jobs.Waiting && j.Adoption != nil {
			l.checkAdoption(j)
		} else if j.State == jobs.Waiting && timeout > 0 && time.Since(j.waitingSince()) >= timeout {
			l.end(j, jobs.Failed, jobs.CauseWaitTimeout, fmt.Sprintf("it has waited for %s: %s", timeout, j.Reason))
		}
	}
}

// waitingSince is the end of the latest attempt that has run.
func (j *job) waitingSince() time.Time {
	since := j.Submitted
	for _, attempt := range j.Attempts {
		if !attempt.Started.IsZero() {
			since = attempt.Ended
		}
	}
	return since
}

// leaseEnd is zero unless the job is a lease that runs.
func (j *job) leaseEnd() time.Time {
	if j.Lease == 0 || j.State != jobs.Running {
		return time.Time{}
	}
	return j.Last().Started.Add(time.Duration(j.Lease))
}

func (l *lifecycle) checkLease(j *job) {
	if end := j.leaseEnd(); !end.IsZero() && j.Kill == nil && !time.Now().Before(end) {
		j.Kill = &store.Kill{By: j.User, Expired: true}
		l.table.markChanged(j)
	}
}

// Extend returns once it is on disk that a lease lasts longer.
func (q *Queue) Extend(id jobs.ID, by time.Duration, user string, admin bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, err := q.find(id, user, admin)
	if err != nil {
		return err
	}
	lease, limit := time.Duration(j.Lease), min(time.Duration(j.Time), q.opts.Policy().MaxLease)
	switch {
	case lease == 0:
		return StateError{fmt.Errorf("job %d is not a lease", id)}
	case j.State.Ended() || j.Kill != nil:
		return StateError{fmt.Errorf("lease %d is over: %s", id, cmp.Or(j.view(user).Reason, "it is being ended"))}
	case by > limit-lease:
		return StateError{fmt.Errorf("lease %d can be extended by at most %s: the limit is %s in all", id, max(limit-lease, 0), limit)}
	}
	j.Lease += api.Duration(by)
	if err := q.table.write(nil, j); err != nil {
		j.Lease = api.Duration(lease)
		return err
	}
	q.table.notify(j)
	return nil
}
