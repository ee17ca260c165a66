package queue

import (
	"cmp"
	"fmt"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// Kill returns once the request is on disk. The next round carries it out.
func (q *Queue) Kill(id jobs.ID, request store.Kill, admin bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	j, err := q.find(id, request.By, admin)
	if err != nil || j.State.Ended() || j.Kill != nil && !j.Kill.Unstarted {
		return err
	}
	return q.storeKills(request, j)
}

// KillAll is Kill for the jobs that match, in one write, and returns their number. The filter's
// user defaults to that of its array, or else to the caller. Each point of an array is matched by itself.
func (q *Queue) KillAll(filter jobs.Filter, caller string, admin bool) (count int, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if filter.Array != 0 {
		array, err := q.find(filter.Array, caller, admin)
		if err != nil {
			return 0, err
		}
		if array.Array == nil {
			return 0, InvalidError{fmt.Errorf("job %d is not an array", array.ID)}
		}
		filter.User = cmp.Or(filter.User, array.User)
	}
	filter.User = cmp.Or(filter.User, caller)
	if filter.User != caller && !admin {
		return 0, NotOwnerError{fmt.Errorf("only an admin may kill the jobs of %.80q", filter.User)}
	}
	var doomed []*job
	for _, j := range q.table.users[filter.User].list {
		if n := j.matching(filter); n > 0 && j.Kill == nil {
			doomed = append(doomed, j)
			count += n
		}
	}
	if len(doomed) == 0 {
		return 0, nil
	}
	return count, q.storeKills(store.Kill{By: caller, Unstarted: true}, doomed...)
}

// matching is how many jobs a record stands for that match.
func (j *job) matching(filter jobs.Filter) int {
	if j.Array != nil && filter.Matches(&jobs.Job{Request: j.Request, State: jobs.Waiting, Point: jobs.Point{Array: j.ID}}) {
		return j.Progress.Waiting
	}
	if j.Array == nil && filter.Matches(&j.Job) {
		return 1
	}
	return 0
}

func (q *Queue) storeKills(request store.Kill, doomed ...*job) error {
	before := make([]*store.Kill, len(doomed))
	for i, j := range doomed {
		own := request
		own.Unstarted = own.Unstarted && j.Array != nil
		before[i], j.Kill = j.Kill, &own
	}
	if err := q.table.write(nil, doomed...); err != nil {
		for i, j := range doomed {
			j.Kill = before[i]
		}
		return err
	}
	for _, j := range doomed {
		q.table.file(j)
		if j.Grace != 0 { // its reason says so
			q.table.notify(j)
		}
	}
	q.lifecycle.fleet.Wake()
	return nil
}
