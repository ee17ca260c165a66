package server

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// InProcess is the API for the web page, which finds out by itself who its users are. Each
// request takes the same way as one from the socket, so it has the same permissions and limits.
type InProcess struct {
	server  *Server
	handler http.Handler
}

// InProcess may be called once the server's fields are set.
func (s *Server) InProcess() InProcess { return InProcess{s, s.handler()} }

// UserOfToken takes the sum of a token. It is "" unless that is valid now.
func (p InProcess) UserOfToken(sum jobs.Sum) string { return p.server.access().userOfToken(sum) }

// Guard counts an HTTP server's connections with the API's. Call it once the server has its Handler.
func (p InProcess) Guard(server *http.Server) { p.server.guard(server) }

// Admit counts a request of the page's against its user. It fails if the user has too many.
func (p InProcess) Admit(ctx context.Context, user string) (release func(), _ error) {
	ticket, err := p.server.gate.Admit(ctx, user)
	if err != nil {
		return nil, err
	}
	return ticket.Release, nil
}

// Client calls the API as that user.
func (p InProcess) Client(user string) *jobs.Client {
	return jobs.NewInProcessClient(userTransport{p.handler, user})
}

// Identify fails for a user whom the API refuses.
func (p InProcess) Identify(ctx context.Context, user string) (logins.Identity, error) {
	c, err := p.call(ctx, user)
	if err != nil {
		return logins.Identity{}, err
	}
	return logins.Identity{User: c.caller.Name, Admin: p.server.access().isAdmin(c), Operator: c.caller.UID == os.Geteuid()}, nil
}

// Cluster is GET /v1/agents without the JSON, which is tens of megabytes in a large cluster.
// The answer must not be changed.
func (p InProcess) Cluster(ctx context.Context, user string) (jobs.Cluster, error) {
	if _, err := p.call(ctx, user); err != nil {
		return jobs.Cluster{}, err
	}
	return clusterOf(p.server.Queue.Agents()), nil
}

func (p InProcess) call(ctx context.Context, user string) (call, error) {
	r, err := http.NewRequestWithContext(userContext{ctx, user}, http.MethodGet, "/", nil)
	if err != nil {
		return call{}, err
	}
	caller, err := p.server.access().authenticate(r)
	return call{Request: r, caller: caller}, err
}

// Revision differs after a job or an agent has changed.
func (p InProcess) Revision() uint64 {
	seed := revisionSeed()
	revision := uint64(p.server.Queue.Revision())
	for _, a := range p.server.Queue.Agents() {
		revision += maphash.Comparable(seed, [...]string{a.ID.Value, a.Problem, a.Report.Epoch}) * (2*a.Report.Generation + 1)
	}
	return revision
}

var revisionSeed = sync.OnceValue(maphash.MakeSeed)

// userContext has no value but its user. So the API takes nothing from the browser's own request, such as its connection.
type userContext struct {
	context.Context
	user string
}

func (c userContext) Value(key any) any {
	if key == (userKey{}) {
		return c.user
	}
	return nil
}

type userTransport struct {
	handler http.Handler
	user    string
}

// RoundTrip returns when the handler has, or when that has turned the request into a stream.
func (t userTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.WithContext(userContext{r.Context(), t.user})
	r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	w := &recorder{header: http.Header{}, hijacked: make(chan net.Conn, 1)}
	if r.Header.Get("Upgrade") == "" {
		t.handler.ServeHTTP(w, r)
		return w.response(), nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.handler.ServeHTTP(w, r)
	}()
	select {
	case conn := <-w.hijacked:
		return readUpgrade(conn, r)
	case <-done:
		return w.response(), nil
	}
}

func readUpgrade(conn net.Conn, r *http.Request) (*http.Response, error) {
	buffered := bufio.NewReader(conn)
	resp, err := http.ReadResponse(buffered, r)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	resp.Body = upgraded{conn, buffered}
	return resp, nil
}

// recorder keeps a handler's answer.
type recorder struct {
	header   http.Header
	status   int
	body     bytes.Buffer
	hijacked chan net.Conn
}

func (w *recorder) Header() http.Header         { return w.header }
func (w *recorder) WriteHeader(status int)      { w.status = cmp.Or(w.status, status) }
func (w *recorder) Write(p []byte) (int, error) { return w.body.Write(p) }

func (w *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	ours, theirs := net.Pipe()
	w.hijacked <- theirs
	return ours, bufio.NewReadWriter(bufio.NewReader(ours), bufio.NewWriter(ours)), nil
}

func (w *recorder) response() *http.Response {
	status := cmp.Or(w.status, http.StatusOK)
	return &http.Response{StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)), Header: w.header, Body: io.NopCloser(&w.body)}
}
