package fakeagent_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// line is one line of a file in testdata, which are excerpts of the traffic of
// a Mesos 1.12.0 agent: the executor's side whole, and what the scheduler heard
// of it.
type line struct {
	API    string
	Call   json.RawMessage
	Status int
	Body   string
	Event  json.RawMessage
	Stream string
}

// replay plays the executor's part of a recording, and asks the fake for
// whatever the scheduler had asked of Mesos.
type replay struct {
	t       *testing.T
	agent   *fakeagent.Agent
	records *mesos.RecordReader
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, opts fakeagent.Options) *fakeagent.Agent {
	t.Helper()
	opts.WorkDir, opts.ExecutorID = t.TempDir(), "dev"
	opts.Framework = &mesos.FrameworkInfo{ID: mesos.ID{Value: "lab"}, Checkpoint: true}
	agent, err := fakeagent.Start(opts)
	must(t, err)
	t.Cleanup(func() { must(t, agent.Close()) })
	return agent
}

func task(id string) mesos.TaskInfo { return mesos.TaskInfo{TaskID: mesos.ID{Value: id}} }

// post makes a call, and returns the answer's body as a stream if it is one.
func post(t *testing.T, agent *fakeagent.Agent, call []byte) (int, string, *mesos.RecordReader) {
	t.Helper()
	env := agent.Environ()
	_, endpoint, _ := strings.Cut(env[slices.IndexFunc(env, func(v string) bool { return strings.HasPrefix(v, "MESOS_AGENT_ENDPOINT=") })], "=")
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Post("http://"+endpoint+"/api/v1/executor", "application/json", bytes.NewReader(call))
	must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	if resp.StatusCode == http.StatusOK {
		return resp.StatusCode, "", mesos.NewRecordReader(resp.Body, mesos.MaxFrameSize)
	}
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(body), nil
}

func (r *replay) call(l line) {
	status, body, records := post(r.t, r.agent, l.Call)
	for status == http.StatusServiceUnavailable && l.Status == http.StatusOK {
		time.Sleep(10 * time.Millisecond)
		status, body, records = post(r.t, r.agent, l.Call)
	}
	if status != l.Status || body != l.Body {
		r.t.Fatalf("%s\ngot %d %q, want %d %q", l.Call, status, body, l.Status, l.Body)
	}
	if records != nil {
		r.records = records
	}
}

func (r *replay) event(l line) {
	var want, got mesos.Event
	must(r.t, json.Unmarshal(l.Event, &want))
	switch {
	case want.Type == mesos.EventLaunch && want.Launch.Task.Name != "capacity":
		must(r.t, r.agent.Launch(want.Launch.Task))
	case want.Type == mesos.EventLaunchGroup:
		must(r.t, r.agent.LaunchGroup(want.Tasks()...))
	case want.Type == mesos.EventKill:
		must(r.t, r.agent.Kill(want.Kill.TaskID.Value, want.Kill.KillPolicy))
	case want.Type == mesos.EventMessage:
		r.agent.Message(want.Message.Data)
	case want.Type == mesos.EventShutdown:
		r.agent.Shutdown()
	}
	record, err := r.records.Next()
	must(r.t, errors.Join(err, json.Unmarshal(record, &got)))
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(mesos.Subscribed{}), cmpopts.IgnoreFields(mesos.TaskInfo{}, "AgentID", "Executor")); diff != "" {
		r.t.Fatalf("the executor's event (-Mesos +fake):\n%s", diff)
	}
}

// heard sorts what a scheduler hears by task, since only that order is defined.
type heard map[string][]fakeagent.Event

func (h heard) add(event fakeagent.Event) {
	var task string
	if event.Update != nil {
		status := *event.Update
		if status.AgentID, status.Timestamp = (mesos.ID{}), 0; status.Source == mesos.SourceAgent {
			status.UUID = nil
		}
		task, event.Update = status.TaskID.Value, &status
	}
	h[task] = append(h[task], event)
}

func TestItBehavesLikeTheRecordings(t *testing.T) {
	for _, name := range []string{"updates", "restart"} {
		t.Run(name, func(t *testing.T) {
			recording, err := os.ReadFile("testdata/" + name + ".jsonl")
			must(t, err)
			r := replay{t: t, agent: start(t, fakeagent.Options{ShutdownGracePeriod: 10 * time.Millisecond})}
			first := task("capacity")
			if name == "updates" {
				first.Data = []byte(`{"kind":"capacity"}`)
			}
			must(t, r.agent.Launch(first))

			want, count, lines := heard{}, 0, slices.Collect(bytes.Lines(recording))
			for i, text := range lines {
				var l line
				must(t, json.Unmarshal(text, &l))
				switch {
				case l.API == "scheduler":
					var event struct {
						fakeagent.Event
						Update mesos.Update `json:"update"`
					}
					must(t, json.Unmarshal(l.Event, &event))
					if event.Update.Status.State != "" {
						event.Event.Update = &event.Update.Status
					} else if event.Failure != nil {
						r.agent.Shutdown() // which ends with the same SIGKILL
					}
					want.add(event.Event)
					count++
				case l.Call != nil:
					r.call(l)
				case l.Event != nil:
					r.event(l)
				case i < len(lines)-1:
					r.agent.Crash()
					r.agent.Restart()
				}
			}

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			got := heard{}
			for event := range r.agent.Events(ctx) {
				if got.add(event); count == 1 {
					break
				}
				count--
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("what the scheduler heard (-Mesos +fake):\n%s", diff)
			}
		})
	}
}
