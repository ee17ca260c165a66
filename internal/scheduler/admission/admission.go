// Package admission keeps one caller from using up an HTTP server's descriptors or memory.
//
// A new connection is always let in. Past a limit, whoever has the most gives one up
// (connections.go). Each user has a number of requests in flight, a few turns for
// large answers, and a budget for answers that wait to be read (requests.go).
package admission

import (
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Limits are for one [Gate].
type Limits struct {
	// Connections is for all callers together.
	Connections int
	// OwnConnections is for each user, and for each source of callers who are not known yet.
	OwnConnections int
	// Requests is how many each user may have in flight.
	Requests int
	// Turns is how many large answers each user may have under way. Another waits for TurnTimeout.
	Turns       int
	TurnTimeout time.Duration
	// Unread is the bytes of other answers that may wait for one user to read them.
	Unread int
}

// DefaultLimits leave a quarter of the process's descriptors for its other work.
func DefaultLimits() Limits {
	files := unix.Rlimit{Cur: math.MaxInt32}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // it cannot fail
	return Limits{
		Connections: int(min(files.Cur/4*3, 8192)), OwnConnections: 2048,
		Requests: 1536, Turns: 4, TurnTimeout: 20 * time.Second, Unread: 32 << 20,
	}
}

// LimitError refuses a request of a user who has too many.
type LimitError struct{ error }

// Gate is safe for concurrent use, and may guard several servers. Its zero value is ready.
type Gate struct {
	// Limits are [DefaultLimits] unless they are set before the first use.
	Limits Limits

	once        sync.Once
	connections connections

	mu    sync.Mutex
	users map[string]*user
}

func (g *Gate) init() {
	g.once.Do(func() {
		if g.Limits == (Limits{}) {
			g.Limits = DefaultLimits()
		}
		g.connections = connections{limits: g.Limits, all: map[net.Conn]*connection{}, byHolder: map[holder]map[*connection]bool{}}
		g.users = map[string]*user{}
	})
}
