package mesos_test

import (
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/mesos"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *mesos.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return mesos.NewClient(mesos.Environment{Endpoint: server.Listener.Addr().String(), Token: "token"})
}

func TestAStreamOutlivesEventsThatItCannotUse(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, frames(
			`{"type":"LATER","later":{"a":1}}`,
			`{"type":"KILL","kill":7}`,
			`{"type":"LAUNCH","launch":{"task":{"data":"`+strings.Repeat("AAAA", mesos.MaxFrameSize/4)+`","task_id":{"value":"big"}}}}`,
			`{"type":"LAUNCH_GROUP","launch_group":{"task_group":{"tasks":[{"health_check":{"delay_seconds":"Infinity"},"task_id":{"value":"odd"}}]}}}`,
			`{"type":"LAUNCH","launch":{"task":{"data":"Pz8\/","limits":{"cpus":{"value":"Infinity"},"mem":{"value":64.0}}}}}`,
			`{"type":"LAUNCH","launch":{"task":{"name":"\"Infinity","limits":{"cpus":{"value":Infinity}}}}}`))
	})
	stream, err := client.Subscribe(t.Context(), mesos.Subscribe{})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	if event, err := stream.Next(); err != nil || event.Type != "LATER" {
		t.Errorf("got %+v, %v", event, err)
	}
	if _, err := stream.Next(); !errors.Is(err, mesos.ErrBadEvent) {
		t.Errorf("got %v", err)
	}
	for _, id := range []string{"big", "odd"} {
		if event, err := stream.Next(); err != nil || event.Unreadable == nil || event.Tasks()[0].TaskID.Value != id {
			t.Errorf("got %+v, %v", event, err)
		}
	}
	event, err := stream.Next()
	if task := event.Launch.Task; err != nil || string(task.Data) != "???" || !math.IsInf(task.Limits["cpus"].Value, 1) || task.Limits["mem"].Value != 64 {
		t.Errorf("got %+v, %v", event, err)
	}
	event, err = stream.Next()
	if task := event.Launch.Task; err != nil || task.Name != `"Infinity` || !math.IsInf(task.Limits["cpus"].Value, 1) {
		t.Errorf("got %+v, %v", event, err)
	}
}

func TestARedirectIsARefusal(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/executor" || r.Header.Get("Authorization") != "Bearer token" {
			t.Errorf("got a request for %s with %v", r.URL, r.Header)
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	var refusal *mesos.CallError
	if err := client.Send(t.Context(), mesos.Call{Type: mesos.CallHeartbeat}); !errors.As(err, &refusal) || refusal.StatusCode != http.StatusTemporaryRedirect {
		t.Errorf("got %v", err)
	}
}
