package jobs

import (
	"time"
)

// Nodes is the answer to GET /v1/nodes.
type Nodes struct {
	// Nodes are by hostname.
	Nodes []Node `json:"nodes"`
	// Problem, if set, is why no node has Free.
	Problem string `json:"problem,omitzero"`
}

// NodeState says whether a node takes jobs.
type NodeState string

// The states of a node. Only the first takes jobs.
const (
	NodeReady NodeState = "ready"
	// NodeDraining becomes NodeDrained when the scheduler's last job there has ended.
	NodeDraining NodeState = "draining"
	NodeDrained  NodeState = "drained"
	// NodeMaintenance means that its window in Mesos is open.
	NodeMaintenance NodeState = "maintenance"
	// NodeDeactivated means that Mesos' operator has deactivated or drained it.
	NodeDeactivated NodeState = "deactivated"
	NodeUnavailable NodeState = "unavailable"
)

// Node is a summary of one agent.
type Node struct {
	// ID is "" for a drained host that has no agent now.
	ID       string    `json:"id,omitzero"`
	Hostname string    `json:"hostname"`
	State    NodeState `json:"state"`
	// Reason is why it takes no job.
	Reason string `json:"reason,omitzero"`
	// Jobs counts this scheduler's.
	Jobs int `json:"jobs"`
	// Total is the most of each resource that jobs could have. Free is the part of it that
	// no framework uses, and nil if the master does not tell.
	Total map[string]float64 `json:"total,omitempty"`
	Free  map[string]float64 `json:"free,omitempty"`
	// Devices are by class.
	Devices     map[string]DeviceCount `json:"devices,omitempty"`
	Drain       *Drain                 `json:"drain,omitzero"`
	Maintenance *Window                `json:"maintenance,omitzero"`
}

// DeviceCount counts the devices of one class that are plugged in.
type DeviceCount struct {
	Free  int `json:"free"`
	Total int `json:"total"`
}

// Window is a time of maintenance. Until is zero if it has no end.
type Window struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until,omitzero"`
}

// Drain records who has drained a node.
type Drain struct {
	By     string    `json:"by"`
	Reason string    `json:"reason,omitzero"`
	Since  time.Time `json:"since"`
}

// DrainRequest is the body of POST /v1/agents/AGENT/drain.
type DrainRequest struct {
	Reason string `json:"reason,omitzero"`
}
