package server

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

func TestAStreamedListIsTheDocumentThatWasEncodedAtOnce(t *testing.T) {
	s := open(t, t.TempDir(), "")
	for range 3 {
		ask(s, http.MethodPost, "/v1/jobs", `{"command":["echo","<[]>"]}`)
	}
	whole, err := json.Marshal(jobs.List{Jobs: list(t, s)})
	must(t, err)
	if got := ask(s, http.MethodGet, "/v1/jobs", ""); got != "200 "+string(whole)+"\n" {
		t.Errorf("got  %s\nwant %s", got, whole)
	}
	if got := ask(s, http.MethodGet, "/v1/jobs?limit=2", ""); !strings.HasSuffix(got, `}],"next":3,"totals":{"waiting":3,"running":0}}`+"\n") {
		t.Errorf("got %s", got)
	}
}

func TestMistakesInFiltersAreRefused(t *testing.T) {
	s := open(t, t.TempDir(), "")
	for _, query := range []string{"state=done", "limit=-1", "from=x", "fold=1", "array=1.5"} {
		if got := ask(s, http.MethodGet, "/v1/jobs?"+query, ""); !strings.HasPrefix(got, "400") {
			t.Errorf("%s: got %s", query, got)
		}
	}
	for body, want := range map[string]string{
		``: "400", `{}`: "400", `{"name":""}`: "400", `{"state":"waiting"}`: "400", `{"states":["done"]}`: "400", `{"array":9}`: "404", `{"name":"x"}`: `200 {"jobs":0}`,
	} {
		if got := ask(s, http.MethodPost, "/v1/jobs/kill", body); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}
