package batch

import (
	"fmt"
	"slices"
	"time"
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
type history map[string]*userHistory

type userHistory struct {
	// records has the oldest first, and size is their sum.
	records []*record
	size    int
}

func (h history) add(r *record) {
	if h[r.User] == nil {
		h[r.User] = new(userHistory)
	}
	u := h[r.User]
	u.records = append(u.records, r)
	u.size += endedSize(r)
}

// endedSize is roughly the bytes that a job takes once it has ended.
func endedSize(r *record) int {
	size := r.Size
	for _, attempt := range r.Attempts {
		size += len(attempt.Message)
	}
	return size
}

func (h history) of(user string) []*record {
	if u := h[user]; u != nil {
		return u.records
	}
	return nil
}

// trim forgets the oldest jobs of each user who has too many, and returns them.
func (h history) trim() (forgotten []*record) {
	for _, u := range h {
		for (len(u.records) > maxHistory || u.size > maxHistorySize) && time.Since(u.records[0].Ended) >= minAge {
			oldest := u.records[0]
			u.records[0] = nil
			u.records = u.records[1:]
			u.size -= endedSize(oldest)
			forgotten = append(forgotten, oldest)
		}
	}
	return forgotten
}

// checkRoom fails while the user has too many jobs that cannot be forgotten yet.
func (h history) checkRoom(user string) error {
	if u := h[user]; u == nil || len(u.records) < maxRecent && u.size < maxRecentSize {
		return nil
	}
	var count, size int
	for _, r := range h.of(user) {
		if time.Since(r.Ended) < minAge {
			count++
			size += endedSize(r)
		}
	}
	if count < maxRecent && size < maxRecentSize {
		return nil
	}
	return fmt.Errorf("%s has %d jobs that ended within the last hour; the limit is %d, or %d MiB of requests", user, count, maxRecent, maxRecentSize>>20)
}

// withKey returns the user's job with that key, or nil.
func (h history) withKey(user, key string) *record {
	if key == "" {
		return nil
	}
	for _, r := range h.of(user) {
		if r.Key == key {
			return r
		}
	}
	return nil
}

// latest returns the last n jobs to end, of one user or with "" of all.
func (h history) latest(user string, n int) (records []*record) {
	for name, u := range h {
		if user == "" || user == name {
			records = append(records, u.records[max(len(u.records)-n, 0):]...)
		}
	}
	if len(records) <= n {
		return records
	}
	slices.SortFunc(records, byEnd)
	return records[len(records)-n:]
}
