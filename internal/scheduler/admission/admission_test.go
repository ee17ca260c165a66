package admission

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site answers /USER/ACTION. Its callers all come from one source, unless it is told otherwise.
type site struct {
	*Gate
	t       *testing.T
	address string
	// entered gets the path of each request that stays, and failed that of each whose write has failed.
	entered, failed chan string
	manySources     atomic.Bool
}

// large is more than the kernel buffers.
var large = make([]byte, 32<<20)

func serve(t *testing.T, change func(*Limits)) *site {
	t.Helper()
	s := &site{Gate: &Gate{Limits: DefaultLimits()}, t: t, entered: make(chan string, 100), failed: make(chan string, 100)}
	change(&s.Limits)
	mux := http.NewServeMux()
	mux.HandleFunc("/{user}/{action}", s.handle)
	server := httptest.NewUnstartedServer(mux)
	s.Guard(server.Config, func(_ context.Context, conn net.Conn) string {
		if s.manySources.Load() {
			return conn.RemoteAddr().String()
		}
		return "here"
	}, slog.New(slog.DiscardHandler))
	go server.Config.Serve(server.Listener) //nolint:errcheck // it ends with the test
	t.Cleanup(func() { must(t, server.Config.Close()) })
	s.address = server.Listener.Addr().String()
	return s
}

func (s *site) handle(w http.ResponseWriter, r *http.Request) {
	ticket, err := s.Admit(r.Context(), r.PathValue("user"))
	if err == nil {
		defer ticket.Release()
	}
	if err == nil && r.PathValue("action") == "list" {
		err = ticket.AwaitTurn(r.Context())
	}
	if err != nil {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	switch r.PathValue("action") {
	case "wait", "list":
		s.entered <- r.URL.Path
		<-r.Context().Done()
	case "large":
		if _, err := ticket.Budget(w).Write(large); err != nil {
			s.failed <- r.URL.RawQuery
		}
	case "stream":
		conn, _, _ := http.NewResponseController(ticket.Budget(w)).Hijack()
		defer conn.Close()
		s.entered <- r.URL.Path
		_, _ = io.Copy(io.Discard, conn)
	}
}

type client struct {
	net.Conn
	t *testing.T
}

func (s *site) dial() client {
	s.t.Helper()
	conn, err := net.Dial("tcp", s.address)
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	must(s.t, conn.SetDeadline(time.Now().Add(patience)))
	return client{conn, s.t}
}

func (c client) send(path string) client {
	c.t.Helper()
	_, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: a\r\n\r\n", path)
	must(c.t, err)
	return c
}

// wantStatus reads no more than the start of an answer.
func (c client) wantStatus(want int) client {
	c.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(c), nil) //nolint:bodyclose // that would read it all
	must(c.t, err)
	if resp.StatusCode != want {
		c.t.Fatalf("got %s, want %d", resp.Status, want)
	}
	return c
}

func (c client) wantClosed() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("a connection is still open")
	}
}

// stay returns once the request is in flight.
func (s *site) stay(path string) client {
	s.t.Helper()
	c := s.dial().send(path)
	select {
	case <-s.entered:
	case <-time.After(patience):
		s.t.Fatal(path, "was not let in")
	}
	return c
}

// settle waits until the gate has that many connections, and that many users with a request.
func (s *site) settle(connections, users int) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		s.connections.mu.Lock()
		s.mu.Lock()
		haveConnections, haveUsers := len(s.connections.all), len(s.users)
		s.mu.Unlock()
		s.connections.mu.Unlock()
		if haveConnections == connections && haveUsers == users {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("it has %d connections and %d users, want %d and %d", haveConnections, haveUsers, connections, users)
		}
	}
}

func TestSilentConnectionsMakeRoomForOthers(t *testing.T) {
	for name, limits := range map[string][2]int{"the source's limit": {100, 4}, "the server's limit": {5, 100}} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, func(l *Limits) { l.Connections, l.OwnConnections = limits[0], limits[1] })
			known := s.dial().send("/alice/get").wantStatus(200)
			oldest := s.dial()
			for range 20 {
				s.dial()
			}
			oldest.wantClosed()
			s.dial().send("/bob/get").wantStatus(200)
			known.send("/alice/get").wantStatus(200)
		})
	}
}

func TestManySourcesDoNotOutvoteAUser(t *testing.T) {
	s := serve(t, func(l *Limits) { l.Connections = 10 })
	s.manySources.Store(true)
	var known []client
	for range 3 {
		known = append(known, s.dial().send("/alice/get").wantStatus(200))
	}
	for range 30 {
		s.dial()
	}
	s.dial().send("/bob/get").wantStatus(200)
	for _, c := range known {
		c.send("/alice/get").wantStatus(200)
	}
}

func TestAUserGivesUpIdleConnectionsBeforeBusyOnes(t *testing.T) {
	s := serve(t, func(l *Limits) { l.Connections, l.OwnConnections = 4, 3 })
	first := s.stay("/alice/wait")
	idle := s.dial().send("/alice/get").wantStatus(200)
	s.stay("/alice/stream")
	latest := s.stay("/alice/wait")
	idle.wantClosed()

	bob := s.dial().send("/bob/get").wantStatus(200)
	s.dial().send("/carol/get").wantStatus(200)
	latest.wantClosed()
	bob.send("/bob/get").wantStatus(200)
	must(t, first.Close())
	s.settle(3, 1)
}

func TestRequestsAndTurnsAreEachUsersOwn(t *testing.T) {
	s := serve(t, func(l *Limits) { l.Requests, l.Turns, l.TurnTimeout = 3, 2, time.Millisecond })
	open := []client{s.stay("/alice/list"), s.stay("/alice/list")}
	open = append(open, s.dial().send("/alice/list").wantStatus(429), s.stay("/alice/stream"))
	open = append(open, s.dial().send("/alice/get").wantStatus(429), s.stay("/bob/list"))
	for _, c := range open {
		must(t, c.Close())
	}
	s.settle(0, 0)
}

func TestAListWaitsForItsTurn(t *testing.T) {
	s := serve(t, func(l *Limits) { l.Turns, l.TurnTimeout = 1, patience })
	first := s.stay("/alice/list")
	s.dial().send("/alice/list")
	s.settle(2, 1)
	must(t, first.Close())
	select {
	case <-s.entered:
	case <-time.After(patience):
		t.Fatal("the second has had no turn")
	}
}

func TestTheAnswerThatHasWaitedLongestIsGivenUp(t *testing.T) {
	s := serve(t, func(l *Limits) { l.Unread = 2 * len(large) })
	for _, path := range []string{"/bob/large?bobs", "/alice/large?first", "/alice/large?second", "/alice/large?third"} {
		s.dial().send(path).wantStatus(200)
	}
	select {
	case got := <-s.failed:
		if got != "first" || len(s.failed) > 0 {
			t.Errorf("the %s has failed, and %d more", got, len(s.failed))
		}
	case <-time.After(patience):
		t.Fatal("none has failed")
	}
}
