package queue

import (
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// One user's history is cut to whichever of these comes first.
	maxHistory     = 10_000
	maxHistorySize = 64 << 20
	// minAge is how long a job is remembered whatever those say, so that its output can be
	// read and its key holds.
	minAge = time.Hour
	// A user with this much that is younger can submit no more.
	maxRecent     = 100_000
	maxRecentSize = 128 << 20
)

// history is the jobs that have ended, by user.
type history map[string]userHistory

type userHistory struct {
	// ended has the oldest first, and size is their sum.
	ended []*job
	size  int
}

func (h history) add(j *job) {
	u := h[j.User]
	u.ended = append(u.ended, j)
	u.size += endedSize(j)
	h[j.User] = u
}

// endedSize is roughly the bytes that a job takes once it has ended.
func endedSize(j *job) int {
	size := j.Size
	for _, attempt := range j.Attempts {
		size += len(attempt.Message)
	}
	return size
}

// trim forgets the oldest jobs of each user who has too many, and returns their ids.
func (h history) trim() (forgotten []jobs.ID) {
	for user, u := range h {
		for (len(u.ended) > maxHistory || u.size > maxHistorySize) && time.Since(u.ended[0].Ended) >= minAge {
			oldest := u.ended[0]
			u.ended[0] = nil
			u.ended = u.ended[1:]
			u.size -= endedSize(oldest)
			forgotten = append(forgotten, oldest.ID)
			h[user] = u
		}
	}
	return forgotten
}

// checkRoom fails while the user has too many jobs that cannot be forgotten yet.
func (h history) checkRoom(user string) error {
	if u := h[user]; len(u.ended) < maxRecent && u.size < maxRecentSize {
		return nil
	}
	var count, size int
	for _, j := range h[user].ended {
		if time.Since(j.Ended) < minAge {
			count++
			size += endedSize(j)
		}
	}
	if count < maxRecent && size < maxRecentSize {
		return nil
	}
	return fmt.Errorf("%s has %d jobs that ended within the last hour; the limit is %d, or %d MiB of requests", user, count, maxRecent, maxRecentSize>>20)
}

// latest returns the last n jobs to end that match, of one user or with "" of all.
func (h history) latest(user string, n int, matches func(*job) bool) (latest []*job) {
	for name, u := range h {
		if user != "" && user != name {
			continue
		}
		for i, left := len(u.ended)-1, n; i >= 0 && left > 0; i-- {
			if matches(u.ended[i]) {
				latest = append(latest, u.ended[i])
				left--
			}
		}
	}
	slices.SortFunc(latest, byEnd)
	return latest[max(len(latest)-n, 0):]
}
