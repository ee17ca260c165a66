package metrics

import (
	"context"
	"log/slog"
	"net"

	"github.com/hotbay/hotbay/internal/scheduler/queue"
)

var (
	queueJobs      = describe("queue_jobs", "Jobs that have not ended.", "state")
	queueUnmet     = describe("queue_unmet_jobs", "Jobs that wait for what no agent has.")
	queueWait      = describe("queue_longest_wait_seconds", "The age of the oldest job that waits.")
	clusterAgents  = describe("cluster_agents", "Agents that the scheduler knows, by whether they take jobs.", "state")
	clusterDevices = describe("cluster_devices", "Devices in the latest reports of those that do.", "class", "state")
)

// ServeQueue serves a scheduler's state, until ctx ends.
func ServeQueue(ctx context.Context, listener net.Listener, q *queue.Queue, log *slog.Logger) error {
	return serve(ctx, listener, log, gauges(func(add adder) {
		byState, unmet, longestWait := q.Stats()
		for state, n := range byState {
			add(queueJobs, float64(n), string(state))
		}
		add(queueUnmet, float64(unmet))
		add(queueWait, longestWait.Seconds())
		add(clusterAgents, 0, "available")
		add(clusterAgents, 0, "unavailable")
		for _, agent := range q.Agents() {
			if agent.Problem != "" {
				add(clusterAgents, 1, "unavailable")
			} else {
				add(clusterAgents, 1, "available")
				addDevices(add, clusterDevices, nil, agent.Report.Devices)
			}
		}
	}))
}
