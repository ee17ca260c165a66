package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/mesos"
)

func TestMasterAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"m1":                        "[m1:5050] false",
		"m1:1 , http://[::1]:2/":    "[m1:1 [::1]:2] false",
		"https://m1":                "[m1:5050] true",
		"zk://z1,z2:1/a/mesos/":     "[z1:2181 z2:1] false /a/mesos",
		"zk://me:p@ss/@z1/mesos":    "[z1:2181] false /mesos me:p@ss/",
		"":                          `"" is not HOST:PORT`,
		"m1:0":                      `"m1:0" is not HOST:PORT`,
		"m1,,m2":                    `"" is not HOST:PORT`,
		"m1:5050/api":               `"m1:5050/api" is not HOST:PORT`,
		"zk://me:secret@z1:2181":    "zk:// needs a path, as in zk://HOST:2181/mesos",
		"http://me:secret@m1:5050/": "it has an @: give the principal and secret separately",
	} {
		m, err := parseMasters(text)
		got := strings.TrimSpace(fmt.Sprintln(m.hosts, m.https, m.path, m.digest))
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

// master answers SUBSCRIBE with answer.
func master(t *testing.T, version string, answer http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/version" {
			fmt.Fprintf(w, `{"version":%q}`, version)
		} else {
			answer(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func subscribe(t *testing.T, masters ...string) (*Subscription, error) {
	t.Helper()
	client, err := NewClient(Options{Master: strings.Join(masters, ","), Principal: "lab", Secret: "sesame"})
	if err != nil {
		t.Fatal(err)
	}
	return client.Subscribe(t.Context(), mesos.FrameworkInfo{Capabilities: []mesos.Capability{{Type: mesos.ReservationRefinement}}})
}

func TestTheLeadersVersionCounts(t *testing.T) {
	for version, wantRefinement := range map[string]bool{"1.3.2": false, "1.4.0": true, "1.10.0-rc1": true, "2.0.0": true} {
		leader := master(t, version, func(_ http.ResponseWriter, r *http.Request) {
			var call Call
			err := json.NewDecoder(r.Body).Decode(&call)
			if _, secret, _ := r.BasicAuth(); err != nil || secret != "sesame" || call.Subscribe.FrameworkInfo.Principal != "lab" ||
				call.Subscribe.FrameworkInfo.Has(mesos.ReservationRefinement) != wantRefinement {
				t.Errorf("%s got %+v, %v", version, call.Subscribe, err)
			}
		})
		electing := master(t, "1.11.0", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
		follower := master(t, "1.11.0", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "//"+leader+"/master"+endpoint)
			w.WriteHeader(http.StatusTemporaryRedirect)
		})
		s, err := subscribe(t, electing, follower)
		if err != nil || s.Master != leader || s.Version != version {
			t.Fatalf("got %+v, %v", s, err)
		}
		s.Close()
	}
}

func TestMastersThatWillNotDo(t *testing.T) {
	circling := master(t, "1.11.0", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, endpoint, http.StatusTemporaryRedirect)
	})
	_, err := subscribe(t, master(t, "1.2.3", nil), circling)
	if err == nil || !strings.Contains(err.Error(), "needs Mesos 1.3") || !strings.Contains(err.Error(), "307") {
		t.Errorf("got %v", err)
	}
}

func TestASilentMasterIsGivenUp(t *testing.T) {
	s, err := subscribe(t, master(t, "1.11.0", func(w http.ResponseWriter, _ *http.Request) {
		_ = mesos.WriteRecord(w, []byte(`{"type":"SUBSCRIBED","subscribed":{"heartbeat_interval_seconds":0.001}}`))
		_ = http.NewResponseController(w).Flush()
		<-t.Context().Done()
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if _, err := s.Next(); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Next(); !errors.Is(err, errSilent) {
		t.Errorf("got %v", err)
	}
}
