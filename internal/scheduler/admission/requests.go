package admission

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// user exists while it has a request in flight.
type user struct {
	requests int
	turns    chan struct{}
	// writes are under way, the oldest first, and unread is their sum.
	writes []*write
	unread int
}

// Ticket is a request in flight.
type Ticket struct {
	gate *Gate
	name string
	user *user
	// connection is nil for a request from within the process.
	connection *connection
	hasTurn    bool
}

// Admit counts a request whose user is known. The caller must release the ticket.
func (g *Gate) Admit(ctx context.Context, name string) (*Ticket, error) {
	g.init()
	u, err := g.enter(name)
	if err != nil {
		return nil, err
	}
	t := &Ticket{gate: g, name: name, user: u}
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok {
		t.connection = c
		if victim := g.connections.begin(c, name); victim != nil {
			victim.drop()
		}
	}
	return t, nil
}

func (g *Gate) enter(name string) (*user, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	u := g.users[name]
	if u == nil {
		u = &user{turns: make(chan struct{}, g.Limits.Turns)}
		g.users[name] = u
	}
	if u.requests >= g.Limits.Requests {
		return nil, LimitError{fmt.Errorf("%s has too many requests in flight: the limit is %d", name, g.Limits.Requests)}
	}
	u.requests++
	return u, nil
}

// Release ends the request, and its turn.
func (t *Ticket) Release() {
	if t.hasTurn {
		<-t.user.turns
	}
	if t.connection != nil {
		t.gate.connections.end(t.connection)
	}
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	t.user.requests--
	if t.user.requests == 0 {
		delete(t.gate.users, t.name)
	}
}

// AwaitTurn comes before the making of an answer that may be large.
func (t *Ticket) AwaitTurn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.gate.Limits.TurnTimeout)
	defer cancel()
	select {
	case t.user.turns <- struct{}{}: // a turn that is free is taken whatever the context says
	default:
		select {
		case t.user.turns <- struct{}{}:
		case <-ctx.Done():
			return LimitError{fmt.Errorf("%s has %d lists under way that are not being read, which is the limit", t.name, t.gate.Limits.Turns)}
		}
	}
	t.hasTurn = true
	return nil
}

// Budget is for an answer that has no turn. When too much waits for the user to read it,
// the writes that have waited longest fail.
func (t *Ticket) Budget(w http.ResponseWriter) http.ResponseWriter { return budgetWriter{w, t} }

type budgetWriter struct {
	http.ResponseWriter
	ticket *Ticket
}

// Unwrap is for [http.ResponseController].
func (w budgetWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

type write struct {
	to   http.ResponseWriter
	size int
}

func (w budgetWriter) Write(p []byte) (int, error) {
	this := &write{w.ResponseWriter, len(p)}
	w.ticket.startWrite(this)
	defer w.ticket.endWrite(this)
	return w.ResponseWriter.Write(p)
}

func (t *Ticket) startWrite(w *write) {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	u := t.user
	for len(u.writes) > 0 && u.unread+w.size > t.gate.Limits.Unread {
		oldest := u.writes[0]
		_ = http.NewResponseController(oldest.to).SetWriteDeadline(time.Now()) // one within the process has none, and never waits
		u.forget(oldest)
	}
	u.writes = append(u.writes, w)
	u.unread += w.size
}

func (t *Ticket) endWrite(w *write) {
	t.gate.mu.Lock()
	defer t.gate.mu.Unlock()
	t.user.forget(w)
}

func (u *user) forget(w *write) {
	if i := slices.Index(u.writes, w); i >= 0 {
		u.writes = slices.Delete(u.writes, i, i+1)
		u.unread -= w.size
	}
}
