package queue

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// A service's pause doubles with each attempt in a row that has run for less than the longest.
	firstRestart, lastRestart = time.Second, time.Minute
	// maxServiceAttempts is how many a service keeps.
	maxServiceAttempts = 20
)

// retries has no limit for a service.
func (j *job) retries() int {
	if j.Service {
		return math.MaxInt
	}
	return j.Retries
}

// isEndless is true for a job whose end no other should wait for.
func (j *job) isEndless() bool { return j.Service && j.Time == 0 }

// comesBack reports whether the job is a service that is to be placed again. One that has
// succeeded is not, nor one that has reached a limit of its own or could never start.
func (j *job) comesBack(status mesos.TaskStatus, outcome framework.Outcome) bool {
	if !j.Service || j.Kill != nil || status.State == mesos.TaskFinished {
		return false
	}
	failures := []api.Cause{api.CauseExited, api.CauseOutOfMemory, api.CauseUnhealthy, jobs.CauseLost}
	return outcome != framework.Done || slices.Contains(failures, causeOf(status))
}

// beginPause follows a service's attempt that has ended, and has the job wait before the next. It returns the reason.
func (j *job) beginPause(cause api.Cause) string {
	const mostDoublings = 10
	if attempt := j.attempt(); !attempt.Started.IsZero() && attempt.Ended.Sub(attempt.Started) >= lastRestart {
		j.Restarts = 0
	}
	pause := min(firstRestart<<j.Restarts, lastRestart)
	j.Restarts = min(j.Restarts+1, mostDoublings)
	j.Ready = time.Now().Add(pause)
	return fmt.Sprintf("it starts again after a pause of %s; attempt %d has ended as %s", pause, j.LastNumber(), cmp.Or(cause, "lost"))
}

// trimAttempts drops the oldest of a service.
func (j *job) trimAttempts() {
	if extra := len(j.Attempts) - maxServiceAttempts; j.Service && extra > 0 {
		j.Attempts, j.Outputs = slices.Delete(j.Attempts, 0, extra), slices.Delete(j.Outputs, 0, extra)
		j.EarlierAttempts += extra
	}
}
