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
func (t *table) nextPoint(array *job) *job {
	if err := t.history.checkRoom(array.User); err != nil {
		array.Ready, array.Reason = time.Now().Add(fullHistoryPause), err.Error()
		t.markChanged(array)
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
func (t *table) adoptPoint(point *job) {
	array := t.arrayOf(point)
	if array == nil || array.next != point {
		return
	}
	t.takePoints(array, 1)
	array.setState(jobs.Running, "")
	array.reclaiming = false
	array.Ready, point.Ready = time.Now(), time.Now()
	t.enter(point)
	t.link(point)
	t.markChanged(array)
}

func (t *table) takePoints(array *job, count int) {
	array.Progress.Waiting -= count
	t.unstarted -= count
	array.next = nil
}

// countPoint tells the array, if there is one, that a job has ended.
func (t *table) countPoint(point *job) {
	array := t.arrayOf(point)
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
	t.unsettled[array] = true
	t.markChanged(array)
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
func (t *table) dropPoints(array *job, state jobs.State, cause api.Cause, reason string) {
	array.countEnded(state, array.Progress.Waiting)
	t.takePoints(array, array.Progress.Waiting)
	array.Cause, array.Reason = cause, reason
	t.unsettled[array] = true
	t.markChanged(array)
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
