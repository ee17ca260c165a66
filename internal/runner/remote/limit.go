package remote

import (
	"fmt"
	"sync"

	"github.com/hotbay/hotbay/internal/streamproto"
)

// limit counts something for each user, so that no one user can take all of it.
type limit struct {
	what          string
	most, forUser int

	mu     sync.Mutex
	total  int
	byUser map[int]int
}

func newLimit(what string, most, forUser int) *limit {
	return &limit{what: what, most: most, forUser: forUser, byUser: map[int]int{}}
}

func (l *limit) take(uid int) (release func(), _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.total == l.most || l.byUser[uid] == l.forUser {
		return nil, &rejection{streamproto.TooMany, fmt.Sprintf("there are too many %s on the agent: the limit is %d, and %d for one user", l.what, l.most, l.forUser)}
	}
	l.add(uid, 1)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.add(uid, -1)
	}, nil
}

func (l *limit) add(uid, n int) {
	l.total += n
	l.byUser[uid] += n
	if l.byUser[uid] == 0 {
		delete(l.byUser, uid)
	}
}
