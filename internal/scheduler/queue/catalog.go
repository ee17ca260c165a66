package queue

import "github.com/hotbay/hotbay/internal/jobs"

// catalog finds jobs by id, user and key, without a search.
type catalog struct {
	// Each job of all is in live until it ends.
	all, live map[jobs.ID]*job
	// These have the same jobs, by id.
	liveList, endedList sorted[*job]
	// users has those who have live jobs.
	users map[string]userJobs
	keys  map[userKey]*job
	// arrayCount counts the live arrays, and unstarted their points that have no record yet.
	arrayCount, unstarted int
}

// userJobs are one user's that have not ended.
type userJobs struct {
	list sorted[*job]
	size int
}

type userKey struct{ user, key string }

func newCatalog() catalog {
	return catalog{all: map[jobs.ID]*job{}, live: map[jobs.ID]*job{}, users: map[string]userJobs{}, keys: map[userKey]*job{}}
}

func (c *catalog) enter(j *job) {
	c.all[j.ID] = j
	if j.Key != "" {
		c.keys[userKey{j.User, j.Key}] = j
	}
	if j.State.Ended() {
		c.endedList.insert(j, byID)
		return
	}
	c.live[j.ID] = j
	c.liveList.insert(j, byID)
	u := c.users[j.User]
	u.list.insert(j, byID)
	u.size += j.Size
	c.users[j.User] = u
	if j.Array != nil {
		c.arrayCount++
		c.unstarted += j.Progress.Waiting
	}
}

func (c *catalog) noteEnd(j *job) {
	delete(c.live, j.ID)
	c.liveList.remove(j, byID)
	c.endedList.insert(j, byID)
	u := c.users[j.User]
	u.list.remove(j, byID)
	u.size -= j.Size
	c.users[j.User] = u
	if len(u.list) == 0 {
		delete(c.users, j.User)
	}
	if j.Array != nil {
		c.arrayCount--
	}
}

// forget is for a job that has ended.
func (c *catalog) forget(j *job) {
	delete(c.all, j.ID)
	delete(c.keys, userKey{j.User, j.Key})
	c.endedList.remove(j, byID)
}
