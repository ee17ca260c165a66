package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func policyOf(t *testing.T, text string) config.Policy {
	t.Helper()
	policy, err := config.ParsePolicy("policy", []byte(text))
	must(t, err)
	return policy
}

// open returns a scheduler that has no Mesos.
func open(t *testing.T, dir, policy string) *Scheduler {
	t.Helper()
	s, err := Open(Options{StateDir: dir, AllowRoot: true, Log: slog.New(slog.DiscardHandler), Policy: func() config.Policy { return policyOf(t, policy) }})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// ask calls the API as the current user, who does not wait for a round.
func ask(s *Scheduler, method, target, body string) string {
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), peerKey{}, os.Geteuid()))
	_, _ = s.users.lookup(ctx, fmt.Sprint(os.Geteuid()))
	cancel()
	w := httptest.NewRecorder()
	s.server().Handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body)))
	return fmt.Sprint(w.Code, " ", w.Body)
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
		must(t, s.Close())
	}
	s := open(t, dir, "")
	if must(t, s.round(nil)); len(s.jobs) != 1 || s.jobs[1].State != jobs.Killed {
		t.Errorf("got %+v", s.jobs[1])
	}
}

func TestAJobThatCannotBeStoredIsNotAccepted(t *testing.T) {
	s := open(t, t.TempDir(), "")
	must(t, s.store.close())
	if got := ask(s, http.MethodPost, "/v1/jobs", `{"command":["true"]}`); !strings.HasPrefix(got, `500 {"error":"the job was not accepted`) || len(s.jobs) > 0 {
		t.Errorf("got %s", got)
	}
}

func TestTheQueueAndTheHistoryAreBounded(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "")
	for i := range 3 {
		_, err := s.enqueue(jobs.Request{User: "alice"}, maxQueuedSize)
		must(t, err)
		if _, err := s.enqueue(jobs.Request{User: "alice"}, 1); err == nil || !strings.Contains(err.Error(), "the limit is") {
			t.Fatalf("got %v", err)
		}
		must(t, s.kill(jobs.ID(i+1), killing{By: "alice"}, false))
		must(t, s.round(nil))
		s.jobs[jobs.ID(i+1)].Ended = time.Now().Add(-minAge)
	}
	must(t, s.Close())
	if s = open(t, dir, ""); len(s.jobs) != 2 || s.jobs[1] != nil || s.lastID != 3 {
		t.Errorf("got %v", s.jobs)
	}
}

func TestAJobIsNotGivenUpBeforeMesosHasBeenAsked(t *testing.T) {
	golden, err := os.ReadFile("testdata/queue-v1.json")
	must(t, err)
	s := open(t, storeOf(t, golden), "lost_after: 1ms")
	if must(t, s.round(nil)); s.jobs[8].State != jobs.Running {
		t.Errorf("got %+v", s.jobs[8])
	}
}

func TestUnmetJobsTakeTurnsAndHoldNoOtherUp(t *testing.T) {
	s := open(t, t.TempDir(), "")
	for i, r := range queueOf(strings.Repeat("a ", 2*maxDepth+1)) {
		r.Command, r.Mem, r.Unmet = []string{"true"}, float64(i+1), i < 2*maxDepth
		s.jobs[r.ID], s.live[r.ID] = r, r
	}
	tried := func(id jobs.ID) bool { return strings.Contains(s.jobs[id].Reason, "no connection") }
	if s.place(); !tried(1) || tried(2*maxDepth) || !tried(2*maxDepth+1) {
		t.Errorf("after one round: %t %t %t", tried(1), tried(2*maxDepth), tried(2*maxDepth+1))
	}
	if s.place(); !tried(2 * maxDepth) {
		t.Error("the last unmet job has not been tried")
	}
}

// storeOf writes a file from its buckets, as JSON.
func storeOf(t *testing.T, text []byte) (dir string) {
	t.Helper()
	var buckets map[string]map[string]json.RawMessage
	must(t, json.Unmarshal(text, &buckets))
	dir = t.TempDir()
	db, err := bbolt.Open(filepath.Join(dir, storeFile), 0o600, nil)
	must(t, err)
	defer db.Close()
	must(t, db.Update(func(tx *bbolt.Tx) error {
		for name, entries := range buckets {
			bucket, _ := tx.CreateBucket([]byte(name))
			for key, value := range entries {
				must(t, bucket.Put([]byte(key), value))
			}
		}
		return nil
	}))
	return dir
}

func TestVersion1OpensWhole(t *testing.T) {
	golden, err := os.ReadFile("testdata/queue-v1.json")
	must(t, err)
	s := open(t, storeOf(t, golden), "")
	var want struct{ Jobs map[string]json.RawMessage }
	must(t, json.Unmarshal(golden, &want))
	for _, r := range s.jobs {
		var compact bytes.Buffer
		must(t, json.Compact(&compact, want.Jobs[string(keyOf(r))]))
		r.Revision = 0
		if got, _ := json.Marshal(r); string(got) != compact.String() {
			t.Errorf("got  %s\nwant %s", got, &compact)
		}
	}
	if got := fmt.Sprint(s.frameworkID, s.lastID, len(s.live), len(s.history), s.usage[holder{Project: "vision"}].Average); got != "{framework-0000} 9 1 1 2.5" {
		t.Errorf("got %s", got)
	}
}

func TestAFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	golden, err := os.ReadFile("testdata/queue-v1.json")
	must(t, err)
	spoiled := func(spoil func([]byte) []byte) string {
		dir := storeOf(t, golden)
		data, err := os.ReadFile(filepath.Join(dir, storeFile))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, storeFile), spoil(data), 0o600))
		return dir
	}
	for dir, want := range map[string]string{
		storeOf(t, bytes.Replace(golden, []byte(`"version": 1`), []byte(`"version": 2`), 1)): "version 2, and this release reads only 1",
		storeOf(t, bytes.Replace(golden, []byte(`"id": 8`), []byte(`"id": "8"`), 1)):         "job 8 is damaged",
		storeOf(t, bytes.Replace(golden, []byte(`"running"`), []byte(`"runninG"`), 1)):       "job 8 is damaged: its state",
		spoiled(func([]byte) []byte { return nil }):                                          "it is empty; restore it",
		storeOf(t, []byte(`{"other":{}}`)):                                                   "not a Hotbay queue",
		spoiled(func(data []byte) []byte { return data[:2*os.Getpagesize()] }):               "damaged",
		spoiled(func(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) }):    "invalid",
	} {
		before, _ := os.ReadFile(filepath.Join(dir, storeFile))
		if _, err := Open(Options{StateDir: dir}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if after, _ := os.ReadFile(filepath.Join(dir, storeFile)); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}
