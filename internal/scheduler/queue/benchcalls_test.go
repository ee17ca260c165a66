package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// BenchmarkPlacementWithCalls is BenchmarkPlacement through [Queue.Run], with every event and call
// on loopback. The clock never stops, so it also counts the stand-in for the master.
func BenchmarkPlacementWithCalls(b *testing.B) {
	const agents = 5000
	var took time.Duration
	var calls int
	for range b.N {
		m, stop := serveCluster(b, newCluster(b, agents))
		m.settle()
		m.mu.Lock()
		m.Queue.mu.Lock()
		m.enqueue(2 * agents)
		m.Queue.mu.Unlock()
		m.calls = 0
		m.mu.Unlock()
		runtime.GC()
		began := time.Now()
		m.drain(2 * agents)
		took += time.Since(began)
		stop()
		calls += m.calls
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*2*agents)/took.Seconds(), "placements/s")
	b.ReportMetric(float64(calls)/float64(b.N*2*agents), "calls/placement")
}

// servedCluster is a cluster behind Mesos' scheduler API.
type servedCluster struct {
	// mu guards the cluster's nodes, events and tasks, and the counts.
	mu sync.Mutex
	*cluster
	calls, unacknowledged int

	stream       chan []scheduler.Event
	acknowledged chan struct{}
}

func serveCluster(b *testing.B, c *cluster) (_ *servedCluster, stop func()) {
	b.Helper()
	m := &servedCluster{cluster: c, stream: make(chan []scheduler.Event), acknowledged: make(chan struct{}, 1)}
	server := httptest.NewServer(m)
	client, err := scheduler.NewClient(scheduler.Options{Master: strings.TrimPrefix(server.URL, "http://")})
	if err != nil {
		b.Fatal(err)
	}
	c.opts.Mesos = client
	c.events = []scheduler.Event{{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: mesos.ID{Value: "ours"}}}}
	for _, n := range c.nodes {
		n.report.Full = true
		c.report(n, n.report.Devices)
		m.describe(n)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			b.Error(err)
		}
	})
	return m, func() {
		cancel()
		running.Wait()
		server.Close()
	}
}

func (m *servedCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/api/v1/scheduler" {
		_, _ = io.WriteString(w, `{"version":"1.11.0"}`)
		return
	}
	var call scheduler.Call
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if call.Type == scheduler.CallSubscribe {
		m.sendEvents(r.Context(), w)
	} else {
		m.take(call)
		w.WriteHeader(http.StatusAccepted)
	}
}

func (m *servedCluster) sendEvents(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Mesos-Stream-Id", "only")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case <-ctx.Done():
			return
		case events := <-m.stream:
			for _, event := range events {
				record, _ := json.Marshal(event)
				_, _ = fmt.Fprintf(w, "%d\n%s", len(record), record)
			}
		}
	}
}

func (m *servedCluster) take(call scheduler.Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	switch call.Type {
	case scheduler.CallAccept:
		for _, task := range call.Accept.Operations[0].Launch.TaskInfos {
			m.launch(task)
		}
	case scheduler.CallAcknowledge:
		m.unacknowledged--
		if m.unacknowledged == 0 {
			m.acknowledged <- struct{}{}
		}
	}
}

// describe is an executor's answer, without which it would be asked again and again.
func (m *servedCluster) describe(n *node) {
	agent, _ := json.Marshal(mesos.AgentInfo{Hostname: n.id.Value, Resources: n.unused})
	data, _ := json.Marshal(api.Description{Version: api.Version, Type: api.MessageDescribe, Resources: json.RawMessage("[]"), Agent: agent})
	m.events = append(m.events, scheduler.Event{Type: scheduler.EventMessage, Message: scheduler.Message{AgentID: n.id, ExecutorID: n.executor, Data: data}})
}

// settle sends the events until they cause no more. Each batch ends with an update for a task that
// nobody knows, whose acknowledgement says that the offers before it have been seen.
func (m *servedCluster) settle() {
	for quiet := 0; quiet < 2; quiet++ {
		m.mu.Lock()
		if len(m.events) > 0 {
			quiet = 0
		}
		m.send(m.nodes[mesos.ID{Value: "node0"}], mesos.TaskStatus{TaskID: mesos.ID{Value: "marker"}, State: mesos.TaskFinished})
		events := m.events
		m.events = nil
		for _, event := range events {
			if event.Type == scheduler.EventUpdate {
				m.unacknowledged++
			}
		}
		m.mu.Unlock()
		m.stream <- events
		select {
		case <-m.acknowledged:
		case <-time.After(time.Minute):
			m.tb.Fatal("the updates have not been acknowledged")
		}
	}
}

// drain is that of the cluster.
func (m *servedCluster) drain(jobs int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range m.nodes {
		n.offerable = true
	}
	for idle := 0; m.launched < jobs; {
		m.allocate()
		m.mu.Unlock()
		m.settle()
		m.mu.Lock()
		if len(m.running) == 0 {
			idle++
		}
		if idle > 2 {
			m.tb.Fatalf("the cluster is idle after %d launches", m.launched)
		}
		m.random.Shuffle(len(m.running), func(i, j int) { m.running[i], m.running[j] = m.running[j], m.running[i] })
		ending := (len(m.running) + 9) / 10
		for _, task := range m.running[:ending] {
			m.finish(task)
		}
		m.running = m.running[ending:]
	}
}
