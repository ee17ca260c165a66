package fairshare

import (
	"cmp"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

// Queue is what a [Promoter] needs to know of the waiting jobs.
type Queue interface {
	// Users lists those who have any, each once.
	Users() []string
	// Oldest is the user's oldest job that could run, or 0. It may be costly.
	Oldest(user string) jobs.ID
	// CouldRun reports whether the job waits only for its turn.
	CouldRun(jobs.ID) bool
}

// Promoter keeps jobs from starving, whatever their share. Its zero value is ready.
type Promoter struct{ oldest map[string]oldestJob }

// oldestJob is a user's oldest that some agent could run, and since when it has
// been that. So a long queue gets one promotion in each period, not one for each job.
type oldestJob struct {
	id    jobs.ID
	since time.Time
}

// Promote notes each user's oldest job, and returns those that have been the oldest for
// long enough, the longest first.
func (p *Promoter) Promote(queue Queue, after time.Duration) []jobs.ID {
	now := time.Now()
	oldest := map[string]oldestJob{}
	var due []oldestJob
	for _, user := range queue.Users() {
		// An older job must not take its place by seeming possible for a moment.
		job, known := p.oldest[user]
		if !known || !queue.CouldRun(job.id) {
			job = oldestJob{queue.Oldest(user), now}
		}
		if job.id == 0 {
			continue
		}
		oldest[user] = job
		if now.Sub(job.since) >= after {
			due = append(due, job)
		}
	}
	p.oldest = oldest
	slices.SortFunc(due, func(a, b oldestJob) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.id, b.id)) })
	ids := make([]jobs.ID, len(due))
	for i, job := range due {
		ids[i] = job.id
	}
	return ids
}

// Served notes that a job has had its turn. An array stays in the queue, and has to wait anew.
func (p *Promoter) Served(user string, id jobs.ID) {
	if job := p.oldest[user]; job.id == id {
		delete(p.oldest, user)
	}
}
