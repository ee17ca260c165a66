package jobs

import (
	"context"
	"net/url"
	"strconv"

	"github.com/hotbay/hotbay/api"
)

// Top is the answer to GET /v1/top.
type Top struct {
	// Jobs are by id.
	Jobs []RunningJob `json:"jobs"`
	// Unmeasured are the agents whose jobs are missing.
	Unmeasured []Unmeasured `json:"unmeasured,omitempty"`
}

// RunningJob is what one job uses now.
type RunningJob struct {
	ID       ID     `json:"id"`
	Name     string `json:"name,omitzero"`
	AgentID  string `json:"agent_id"`
	Hostname string `json:"hostname"`
	api.TaskUsage
}

// Unmeasured says why an agent has not told what its jobs use.
type Unmeasured struct {
	AgentID  string `json:"agent_id"`
	Hostname string `json:"hostname"`
	Reason   string `json:"reason"`
}

// TopFilter chooses among the running jobs. Each field is optional.
type TopFilter struct {
	Job  ID
	User string
	// Agent is a hostname or an id.
	Agent string
}

// HostFigures is the answer to GET /v1/agents/AGENT/figures.
type HostFigures struct {
	// Figures are by the device's id.
	Figures map[string]api.Figures `json:"figures"`
}

// Top measures the running jobs, which takes half a second.
func (c *Client) Top(ctx context.Context, filter TopFilter) (Top, error) {
	query := url.Values{"user": {filter.User}, "agent": {filter.Agent}}
	if filter.Job != 0 {
		query.Set("job", strconv.FormatUint(uint64(filter.Job), 10))
	}
	return answerOf[Top](c.do(ctx, "/v1/top?"+query.Encode(), nil))
}

// Figures returns those of all an agent's devices.
func (c *Client) Figures(ctx context.Context, agent string) (HostFigures, error) {
	return answerOf[HostFigures](c.do(ctx, agentPath(agent)+"/figures", nil))
}
