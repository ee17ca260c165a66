package queue

import (
	"fmt"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// An array stands in the queue for its next point. The point becomes a job when it is
// launched, in the same write that counts it off the array, so that no crash repeats it.

// fullHistoryPause is how long an array rests while its user's history can take no more.
const fullHistoryPause = time.Minute

// arrayOf returns the array of a point, while that has not ended.
func (t *table) arrayOf(j *job) *job {
	if array := t.live[j.Point.Array]; array != nil && array.Array != nil {
		return array
	}
	return nil
}

func (j *job) addPoint(point *job) {
	if j.points == nil {
		j.points = map[*job]bool{}
	}
	j.points[point] = true
}

func (j *job) startedPoints() int   { return j.Progress.Total - j.Progress.Waiting }
func (j *job) nextPointID() jobs.ID { return j.ID + 1 + jobs.ID(j.startedPoints()) }
func (j *job) isThrottled() bool {
	return j.Array != nil && j.Progress.Waiting > 0 && len(j.points) >= j.Array.Throttle()
}

// progress adds the points that have a record and have not ended.
func (j *job) progress() jobs.Progress {
	progress := j.Progress
	for point := range j.points {
		if point.State == jobs.Waiting {
			progress.Waiting++
		} else {
			progress.Running++
		}
	}
	return progress
}

// nextPoint returns a job that is not in the table yet, or nil if the array has to rest.
func (l *lifecycle) nextPoint(array *job) *job {
	if err := l.table.history.checkRoom(array.User); err != nil {
		array.Ready, array.Reason = time.Now().Add(fullHistoryPause), err.Error()
		l.table.markChanged(array)
		return nil
	}
	if array.next == nil {
		index := array.Array.Index(array.startedPoints())
		array.next = &job{Record: store.Record{Size: array.Size, Job: jobs.Job{
			ID: array.nextPointID(), Request: array.AtIndex(index), State: jobs.Waiting, Submitted: array.Submitted,
			Point: jobs.Point{Array: array.ID, Index: index},
		}}}
	}
	return array.next
}

// adoptPoint puts a point in the table as it leaves the queue. It ignores any other job.
func (l *lifecycle) adoptPoint(point *job) {
	array := l.table.arrayOf(point)
	if array == nil || array.next != point {
		return
	}
	l.takePoints(array, 1)
	array.setState(jobs.Running, "")
	array.reclaiming = false
	array.Ready, point.Ready = time.Now(), time.Now()
	l.table.enter(point)
	l.table.link(point)
	l.table.markChanged(array)
}

func (l *lifecycle) takePoints(array *job, count int) {
	array.Progress.Waiting -= count
	l.table.unstarted -= count
	array.next = nil
}

// countPoint tells the array, if there is one, that a job has ended.
func (l *lifecycle) countPoint(point *job) {
	array := l.table.arrayOf(point)
	if array == nil {
		return
	}
	if array.isThrottled() {
		array.Ready = time.Now()
	}
	delete(array.points, point)
	array.countEnded(point.State, 1)
	if code := point.ExitCode; code != nil && (array.HighestExit == nil || *code > *array.HighestExit) {
		array.HighestExit = code
	}
	l.table.unsettled[array] = true
	l.table.markChanged(array)
}

func (j *job) countEnded(state jobs.State, points int) {
	switch state {
	case jobs.Finished:
		j.Progress.Finished += points
	case jobs.Killed:
		j.Progress.Killed += points
	default:
		j.Progress.Failed += points
	}
}

// dropPoints ends those that have not started. The others run on, and the array ends after them.
func (l *lifecycle) dropPoints(array *job, state jobs.State, cause api.Cause, reason string) {
	array.countEnded(state, array.Progress.Waiting)
	l.takePoints(array, array.Progress.Waiting)
	array.Cause, array.Reason = cause, reason
	l.table.unsettled[array] = true
	l.table.markChanged(array)
}

// killPoints passes the kill of an array on.
func (l *lifecycle) killPoints(array *job) {
	if array.Progress.Waiting > 0 {
		l.endKilled(array)
	}
	if array.Kill.Unstarted {
		return
	}
	for point := range array.points {
		if point.Kill == nil {
			point.Kill = &store.Kill{By: array.Kill.By, Interrupt: array.Kill.Interrupt}
			l.table.markChanged(point)
			l.sendKill(point)
		}
	}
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

// unstartedPoint explains an id that belongs to a point with no record, or returns nil.
func (t *table) unstartedPoint(id jobs.ID) error {
	before := upTo(t.liveList, id)
	for i := len(before) - 1; i >= 0; i-- {
		if j := before[i]; j.Point.Array == 0 {
			if j.Array == nil || id < j.nextPointID() || id > j.LastID() {
				return nil
			}
			return fmt.Errorf("job %d is index %d of array %d, and has not started", id, j.Array.Index(int(id-j.ID-1)), j.ID)
		}
	}
	return nil
}
