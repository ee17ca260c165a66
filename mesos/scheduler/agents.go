package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

// AgentState is what the master says of a registered agent.
type AgentState struct {
	Info mesos.AgentInfo `json:"agent_info"`
	// Active is false for one that is not offered: it is disconnected, or deactivated.
	Active bool `json:"active"`
	// Deactivated and Drain are the operator's doing, from Mesos 1.9. A drain deactivates too.
	Deactivated bool       `json:"deactivated,omitzero"`
	Drain       *DrainInfo `json:"drain_info,omitzero"`
	// Total and Allocated have only the roles that the principal may view. Allocated is
	// what the tasks and executors of all frameworks have.
	Total     []mesos.Resource `json:"total_resources,omitempty"`
	Allocated []mesos.Resource `json:"allocated_resources,omitempty"`
}

// DrainInfo says how far Mesos' own drain of an agent is.
type DrainInfo struct {
	// State is "DRAINING" until the agent's tasks have ended, and then "DRAINED".
	State string `json:"state"`
}

// Inactivity says in a sentence why the master does not offer the agent, or is "".
func (a AgentState) Inactivity() string {
	switch {
	case a.Drain != nil && a.Drain.State == "DRAINED":
		return "Mesos has drained it"
	case a.Drain != nil:
		return "Mesos is draining it"
	case a.Deactivated:
		return "Mesos has deactivated it"
	case !a.Active:
		return "it has lost its connection to Mesos' master"
	default:
		return ""
	}
}

// Agents asks the master of the latest subscription, through the operator API's GET_AGENTS.
// The scheduler API does not tell why an agent is no longer offered.
func (c *Client) Agents(ctx context.Context) ([]AgentState, error) {
	leader := c.leader.Load()
	if leader == nil {
		return nil, errors.New("no master has answered yet")
	}
	answer, err := httpapi.Fetch[struct {
		GetAgents struct{ Agents []AgentState } `json:"get_agents"`
	}](ctx, c.http, httpapi.Request{Host: *leader, Path: "/api/v1", Body: []byte(`{"type":"GET_AGENTS"}`)})
	if err != nil {
		return nil, fmt.Errorf("ask the master at %s for its agents: %w", *leader, err)
	}
	return answer.GetAgents.Agents, nil
}
