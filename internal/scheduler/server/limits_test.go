package server

import (
	"net/http"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/scheduler/admission"
)

func TestListsTakeTurnsAndRequestsAreCounted(t *testing.T) {
	s := open(t, t.TempDir(), "")
	s.gate.Limits = admission.Limits{Requests: 2, Turns: 1, TurnTimeout: time.Millisecond}
	me, err := user.Current()
	must(t, err)
	want := func(target, want string) {
		t.Helper()
		if got := ask(s, http.MethodGet, target, ""); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
	stalled, err := s.gate.Admit(t.Context(), me.Username)
	must(t, err)
	must(t, stalled.AwaitTurn(t.Context()))
	want("/v1/jobs", "429")
	want("/v1/usage", "429")
	want("/v1/jobs/1", "404")

	release, err := s.InProcess().Admit(t.Context(), me.Username)
	must(t, err)
	want("/v1/jobs/1", `429 {"error":"`+me.Username+" has too many requests in flight")
	release()
	stalled.Release()
	want("/v1/jobs", "200")
	want("/v1/usage?by=week", "400")
}
