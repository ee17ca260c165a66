package batch

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

func TestAFullQueueIsStoredListedAndTakesNoMore(t *testing.T) {
	const job = `{"command":["true"]}`
	dir := t.TempDir()
	s := open(t, dir, "")
	ask(s, http.MethodPost, "/v1/jobs", job)
	var copies []*record
	for ; s.lastID < maxQueued-1; s.lastID++ {
		r := *s.jobs[1]
		r.ID = s.lastID + 1
		copies = append(copies, &r)
	}
	must(t, s.store.write(&s.state, copies, nil))
	must(t, s.Close())

	s = open(t, dir, "")
	for _, want := range []string{"201", "429"} {
		if got := ask(s, http.MethodPost, "/v1/jobs", job); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	var list jobs.List
	must(t, json.Unmarshal([]byte(strings.TrimPrefix(ask(s, http.MethodGet, "/v1/jobs", ""), "200 ")), &list))
	if len(list.Jobs) != maxQueued {
		t.Errorf("%d are listed", len(list.Jobs))
	}
}
