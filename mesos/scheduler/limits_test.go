package scheduler

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

func TestTheOffersOfALargeClusterFitAndAnEventPastTheLimitIsRefused(t *testing.T) {
	const agents = 5000
	resource := `{"name":"cpus","type":"SCALAR","scalar":{"value":64},"role":"*","allocation_info":{"role":"lab"}}`
	offer := `{"id":{"value":"o"},"agent_id":{"value":"a"},"hostname":"h","resources":[` + strings.Repeat(resource+",", 8) +
		`{"name":"gpu","type":"SET","set":{"item":[` + strings.Repeat(`"GPU-00000000-0000-0000-0000-000000000000",`, 7) + `"last"]}}]}`
	s, err := subscribe(t, master(t, "1.11.0", func(w http.ResponseWriter, _ *http.Request) {
		_ = mesos.WriteRecord(w, []byte(`{"type":"OFFERS","offers":{"offers":[`+strings.Repeat(offer+",", agents-1)+offer+`]}}`))
		fmt.Fprintf(w, "%d\n", httpapi.MaxMessageSize+1)
		flood(w)
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.idleTimeout = time.Hour // a busy machine takes long to read so much
	if event, err := s.Next(); err != nil || len(event.Offers.Offers) != agents {
		t.Fatalf("got %d offers, %v", len(event.Offers.Offers), err)
	}
	if _, err := s.Next(); !errors.Is(err, mesos.ErrFrameTooLarge) {
		t.Errorf("got %v", err)
	}
}

// flood writes one string that is longer than a message may be.
func flood(w http.ResponseWriter) {
	fmt.Fprint(w, `"`)
	mebibyte := []byte(strings.Repeat("x", 1<<20))
	for range httpapi.MaxMessageSize >> 20 {
		_, _ = w.Write(mebibyte)
	}
}

func TestAnAnswerPastTheLimitIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { flood(w) }))
	defer server.Close()
	if _, err := subscribe(t, server.Listener.Addr().String()); err == nil || !strings.Contains(err.Error(), "too large: the limit is 64 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzMasters(f *testing.F) {
	f.Add("m1:1 , https://[::1]:2/")
	f.Add("zk://me:p@ss@z1,z2:1/mesos")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseMasters(text)
		if err != nil {
			return
		}
		if again, err := parseMasters(strings.Join(m.hosts, ",")); err != nil || !slices.Equal(again.hosts, m.hosts) {
			t.Errorf("%q became %q, %v", m.hosts, again.hosts, err)
		}
	})
}
