package server

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a server whose queue is not running, and whose master is never ready.
func open(t *testing.T, dir, policyText string) *Server {
	t.Helper()
	policy, err := config.ParsePolicy("policy", []byte(policyText))
	must(t, err)
	master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(master.Close)
	s := &Server{Tokens: new(tokens.Store), AllowRoot: true, Log: slog.New(slog.DiscardHandler), Policy: func() config.Policy { return policy }}
	s.Mesos, err = scheduler.NewClient(scheduler.Options{Master: master.Listener.Addr().String()})
	must(t, err)
	t.Cleanup(s.Mesos.Close)
	s.Queue, err = queue.Open(queue.Options{StateDir: dir, Mesos: s.Mesos, Log: s.Log, Policy: s.Policy})
	must(t, err)
	t.Cleanup(func() { must(t, s.Queue.Close()) })
	return s
}

// ask calls the API as the current user, who does not wait for a round.
func ask(s *Server, method, target, body string) string {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), peerKey{}, os.Geteuid()))
	_, _ = s.users.lookup(ctx, fmt.Sprint(os.Geteuid()))
	cancel()
	w := httptest.NewRecorder()
	s.handler().ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body)))
	return fmt.Sprint(w.Code, " ", w.Body)
}

func list(t *testing.T, s *Server) []jobs.Job {
	t.Helper()
	var list jobs.List
	must(t, json.Unmarshal([]byte(strings.TrimPrefix(ask(s, http.MethodGet, "/v1/jobs", ""), "200 ")), &list))
	return list.Jobs
}

func TestBadRequestsAreRefusedWithTheCause(t *testing.T) {
	s := open(t, t.TempDir(), "projects: {closed: {members: [someone-else]}}")
	for body, want := range map[string]string{
		``:                                   `400 {"error":"invalid job: it is empty`,
		`{"command":["true"]`:                `400 {"error":"invalid job: not JSON`,
		`{"command":["true"]} {}`:            `400 {"error":"invalid job: not JSON, at byte 22`,
		`[]`:                                 `400 {"error":"invalid job: expected a JSON object`,
		`{}`:                                 `400 {"error":"invalid job: invalid spec: command: missing`,
		`{"command":"true"}`:                 `400 {"error":"invalid job: command: expected a list, got \"true\"`,
		`{"command":["true"],"cpu":2}`:       `400 {"error":"invalid job: cpu: unknown field; did you mean cpus?`,
		`{"command":["a"],"mem":1,"mem":2}`:  `400 {"error":"invalid job: mem: given twice`,
		`{"command":["a"],"env":{"A":null}}`: `400 {"error":"invalid job: env.A: expected a string`,
		"\xff\xfe{\x00}\x00":                 `400 {"error":"invalid job: invalid spec: command: missing`,
		`{"command":["true",null]}`:          `400 {"error":"invalid job: command[1]: expected a string, got null`,
		`{"command":["true"],"where":["a=1,b=2"]}`: `400 {"error":"invalid job: where: \"a=1,b=2\" has several`,
		`{"command":["true"],"mem":0}`:             `400 {"error":"invalid job: a task needs at least`,
		`{"command":["true"],"cpus":1e30}`:         `400 {"error":"invalid job: 1e+30 is not an amount of cpus`,
		`{"command":["true"],"where":[null]}`:      `400 {"error":"invalid job: where[0]: expected a string, got null`,
		`{"command":["true"],"devices":[{}]}`:      `400 {"error":"invalid job: invalid spec: devices[0].class: missing`,
		"{\"command\":[\"\xff\"]}":                 `400 {"error":"invalid job: it is not UTF-8`,
		`{"command":["true"],"user":"other"}`:      `403 {"error":"you are`,
		`{"command":["t"],"project":"closed"}`:     `403 {"error":"the scheduler's policy does not list`,
		strings.Repeat(" ", 1<<20):                 `413 {"error":"the request is too large: the limit is 128 KiB`,
	} {
		if got := ask(s, http.MethodPost, "/v1/jobs", body); !strings.HasPrefix(got, want) {
			t.Errorf("%.60q: got %s", body, got)
		}
	}
	for target, want := range map[string]string{
		"/v1/jobs": `200 {"jobs":[]}`, "/v1/jobs/1": "404", "/v1/jobs/x": "400", "/v1/jobs?ended=-1": "400", "/v2": "404",
		"/v1/jobs/1/output?stream=../../stderr": "400", "/v1/jobs/1?wait=soon": "400",
	} {
		if got := ask(s, http.MethodGet, target, ""); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", target, got)
		}
	}
}

func TestAKeyAndAKillOutliveTheScheduler(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		s := open(t, dir, "")
		if got := ask(s, http.MethodPost, "/v1/jobs", `{"command":["true"],"key":"k"}`); !strings.HasPrefix(got, `201 {"id":1,`) {
			t.Fatalf("got %s", got)
		}
		ask(s, http.MethodPost, "/v1/jobs/1/kill", "")
		must(t, s.Queue.Close())
	}
	s := open(t, dir, "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	go func() {
		defer cancel()
		_, _ = s.Queue.Await(ctx, 1, "", func(j jobs.Job) bool { return j.State.Ended() })
	}()
	must(t, s.Serve(ctx))
	if got := list(t, s); len(got) != 1 || got[0].State != jobs.Killed {
		t.Errorf("got %+v", got)
	}
}

func TestAJobThatCannotBeStoredIsNotAccepted(t *testing.T) {
	s := open(t, t.TempDir(), "")
	must(t, s.Queue.Close())
	if got := ask(s, http.MethodPost, "/v1/jobs", `{"command":["true"]}`); !strings.HasPrefix(got, `500 {"error":"the job was not accepted`) {
		t.Errorf("got %s", got)
	}
	if got := ask(s, http.MethodGet, "/v1/jobs/1", ""); !strings.HasPrefix(got, "404") || len(list(t, s)) > 0 {
		t.Errorf("got %s", got)
	}
}

func TestAnotherUsersOutputIsForbidden(t *testing.T) {
	s := open(t, t.TempDir(), "")
	_, err := s.Queue.Submit(jobs.Request{User: "someone-else"}, 1)
	must(t, err)
	if got := ask(s, http.MethodGet, "/v1/jobs/1/output", ""); !strings.HasPrefix(got, `403 {"error":"job 1 belongs to someone-else"}`) {
		t.Errorf("got %s", got)
	}
}

func TestAFullQueueIsStoredListedAndTakesNoMore(t *testing.T) {
	const job, maxQueued = `{"command":["true"]}`, 50_000
	dir := t.TempDir()
	s := open(t, dir, "")
	ask(s, http.MethodPost, "/v1/jobs", job)
	must(t, s.Queue.Close())

	var first store.Record
	file, state, err := store.Open(dir, func(r store.Record) { first = r })
	must(t, err)
	var copies []*store.Record
	for ; state.LastID < maxQueued-1; state.LastID++ {
		r := first
		r.ID = state.LastID + 1
		copies = append(copies, &r)
	}
	must(t, file.Write(state, copies, nil))
	must(t, file.Close())

	s = open(t, dir, "")
	for _, want := range []string{"201", "429"} {
		if got := ask(s, http.MethodPost, "/v1/jobs", job); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := len(list(t, s)); got != maxQueued {
		t.Errorf("%d are listed", got)
	}
}
