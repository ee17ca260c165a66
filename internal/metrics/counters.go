package metrics

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/history"
)

// readEvery keeps up with the history's rotation, however rare the scrapes are.
const readEvery = 2 * time.Second

var latencyBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60}

// counters is a collector of the history's events.
type counters struct {
	log *slog.Logger

	plugs, ends                 *prometheus.CounterVec
	starts, grants, evictions   prometheus.Counter
	eventLatency, launchLatency prometheus.Histogram

	mu sync.Mutex
	// tail is nil once it is closed.
	tail    *history.Tail
	failing bool
}

func newCounters(stateDir string, log *slog.Logger) *counters {
	total := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name + "_total", Help: help}
	}
	latency := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + name + "_latency_seconds", Help: help, Buckets: latencyBuckets})
	}
	return &counters{
		log: log, tail: history.NewTail(stateDir),
		plugs:         prometheus.NewCounterVec(total("device_events", "Devices that have arrived or left."), []string{"class", "kind"}),
		ends:          prometheus.NewCounterVec(total("tasks_ended", "Tasks that have ended, or were refused."), []string{"state", "cause"}),
		starts:        prometheus.NewCounter(total("tasks_started", "Tasks that have started.")),
		grants:        prometheus.NewCounter(total("devices_granted", "Devices that those were given.")),
		evictions:     prometheus.NewCounter(total("evictions", "Borrowers that were preempted for an owner.")),
		eventLatency:  latency("event", "From the kernel's event to a device's arrival in, or absence from, the host's report."),
		launchLatency: latency("launch", "From an executor's receipt of a task to its TASK_RUNNING."),
	}
}

func (c *counters) all() []prometheus.Collector {
	return []prometheus.Collector{c.plugs, c.ends, c.starts, c.grants, c.evictions, c.eventLatency, c.launchLatency}
}

func (c *counters) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range c.all() {
		collector.Describe(out)
	}
}

func (c *counters) Collect(out chan<- prometheus.Metric) {
	c.catchUp()
	for _, collector := range c.all() {
		collector.Collect(out)
	}
}

// follow closes the history when ctx ends.
func (c *counters) follow(ctx context.Context) {
	for {
		select {
		case <-time.After(readEvery):
			c.catchUp()
		case <-ctx.Done():
			c.mu.Lock()
			c.tail.Close()
			c.tail = nil
			c.mu.Unlock()
			return
		}
	}
}

func (c *counters) catchUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tail == nil {
		return
	}
	err := c.tail.Next(c.count)
	if err != nil && !c.failing {
		c.log.Warn("the counters stand still", "error", err)
	}
	c.failing = err != nil
}

func (c *counters) count(event history.Event) {
	seconds := time.Duration(event.Latency).Seconds()
	switch event.Kind {
	case history.Arrived, history.Left:
		if !event.Late {
			c.plugs.WithLabelValues(event.Class, string(event.Kind)).Inc()
		}
		if seconds > 0 {
			c.eventLatency.Observe(seconds)
		}
	case history.Started:
		c.starts.Inc()
		c.grants.Add(float64(len(event.Devices)))
		c.launchLatency.Observe(seconds)
	case history.Ended:
		c.ends.WithLabelValues(string(event.Outcome), string(event.Cause)).Inc()
		c.evictions.Add(oneIf(event.Cause == api.CausePreempted))
	default:
	}
}
