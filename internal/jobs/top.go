package jobs

import (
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
