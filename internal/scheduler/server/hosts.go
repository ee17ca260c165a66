package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/gateway"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/streams"
)

// hosts finds the agent that a request names, and says whether its executor can be asked.
type hosts struct {
	queue *queue.Queue
	// gateway is nil if streams are off.
	gateway *gateway.Gateway
	// streams counts each request to an executor as one.
	streams *streamCount
}

func (h hosts) routes() routes {
	return routes{
		"GET /v1/agents": h.getAgents,
	}
}

func (h hosts) getAgents(c call) error { return reply(c, http.StatusOK, clusterOf(h.queue.Agents())) }

// clusterOf shares its lists with the reports, so they must not be modified.
func clusterOf(agents []framework.Agent) jobs.Cluster {
	cluster := jobs.Cluster{Agents: []jobs.Agent{}}
	for _, a := range agents {
		agent := jobs.Agent{
			ID: a.ID.Value, Hostname: a.Hostname, Unavailable: a.Problem, Features: a.Report.Features, Resources: a.Resources, Attributes: a.Attributes,
			Devices: a.Report.Devices, Missing: a.Report.Missing, Problems: a.Report.Problems, Slurm: a.Report.Slurm,
			Reservations: a.Report.Reservations, Borrowers: a.Report.Borrowers, Reclaims: a.Report.Reclaims,
		}
		if agent.Devices == nil {
			agent.Devices = []api.Device{}
		}
		cluster.Agents = append(cluster.Agents, agent)
	}
	return cluster
}

// find takes an id, or a hostname that only one agent has.
func (h hosts) find(name string) (found framework.Agent, _ error) {
	var ids []string
	for _, a := range h.queue.Agents() {
		if a.ID.Value == name {
			return a, nil
		} else if a.Hostname == name {
			found, ids = a, append(ids, a.ID.Value)
		}
	}
	switch len(ids) {
	case 0:
		return found, refuse(http.StatusNotFound, "there is no agent %.80q: see hotbay nodes", name)
	case 1:
		return found, nil
	default:
		return found, refuse(http.StatusConflict, "several agents are on %s: name one of %.300s", name, strings.Join(ids, ", "))
	}
}

// checkReach says why the agent's executor cannot be asked for a feature, if that is known.
func (h hosts) checkReach(agent framework.Agent, feature api.Feature) error {
	switch {
	case h.gateway == nil:
		return refuse(http.StatusNotImplemented, "the scheduler runs with --streams=off, so it cannot reach %s", agent.Hostname)
	case !agent.Report.Full:
		return refuse(http.StatusServiceUnavailable, "%s cannot be reached: %s", agent.Hostname, agent.Problem)
	case !slices.Contains(agent.Report.Features, feature):
		return refuse(http.StatusNotImplemented, "the executor on %s is too old for this", agent.Hostname)
	default:
		return nil
	}
}

func hostFailure(agent framework.Agent, err error) error {
	switch refusal, refused := errors.AsType[*streams.Refusal](err); {
	case errors.Is(err, streams.ErrNotConnected):
		return refuse(http.StatusServiceUnavailable, "%v", err)
	case refused && refusal.Busy:
		return refuse(http.StatusTooManyRequests, "on %s: %v", agent.Hostname, err)
	case errors.Is(err, context.DeadlineExceeded):
		return refuse(http.StatusGatewayTimeout, "%s has not answered in time, and may still act on the request", agent.Hostname)
	default:
		return refuse(http.StatusBadGateway, "on %s: %v", agent.Hostname, err)
	}
}
