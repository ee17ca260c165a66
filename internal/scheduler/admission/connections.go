package admission

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// holder is whom a connection counts against: a user, or until one is known its source.
type holder struct {
	name   string
	isUser bool
}

type connection struct {
	net.Conn
	holder holder
	// requests counts those in flight that have been admitted.
	requests int
	// since is when it was made, or last became busy or idle.
	since    time.Time
	hijacked bool
}

// connectionKey finds a request's connection in its context.
type connectionKey struct{}

// Source names where a connection comes from, such as an address or a uid. It gets the
// context that the server's own ConnContext has made.
type Source func(context.Context, net.Conn) string

// ByAddress is the [Source] for TCP. In IPv6 one host has a whole network.
func ByAddress(_ context.Context, conn net.Conn) string {
	address, onTCP := conn.RemoteAddr().(*net.TCPAddr)
	switch {
	case !onTCP:
		return conn.RemoteAddr().Network()
	case address.IP.To4() != nil:
		return address.IP.String()
	default:
		return address.IP.Mask(net.CIDRMask(64, 128)).String()
	}
}

// Guard counts a server's connections. Call it once the server has its Handler and ConnContext.
func (g *Gate) Guard(server *http.Server, source Source, log *slog.Logger) {
	g.init()
	table := &g.connections
	handler, connContext := server.Handler, server.ConnContext
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, conn)
		}
		c := &connection{Conn: conn, holder: holder{name: source(ctx, conn)}, since: time.Now()}
		if victim, warn := table.add(c); victim != nil {
			victim.drop()
			if warn {
				log.Warn("there are too many connections, so some are closed", "of", victim.holder.name)
			}
		}
		return context.WithValue(ctx, connectionKey{}, c)
	}
	server.ConnState = table.noteState
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer table.removeIfHijacked(r.Context().Value(connectionKey{}).(*connection))
		handler.ServeHTTP(w, r)
	})
}

// drop does not say goodbye in TLS, which could wait for the peer.
func (c *connection) drop() {
	conn := c.Conn
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close() // its peer may have been first
}

// connections has those that are open.
type connections struct {
	limits Limits

	mu       sync.Mutex
	all      map[net.Conn]*connection
	byHolder map[holder]map[*connection]bool
	warned   time.Time
}

// add returns the connection that has to make room, if any, and whether it is time to log that.
func (t *connections) add(c *connection) (victim *connection, warn bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if victim = t.victimOf(c.holder); victim == nil && len(t.all) >= t.limits.Connections {
		victim = t.leastMissed(t.greediest())
	}
	t.remove(victim)
	t.insert(c)
	if victim == nil || time.Since(t.warned) < time.Minute {
		return victim, false
	}
	t.warned = time.Now()
	return victim, true
}

// victimOf is nil if the holder may have one more.
func (t *connections) victimOf(h holder) *connection {
	if len(t.byHolder[h]) < t.limits.OwnConnections {
		return nil
	}
	return t.leastMissed(h)
}

// greediest has the most connections. All sources together count as one user, since a
// caller can have many addresses.
func (t *connections) greediest() holder {
	var user, source holder
	var unknown int
	for h, own := range t.byHolder {
		most := &user
		if !h.isUser {
			most = &source
			unknown += len(own)
		}
		if len(own) > len(t.byHolder[*most]) {
			*most = h
		}
	}
	if unknown >= len(t.byHolder[user]) {
		return source
	}
	return user
}

// leastMissed is the holder's connection that has been idle for longest, or else the latest to be busy.
func (t *connections) leastMissed(h holder) *connection {
	var idle, busy *connection
	for c := range t.byHolder[h] {
		if c.requests == 0 && (idle == nil || c.since.Before(idle.since)) {
			idle = c
		} else if c.requests > 0 && (busy == nil || c.since.After(busy.since)) {
			busy = c
		}
	}
	if idle != nil {
		return idle
	}
	return busy
}

func (t *connections) insert(c *connection) {
	if t.byHolder[c.holder] == nil {
		t.byHolder[c.holder] = map[*connection]bool{}
	}
	t.byHolder[c.holder][c] = true
	t.all[c.Conn] = c
}

func (t *connections) remove(c *connection) {
	if c == nil {
		return
	}
	delete(t.all, c.Conn)
	delete(t.byHolder[c.holder], c)
	if len(t.byHolder[c.holder]) == 0 {
		delete(t.byHolder, c.holder)
	}
}

func (t *connections) noteState(conn net.Conn, state http.ConnState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c := t.all[conn]; {
	case c == nil:
	case state == http.StateClosed:
		t.remove(c)
	case state == http.StateHijacked:
		c.hijacked = true
	}
}

// removeIfHijacked follows each request, since the server says no more of such a connection.
func (t *connections) removeIfHijacked(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.hijacked {
		t.remove(c)
	}
}

// begin makes a connection the user's, and busy. It returns the one that has to make room, if any.
func (t *connections) begin(c *connection, name string) (victim *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.requests++
	c.since = time.Now()
	if user := (holder{name, true}); c.holder != user && t.all[c.Conn] == c {
		victim = t.victimOf(user)
		t.remove(victim)
		t.remove(c)
		c.holder = user
		t.insert(c)
	}
	return victim
}

func (t *connections) end(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c.requests--
	c.since = time.Now()
}
