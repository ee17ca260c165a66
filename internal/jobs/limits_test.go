package jobs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

func TestALargeClusterIsReadAndAnAnswerPastTheLimitIsNot(t *testing.T) {
	var cluster Cluster
	for i := range 5000 {
		agent := Agent{ID: fmt.Sprint("agent-", i)}
		for j := range 8 {
			agent.Devices = append(agent.Devices, api.Device{ID: fmt.Sprint("gpu", j), Class: "gpu", State: api.Free, Attributes: map[string]string{"memory": "80GiB"}})
		}
		cluster.Agents = append(cluster.Agents, agent)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(cluster) }))
	defer server.Close()
	client := NewClient(server.URL, "")
	defer client.Close()
	if got, err := client.Cluster(t.Context()); err != nil || len(got.Agents) != 5000 {
		t.Errorf("got %d agents, %v", len(got.Agents), err)
	}
	client.maxAnswer = 1 << 20
	if _, err := client.Cluster(t.Context()); err == nil || !strings.Contains(err.Error(), "too large: the limit is 1 MiB") {
		t.Errorf("got %v", err)
	}
}

// What the scheduler accepts, it must be able to store and read back.
func FuzzRequest(f *testing.F) {
	f.Add(`{"command":["a"],"env":{"A":"b"},"devices":[{"class":"c","where":["m>=4GiB"]}],"cpus":0.5,"time":"2secs","where":["rack=r1"]}`)
	f.Add(`{"command":["a"],"slurm":{"partition":"p","gres":["gpu:1"]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRequest([]byte(text))
		if err != nil {
			return
		}
		written, _ := json.Marshal(r)
		r, err = ParseRequest(written)
		if again, _ := json.Marshal(r); err != nil || string(again) != string(written) {
			t.Errorf("%s became %s, %v", written, again, err)
		}
	})
}
