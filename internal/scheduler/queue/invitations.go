package queue

import (
	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// invitations are the requests to connect that the next round sends to executors, by agent.
type invitations map[string]api.Endpoint

func (i invitations) send(fleet *framework.Fleet) {
	for agent, endpoint := range i {
		fleet.Connect(mesos.ID{Value: agent}, endpoint)
	}
	clear(i)
}

// stagingAgents returns those on which one of the jobs waits for its files.
func stagingAgents(active map[jobs.ID]*job) map[string]mesos.URL {
	agents := map[string]mesos.URL{}
	for _, j := range active {
		if j.Files != "" && j.State == jobs.Starting {
			agents[j.attempt().AgentID] = j.output().Agent
		}
	}
	return agents
}
