package queue

import (
	"iter"
	"slices"
	"sort"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// maxPageSize ends a page early, in bytes of requests.
	maxPageSize = 4 << 20
	// viewsAtOnce is how many jobs of a list are copied each time the lock is taken.
	viewsAtOnce = 100
)

// Listing is the answer to a query.
type Listing struct {
	// Jobs were chosen at one moment. Each is copied only when it is nearly wanted, so a
	// slow reader costs little, and holds nobody up.
	Jobs iter.Seq[jobs.Job]
	// Next and Totals are as in [jobs.List].
	Next   jobs.ID
	Totals *jobs.Totals
}

// List returns the jobs that a query asks for, as the viewer may see them.
func (q *Queue) List(query jobs.Query, viewer string) (listing Listing) {
	q.mu.Lock()
	defer q.mu.Unlock()
	found := q.table.search(query)
	if query.Limit > 0 {
		found, listing.Next = cutPage(found, query.Limit)
		listing.Totals = new(q.table.totals())
	}
	listing.Jobs = func(yield func(jobs.Job) bool) {
		for chunk := range slices.Chunk(found, viewsAtOnce) {
			for _, view := range q.views(chunk, viewer) {
				if !yield(view) {
					return
				}
			}
		}
	}
	return listing
}

func (q *Queue) views(list []*job, viewer string) []jobs.Job {
	q.mu.Lock()
	defer q.mu.Unlock()
	views := make([]jobs.Job, len(list))
	for i, j := range list {
		views[i] = q.view(j, viewer)
	}
	return views
}

func cutPage(found []*job, limit int) (page []*job, next jobs.ID) {
	size := 0
	for i, j := range found {
		if i == limit || size >= maxPageSize {
			return found[:i], j.ID
		}
		size += endedSize(j)
	}
	return found, 0
}

// search returns the matching jobs in order. With a limit, it may stop after one more than that.
func (t *table) search(query jobs.Query) []*job {
	matches := func(j *job) bool { return query.Matches(&j.Job) }
	live, ended := t.liveList, t.endedList
	if query.User != "" {
		live = t.users[query.User].list
	}
	if query.Ended < len(ended) {
		ended = t.history.latest(query.User, query.Ended, matches)
		slices.SortFunc(ended, byID)
	}
	var found []*job
	for _, list := range []sorted[*job]{live, ended} {
		count := 0
		for _, j := range t.within(list, query) {
			if query.Limit > 0 && count > query.Limit {
				break
			}
			if matches(j) {
				found = append(found, j)
				count++
			}
		}
	}
	slices.SortFunc(found, byID)
	if query.Newest {
		slices.Reverse(found)
	}
	return found
}

// within walks over the part of a list in which a query's jobs can be, in the query's direction.
func (t *table) within(list []*job, query jobs.Query) iter.Seq2[int, *job] {
	if array := t.all[query.Array]; array != nil {
		list = from(upTo(list, array.LastID()), array.ID)
	}
	switch {
	case !query.Newest:
		return slices.All(from(list, query.From))
	case query.From != 0:
		return slices.Backward(upTo(list, query.From))
	default:
		return slices.Backward(list)
	}
}

// from and upTo cut a list that is in the order of ids.
func from(list []*job, id jobs.ID) []*job {
	return list[sort.Search(len(list), func(i int) bool { return list[i].ID >= id }):]
}

func upTo(list []*job, id jobs.ID) []*job {
	return list[:sort.Search(len(list), func(i int) bool { return list[i].ID > id })]
}

func (t *table) totals() jobs.Totals {
	running := 0
	for _, j := range t.active {
		if j.hasTask() {
			running++
		}
	}
	return jobs.Totals{Waiting: len(t.live) - t.arrayCount + t.unstarted - running, Running: running}
}
