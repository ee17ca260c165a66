package web

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/user"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Users that every Debian has. The policy makes the last an admin.
const ann, bob, admin = "daemon", "nobody", "bin"

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// fixture is a site on the real API. Its queue does not run, and its agents are the test's.
type fixture struct {
	server.InProcess
	tb      testing.TB
	api     *server.Server
	site    *Site
	url     string
	agents  atomic.Pointer[[]jobs.Agent]
	changes atomic.Uint64
}

func newFixture(tb testing.TB) *fixture {
	tb.Helper()
	return fixtureIn(tb, tb.TempDir())
}

func fixtureIn(tb testing.TB, dir string) *fixture {
	tb.Helper()
	for _, name := range []string{ann, bob, admin} {
		if _, err := user.Lookup(name); err != nil {
			tb.Skip("needs the user", name)
		}
	}
	policy, err := config.ParsePolicy("policy", []byte("admins: ["+admin+"]"))
	must(tb, err)
	listener := httptest.NewUnstartedServer(nil)
	s := &server.Server{Log: slog.New(slog.DiscardHandler), Policy: func() config.Policy { return policy }}
	s.Mesos, err = scheduler.NewClient(scheduler.Options{Master: listener.Listener.Addr().String()}) // it is never called
	must(tb, err)
	tb.Cleanup(s.Mesos.Close)
	s.Queue, err = queue.Open(queue.Options{StateDir: dir, Mesos: s.Mesos, Log: s.Log, Policy: s.Policy})
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Queue.Close()) })
	s.Tokens, err = tokens.Open(filepath.Join(dir, "tokens.json"))
	must(tb, err)
	s.Logins, err = logins.Open(filepath.Join(dir, "logins.json"))
	must(tb, err)
	s.Logins.URL = "http://" + listener.Listener.Addr().String()

	f := &fixture{InProcess: s.InProcess(), tb: tb, api: s, url: s.Logins.URL}
	f.setAgents()
	f.site = New(Options{Scheduler: f, Logins: s.Logins, Names: []string{"lab.test"}, Log: s.Log})
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- f.site.Serve(ctx, listener.Listener) }()
	tb.Cleanup(func() {
		stop()
		must(tb, <-served)
	})
	return f
}

func (f *fixture) setAgents(agents ...jobs.Agent) {
	f.agents.Store(&agents)
	f.changes.Add(1)
}

func (f *fixture) Cluster(ctx context.Context, user string) (jobs.Cluster, error) {
	cluster, err := f.InProcess.Cluster(ctx, user)
	cluster.Agents = append(cluster.Agents, *f.agents.Load()...)
	return cluster, err
}

func (f *fixture) Revision() uint64 { return f.InProcess.Revision() + f.changes.Load() }

func (f *fixture) submit(user, request string) jobs.ID {
	f.tb.Helper()
	parsed, err := jobs.ParseRequest([]byte(request))
	must(f.tb, err)
	parsed.User = user
	id, err := f.api.Queue.Submit(parsed, len(request))
	must(f.tb, err)
	return id
}

func host(name string, devices ...api.Device) jobs.Agent {
	return jobs.Agent{ID: "id-" + name, Hostname: name, Devices: devices, Resources: map[string]float64{"cpus": 8, "mem": 16384}}
}

func card(id string, state api.State) api.Device {
	return api.Device{ID: id, Class: "card", State: state, Shares: 1}
}

// browser sends what a browser would from the site's own pages.
type browser struct {
	*fixture
	session string
	header  http.Header
	dialer  net.Dialer
}

func (f *fixture) stranger() *browser {
	return &browser{fixture: f, header: http.Header{"Origin": {f.url}, "Sec-Fetch-Site": {"same-origin"}}}
}

func (f *fixture) as(user string) *browser {
	b := f.stranger()
	var err error
	b.session, err = f.api.Logins.Begin(logins.Login{User: user})
	must(f.tb, err)
	return b
}

// send is a POST if there is a form.
func (b *browser) send(path string, form url.Values) *http.Response {
	b.tb.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	ctx, cancel := context.WithTimeout(b.tb.Context(), 5*time.Minute) // only for a test that is stuck
	b.tb.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, method, b.url+path, strings.NewReader(form.Encode()))
	must(b.tb, err)
	r.Header = b.header.Clone()
	r.Host = r.Header.Get("Host")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.AddCookie(&http.Cookie{Name: b.site.sessions.cookie.Name, Value: b.session})
	resp, err := (&http.Transport{DisableKeepAlives: true, DialContext: b.dialer.DialContext}).RoundTrip(r)
	must(b.tb, err)
	for _, cookie := range resp.Cookies() {
		b.session = cookie.Value
	}
	return resp
}

// answer has the status, the headers and the body.
func (b *browser) answer(path string, form url.Values) string {
	b.tb.Helper()
	resp := b.send(path, form)
	defer resp.Body.Close()
	var text strings.Builder
	fmt.Fprintf(&text, "status %d\n", resp.StatusCode)
	must(b.tb, resp.Header.Write(&text))
	_, err := io.Copy(&text, resp.Body)
	must(b.tb, err)
	return text.String()
}

func (b *browser) get(path string) string { return b.answer(path, nil) }

func (b *browser) post(path string, pairs ...string) string {
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	return b.answer(path, form)
}

// openPage is a page's stream of events.
type openPage struct {
	tb    testing.TB
	lines *bufio.Reader
	io.Closer
}

func (b *browser) open(path string) openPage {
	b.header.Set("Accept", "text/event-stream")
	defer b.header.Del("Accept")
	resp := b.send(path, nil)
	b.tb.Cleanup(func() { resp.Body.Close() })
	return openPage{b.tb, bufio.NewReader(resp.Body), resp.Body}
}

// until returns what has come up to a line with that text or, for "", up to the end.
func (p openPage) until(text string) string {
	p.tb.Helper()
	var all strings.Builder
	for {
		line, err := p.lines.ReadString('\n')
		all.WriteString(line)
		if text == "" && err == io.EOF || text != "" && strings.Contains(line, text) {
			return all.String()
		} else if err != nil {
			p.tb.Fatalf("waiting for %q: %v, after:\n%s", text, err, &all)
		}
	}
}

// wantIn takes a part that starts with ! for one that must not be there.
func wantIn(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, part) == unwanted {
			tb.Errorf("wanted %q to be there: %t, in:\n%s", part, !unwanted, text[max(0, strings.Index(text, "<main")):])
		}
	}
}
