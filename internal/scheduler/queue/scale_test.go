package queue

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// BenchmarkPlacement empties a queue of two jobs for each agent, from ten users, that
// wants more GPUs than there are. The clock runs for all that the scheduler does: the
// events, the rounds and the synced writes. It stops for what Mesos does.
func BenchmarkPlacement(b *testing.B) {
	for _, agents := range []int{500, 5000} {
		b.Run(fmt.Sprint("agents=", agents), func(b *testing.B) {
			var busy time.Duration
			for range b.N {
				c := newCluster(b, agents)
				c.enqueue(2 * agents)
				runtime.GC()
				c.drain()
				busy += c.busy
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*2*agents)/busy.Seconds(), "placements/s")
		})
	}
}

// The cluster fails the test if a GPU is wanted where none is free.
func TestABusyClusterRunsEachJobOnce(t *testing.T) {
	c := newCluster(t, 30)
	c.enqueue(200)
	c.drain()
	for _, r := range c.table.all {
		if r.Launches != 1 || r.State != jobs.Running && r.State != jobs.Finished {
			t.Errorf("job %d is %s after %d launches", r.ID, r.State, r.Launches)
		}
	}
}

// cluster stands for a master and its agents, with no network in between.
type cluster struct {
	*Queue
	tb     testing.TB
	random *rand.Rand
	nodes  map[mesos.ID]*node
	events []scheduler.Event
	// running are the jobs' tasks, of which there have been launched in all.
	running  []mesos.TaskInfo
	launched int
	busy     time.Duration
}

type node struct {
	id, executor, capacity mesos.ID
	unused                 []mesos.Resource
	report                 api.Report
	// offerable is true if it has more unused than was last declined.
	offerable bool
}

func newCluster(tb testing.TB, agents int) *cluster {
	tb.Helper()
	policy, _ := config.ParsePolicy("policy", nil)
	s, err := Open(Options{StateDir: tb.TempDir(), Log: slog.New(slog.DiscardHandler), Policy: func() config.Policy { return policy }})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	c := &cluster{Queue: s, tb: tb, random: rand.New(rand.NewPCG(1, 2)), nodes: map[mesos.ID]*node{}}
	for i := range agents {
		n := &node{id: mesos.ID{Value: fmt.Sprint("node", i)}, offerable: true, report: api.Report{Version: api.Version, Epoch: "e", Full: true}}
		n.unused = []mesos.Resource{mesos.ScalarResource("cpus", 64), mesos.ScalarResource("mem", 512<<10)}
		for j := range 8 {
			n.report.Devices = append(n.report.Devices, api.Device{
				ID: fmt.Sprint("gpu", j), Class: "gpu", State: api.Free, Shares: 1, Attributes: map[string]string{"memory": []string{"40GiB", "80GiB"}[i%2]},
			})
		}
		c.nodes[n.id] = n
	}
	c.events = []scheduler.Event{{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: mesos.ID{Value: "ours"}}}}
	c.allocate()
	c.settle()
	c.busy = 0
	return c
}

func (c *cluster) enqueue(count int) {
	large, _ := api.ParseConstraint("memory>=80GiB")
	var all []*job
	for range count {
		gpus := api.Request{Class: "gpu", Count: new([]int{1, 2, 4, 8, 8}[c.random.IntN(5)])}
		if c.random.IntN(4) == 0 {
			gpus.Where = []api.Constraint{large}
		}
		c.table.LastID++
		r := new(job)
		r.Job = jobs.Job{ID: c.table.LastID, State: jobs.Waiting, Submitted: time.Now(), Request: jobs.Request{
			Command: []string{"train"}, User: fmt.Sprint("user", c.random.IntN(10)), Devices: []api.Request{gpus},
			CPUs: float64(4 * *gpus.Count), Mem: float64(8192 * (1 + c.random.IntN(2))),
		}}
		c.table.insert(r)
		all = append(all, r)
	}
	if err := c.table.write(nil, all...); err != nil {
		c.tb.Fatal(err)
	}
}

// drain ends a tenth of the running jobs between two allocations, until all have been launched.
func (c *cluster) drain() {
	for _, n := range c.nodes {
		n.offerable = true
	}
	for idle := 0; c.launched < len(c.table.all); {
		c.allocate()
		if c.settle(); len(c.running) == 0 {
			if idle++; idle > 2 {
				c.tb.Fatalf("the cluster is idle after %d launches", c.launched)
			}
		}
		c.random.Shuffle(len(c.running), func(i, j int) { c.running[i], c.running[j] = c.running[j], c.running[i] })
		ending := (len(c.running) + 9) / 10
		for _, task := range c.running[:ending] {
			c.finish(task)
		}
		c.running = c.running[ending:]
	}
}

func (c *cluster) allocate() {
	var offers []mesos.Offer
	for _, n := range c.nodes {
		if n.offerable {
			offer := mesos.Offer{ID: n.id, AgentID: n.id, Hostname: n.id.Value, Resources: n.unused, AllocationInfo: mesos.AllocationInfo{Role: "*"}}
			if n.executor.Value != "" {
				offer.ExecutorIDs = []mesos.ID{n.executor}
			}
			offers, n.offerable = append(offers, offer), false
		}
	}
	c.events = append(c.events, scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: offers}})
}

// settle has rounds as [framework.Fleet.Run] does, until no event is left.
func (c *cluster) settle() {
	const batch = 4096
	for len(c.events) > 0 {
		events := c.events[:min(batch, len(c.events))]
		c.events = c.events[len(events):]
		start := time.Now()
		var updates []mesos.TaskStatus
		for _, event := range events {
			if status, ours := c.lifecycle.fleet.Observe(event); ours {
				updates = append(updates, status)
			}
		}
		if err := c.round(updates); err != nil {
			c.tb.Fatal(err)
		}
		calls := c.lifecycle.fleet.Flush()
		c.busy += time.Since(start)
		for _, call := range calls {
			if call.Type == scheduler.CallAccept {
				for _, task := range call.Accept.Operations[0].Launch.TaskInfos {
					c.launch(task)
				}
			}
		}
	}
}

func (c *cluster) launch(task mesos.TaskInfo) {
	n := c.nodes[task.AgentID]
	n.unused, _ = mesos.Subtract(n.unused, task.Resources)
	spec, _ := api.ParseSpec(task.Data)
	if spec.Capacity {
		n.executor, n.capacity = task.Executor.ExecutorID, task.TaskID
		c.report(n, n.report.Devices)
		return
	}
	picks, err := api.Match(n.report.Devices, spec.Devices)
	if err != nil {
		c.tb.Fatalf("%s on %s: %v", task.TaskID.Value, n.id.Value, err)
	}
	task.Labels.Labels = []mesos.Label{{Key: api.DevicesLabel, Value: strings.Join(picks[0], ",")}}
	c.running, c.launched = append(c.running, task), c.launched+1
	c.change(task, mesos.TaskRunning, api.Claimed, []api.Holder{{Framework: "ours", Task: task.TaskID.Value}})
}

func (c *cluster) finish(task mesos.TaskInfo) {
	n := c.nodes[task.AgentID]
	n.unused, n.offerable = mesos.Add(n.unused, task.Resources), true
	c.change(task, mesos.TaskFinished, api.Free, nil)
}

func (c *cluster) change(task mesos.TaskInfo, state mesos.TaskState, devices api.State, holders []api.Holder) {
	n, ids := c.nodes[task.AgentID], strings.Split(task.Labels.Get(api.DevicesLabel), ",")
	var changed []api.Device
	for i := range n.report.Devices {
		if d := &n.report.Devices[i]; slices.Contains(ids, d.ID) {
			d.State, d.Holders = devices, holders
			changed = append(changed, *d)
		}
	}
	c.report(n, changed)
	c.send(n, mesos.TaskStatus{TaskID: task.TaskID, State: state, Labels: task.Labels})
}

func (c *cluster) report(n *node, changed []api.Device) {
	n.report.Generation++
	report := n.report
	report.Devices, n.report.Full = changed, false
	data, _ := json.Marshal(report)
	c.send(n, mesos.TaskStatus{TaskID: n.capacity, State: mesos.TaskRunning, Data: data})
}

func (c *cluster) send(n *node, status mesos.TaskStatus) {
	status.AgentID, status.ExecutorID, status.Source, status.UUID = n.id, n.executor, mesos.SourceExecutor, mesos.NewUUID()
	c.events = append(c.events, scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: status}})
}
