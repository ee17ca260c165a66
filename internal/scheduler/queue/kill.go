package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// sendKills carries out the kills that have been asked for.
func (l *lifecycle) sendKills() {
	var doomed []*job
	for _, j := range l.table.active {
		l.checkClient(j)
		l.checkLease(j)
		if j.Kill != nil {
			doomed = append(doomed, j)
		}
	}
	slices.SortFunc(doomed, byID) // the table's lists are quick to change in that order
	for _, j := range doomed {
		l.sendKill(j)
	}
	if len(doomed) > 2*len(l.table.active) { // a map that was large stays slow to walk
		l.table.active = maps.Collect(maps.All(l.table.active))
	}
}

func (l *lifecycle) sendKill(j *job) {
	switch {
	case j.State.Ended():
	case j.Array != nil:
		l.killPoints(j)
	case j.Adoption != nil: // only a task that has adopted the job can cancel it
	case j.State == jobs.Waiting:
		l.endKilled(j)
	case j.Kill.Interrupt:
		l.fleet.Interrupt(j.Last().Task)
	default:
		l.fleet.Kill(j.Last().Task)
	}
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

func (l *lifecycle) endKilled(j *job) {
	if j.Kill.ClientGone {
		l.end(j, jobs.Killed, jobs.CauseClientGone, fmt.Sprintf("its client was gone for %s", time.Duration(j.ClientTimeout)))
		return
	}
	l.end(j, jobs.Killed, api.CauseKilled, j.Kill.By+" asked for it to be killed")
}

// checkClient kills a job whose client is gone. A restart of the scheduler starts the time anew.
func (l *lifecycle) checkClient(j *job) {
	if j.ClientTimeout == 0 || j.Kill != nil {
		return
	}
	j.heard = cmp.Or(j.heard, time.Now())
	if time.Since(j.heard) >= time.Duration(j.ClientTimeout) {
		j.Kill = &store.Kill{By: j.User, ClientGone: true}
		l.table.markChanged(j)
	}
}

func (l *lifecycle) checkLease(j *job) {
	if end := j.leaseEnd(); !end.IsZero() && j.Kill == nil && !time.Now().Before(end) {
		j.Kill = &store.Kill{By: j.User, Expired: true}
		l.table.markChanged(j)
	}
}
