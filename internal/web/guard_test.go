package web

import (
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// pathOf fills a pattern in.
func pathOf(pattern string) string {
	return strings.NewReplacer("{$}", "", "{id}", "1", "{agent}", "secret-host", "{device}", "secret-card").Replace(pattern)
}

func withSecrets(t *testing.T) *fixture {
	f := newFixture(t)
	f.setAgents(host("secret-host", card("secret-card", api.Free)))
	f.submit(ann, `{"name":"secret-job","command":["echo","private-word"]}`)
	return f
}

func TestNothingShowsBeforeLogin(t *testing.T) {
	b := withSecrets(t).stranger()
	for _, b.session = range []string{"", "made-up"} {
		for _, pattern := range append(slices.Collect(maps.Keys(pages())), "/jobs/1/file", "/jobs/1/output") {
			wantIn(t, b.get(pathOf(pattern)), "status 401", "hotbay web", "!secret-job", "!>secret-", "!Log out")
			if got := b.open(pathOf(pattern)).until(""); got != "event: logged-out\ndata: \n\n" {
				t.Errorf("the events of %s: %q", pattern, got)
			}
		}
		for pattern := range actions() {
			wantIn(t, b.post(pathOf(pattern)), "status 401", "Nothing was done")
		}
	}
}

func TestALinkLogsOneBrowserIn(t *testing.T) {
	f := withSecrets(t)
	link, err := f.Client(ann).WebLink(t.Context())
	must(t, err)
	path := strings.TrimPrefix(link.URL, f.url)
	code := strings.TrimPrefix(path, "/login?code=")
	b := f.stranger()
	wantIn(t, b.get(path), "data-at-once", "!Set-Cookie")
	wantIn(t, f.as(bob).get(path), "!data-at-once", "logged in as <b>"+bob)
	wantIn(t, b.post("/login", "code", code), "status 303", "HttpOnly", "SameSite=Lax")
	wantIn(t, b.get("/"), "status 200", ann, "secret-card", "default-src 'none'; script-src 'self'", "frame-ancestors 'none'", "no-store")
	wantIn(t, f.stranger().post("/login", "code", code), "status 401", "has been used")

	stolen := *b
	wantIn(t, b.post("/logout"), "status 303")
	wantIn(t, stolen.get("/"), "status 401")
}

func TestACookieIsOfNoUseToAnotherLocalUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to connect as another user")
	}
	f := withSecrets(t)
	token, err := f.api.Tokens.Issue(ann, "laptop")
	must(t, err)
	b := f.stranger()
	wantIn(t, b.post("/login", "token", token.Secret), "status 303")

	other := *b
	other.dialer.Control = func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			if err := syscall.Fchown(int(fd), 12345, -1); err != nil {
				t.Error(err)
			}
		})
	}
	wantIn(t, other.get("/"), "status 401", "!secret-card")
	wantIn(t, other.open("/").until(""), "logged-out", "!secret-card")
	wantIn(t, other.post("/jobs/1/kill"), "status 401")
	other.post("/logout")
	wantIn(t, b.get("/"), "status 200", "secret-card")
}

func TestANewLoginEndsTheBrowsersLast(t *testing.T) {
	f := withSecrets(t)
	token, err := f.api.Tokens.Issue(bob, "laptop")
	must(t, err)
	b := f.as(ann)
	before := *b
	wantIn(t, b.post("/login", "token", token.Secret), "status 303")
	wantIn(t, before.get("/"), "status 401")
}

func TestALoginDoesNotFollowItsTokenToAnotherUser(t *testing.T) {
	f := withSecrets(t)
	token, err := f.api.Tokens.Issue(admin, "laptop")
	must(t, err)
	b := f.stranger()
	b.session, err = f.api.Logins.Begin(logins.Login{User: bob, Token: logins.SumOf(token.Secret)})
	must(t, err)
	wantIn(t, b.get("/"), "status 401")
}

func TestALoginEndsWithItsToken(t *testing.T) {
	f := withSecrets(t)
	token, err := f.api.Tokens.Issue(ann, "laptop")
	must(t, err)
	b := f.stranger()
	for _, wrong := range []string{"", token.Secret + "x", string(logins.SumOf(token.Secret))} {
		wantIn(t, b.post("/login", "token", wrong), "status 401", "not valid")
	}
	wantIn(t, b.post("/login", "token", " "+token.Secret+"\n", "next", "/jobs?user=x"), "status 303", "Location: /jobs?user=x")
	page := b.open("/")
	page.until("secret-card")

	_, err = f.api.Tokens.Revoke(ann, "laptop")
	must(t, err)
	f.setAgents(host("secret-host", card("later-card", api.Free)))
	wantIn(t, page.until(""), "!later-card")
	wantIn(t, b.get("/"), "status 401")
}

func TestAUserWhomTheAPIRefusesCannotLogIn(t *testing.T) {
	f := withSecrets(t)
	token, err := f.api.Tokens.Issue("no-such-user", "laptop")
	must(t, err)
	wantIn(t, f.stranger().post("/login", "token", token.Secret), "status 403", "does not know user", "!Set-Cookie")
	wantIn(t, f.as("no-such-user").get("/"), "status 401", "!secret-card")
}

func TestARedirectStaysOnTheSite(t *testing.T) {
	for target, want := range map[string]string{
		"": "/", "jobs": "/", "//other.test/a": "/a", "https://other.test//b": "/", `/\other.test`: "/", "/\t/other.test": "/", "///other.test": "/",
		"javascript:0": "/", "/%2Fother.test": "/", "/devices/a%2Fb/c?x=1": "/devices/a%2Fb/c?x=1",
	} {
		if got := ownPath(target); got != want {
			t.Errorf("%q: got %q, want %q", target, got, want)
		}
	}
}

func TestAForgedRequestDoesNothing(t *testing.T) {
	f := withSecrets(t)
	b := f.as(ann)
	before := f.Revision()
	for _, b.header = range []http.Header{
		{},
		{"Origin": {"null"}},
		{"Origin": {"http://other.test"}},
		{"Origin": {"http://other.test"}, "Sec-Fetch-Site": {"cross-site"}},
		{"Origin": {"http://127.0.0.1:1"}, "Sec-Fetch-Site": {"same-site"}},
	} {
		for _, pattern := range append(slices.Collect(maps.Keys(actions())), "/login", "/logout") {
			wantIn(t, b.post(pathOf(pattern), "for", "1h"), "status 403", "Only Hotbay's own pages")
		}
	}
	wantIn(t, b.get("/jobs/1/kill"), "status 404")
	if f.Revision() != before {
		t.Error("the queue has changed")
	}
}

func TestOnlyItsOwnNamesAreAnswered(t *testing.T) {
	b := withSecrets(t).as(ann)
	for name, want := range map[string]string{
		"localhost:1": "200", "LAB.test.": "200", "[::1]:9852": "200", "127.0.0.1": "200",
		"other.test": "421", "localhost.other.test": "421", "127.0.0.1.other.test:9852": "421",
	} {
		b.header.Set("Host", name)
		wantIn(t, b.get("/"), "status "+want)
	}
}

func TestAPageHasTheAPIsPermissions(t *testing.T) {
	f := withSecrets(t)
	wantIn(t, f.as(ann).get("/jobs/1"), "private-word", "hotbay kill 1")
	for _, other := range []string{bob, admin} {
		b := f.as(other)
		wantIn(t, b.get("/jobs/1"), "secret-job", "!private-word", "Only "+ann+" can see them")
		wantIn(t, b.get("/jobs/1/output"), "status 403", "belongs to "+ann, "!attachment")
	}
	wantIn(t, f.as(bob).get("/jobs/1"), "!hotbay kill")
	wantIn(t, f.as(bob).post("/jobs/1/kill"), "status 403", "belongs to "+ann)
	wantIn(t, f.as(admin).get("/jobs/1"), "hotbay kill 1")
	wantIn(t, f.as(admin).post("/jobs/1/kill"), "status 303")
	wantIn(t, f.as("root").post("/devices/secret-host/secret-card/lease", "for", "1h"), "status 403", "--allow-root")
}

func TestUsersDoNotShareAPagesEvents(t *testing.T) {
	f := withSecrets(t)
	f.as(ann).open("/jobs/1").until("private-word")
	wantIn(t, f.as(bob).open("/jobs/1").until("submitted"), "secret-job", "!private-word")
}

func TestTextStaysText(t *testing.T) {
	const text = "<img src=x>\"'\r\nevent: part\n\u202e"
	f := newFixture(t)
	d := card("c", api.Unhealthy)
	d.Reason, d.Attributes, d.Holders = text, map[string]string{"model": text, text: text}, []api.Holder{{Task: text, User: text, Framework: text}}
	a := host(text, d)
	a.Problems, a.Unavailable = []api.Problem{{Source: text, Message: text}}, text
	a.Reservations = []api.Reservation{{ID: "r", Node: true, Users: []string{text}}}
	f.setAgents(a)
	_, err := f.api.Queue.Submit(jobs.Request{User: ann, Name: text, Command: []string{text}}, 1)
	must(t, err)
	b := f.as(ann)
	for _, path := range []string{"/", "/?q=" + url.QueryEscape(text), deviceLink(text, "c"), "/jobs", "/jobs/1", "/reservations"} {
		_, body, _ := strings.Cut(b.get(path), "<!doctype")
		wantIn(t, body, "&lt;img src=x&gt;", "!<img src=x", "!\r", "!\u202e")
	}
	wantIn(t, b.open("/").until(`id="hosts"`), "data: event: part", "!\r")
}

func TestBadInputIsRefusedWithTheCause(t *testing.T) {
	b := withSecrets(t).as(ann)
	for path, want := range map[string][]string{
		"/?page=0": {"400", "not a whole number from 1"},
		"/?q=" + strings.Repeat("q", maxSearch+1): {"400", "at most 200 bytes"},
		"/jobs?state=odd":                         {"400", "expected running"},
		"/jobs/x":                                 {"404", "which is a number"},
		"/jobs/2":                                 {"404", "There is no job 2"},
		"/jobs/1?stream=../x":                     {"400", "expected stdout"},
		"/jobs/1/file?path=../x":                  {"400", "not a path within"},
		"/jobs/1/file?path=/x":                    {"400", "not a path within"},
		"/devices/other/secret-card":              {"404", "There is no host"},
		"/usage?days=99999":                       {"400", "from 1 to 3660"},
		"/static/..%2Ftemplates%2Fframe.html":     {"400", "!define"},
	} {
		wantIn(t, b.get(path), "status "+want[0], want[1])
	}
	const lease = "/devices/secret-host/secret-card/lease"
	wantIn(t, b.post(lease, "for", "soon"), "status 400", "not a duration")
	wantIn(t, b.post(lease, "for", strings.Repeat("1", maxForm)), "status 400", "larger than 16 KiB")
}
