package mesos

import (
	"encoding/json"
	"slices"
)

// FrameworkInfo describes a framework.
type FrameworkInfo struct {
	ID         ID     `json:"id,omitzero"`
	User       string `json:"user"`
	Name       string `json:"name"`
	Checkpoint bool   `json:"checkpoint,omitzero"`
	// FailoverTimeout is how many seconds its tasks outlive its scheduler.
	FailoverTimeout float64 `json:"failover_timeout,omitzero"`
	// Roles needs [MultiRole]. A framework without it has Role.
	Roles        []string     `json:"roles,omitempty"`
	Role         string       `json:"role,omitzero"`
	Principal    string       `json:"principal,omitzero"`
	Capabilities []Capability `json:"capabilities,omitempty"`
}

// Capability is something that a framework says it understands.
type Capability struct {
	Type CapabilityType `json:"type"`
}

// CapabilityType names a [Capability].
type CapabilityType string

// The capabilities that Hotbay knows.
const (
	// PartitionAware frameworks get TASK_DROPPED where others get TASK_LOST.
	PartitionAware CapabilityType = "PARTITION_AWARE"
	// TaskKillingState frameworks get TASK_KILLING.
	TaskKillingState CapabilityType = "TASK_KILLING_STATE"
	// MultiRole frameworks get an offer for each of their roles.
	MultiRole CapabilityType = "MULTI_ROLE"
	// ReservationRefinement frameworks see [Resource.Reservations]. It needs Mesos 1.4.
	ReservationRefinement CapabilityType = "RESERVATION_REFINEMENT"
	// GPUResources frameworks are also offered the agents that have "gpus".
	GPUResources CapabilityType = "GPU_RESOURCES"
	// RevocableResources frameworks are also offered what may be taken back.
	RevocableResources CapabilityType = "REVOCABLE_RESOURCES"
)

// Has reports whether the framework has the capability.
func (f FrameworkInfo) Has(c CapabilityType) bool {
	return slices.Contains(f.Capabilities, Capability{c})
}

// DroppedState is the state in which this framework expects a task that never
// ran and may be tried again.
func (f FrameworkInfo) DroppedState() TaskState {
	if f.Has(PartitionAware) {
		return TaskDropped
	}
	return TaskLost
}

// ExecutorInfo describes an executor.
type ExecutorInfo struct {
	Type        string       `json:"type,omitzero"`
	ExecutorID  ID           `json:"executor_id"`
	FrameworkID ID           `json:"framework_id,omitzero"`
	Command     *CommandInfo `json:"command,omitzero"`
	Resources   []Resource   `json:"resources,omitempty"`
	// Container is a ContainerInfo.
	Container json.RawMessage `json:"container,omitempty"`
}

// AgentInfo describes an agent.
type AgentInfo struct {
	ID         ID          `json:"id,omitzero"`
	Hostname   string      `json:"hostname"`
	Resources  []Resource  `json:"resources,omitempty"`
	Attributes []Attribute `json:"attributes,omitempty"`
}
