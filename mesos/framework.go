package mesos

import "slices"

// FrameworkInfo describes the framework that an executor works for.
type FrameworkInfo struct {
	ID           ID           `json:"id,omitzero"`
	User         string       `json:"user"`
	Name         string       `json:"name"`
	Checkpoint   bool         `json:"checkpoint,omitzero"`
	Roles        []string     `json:"roles,omitempty"`
	Principal    string       `json:"principal,omitzero"`
	Capabilities []Capability `json:"capabilities,omitempty"`
}

// Capability is something that a framework says it understands.
type Capability struct {
	Type CapabilityType `json:"type"`
}

// CapabilityType names a [Capability].
type CapabilityType string

// The capabilities that decide which states an executor may send.
const (
	// PartitionAware frameworks get TASK_DROPPED where others get TASK_LOST.
	PartitionAware CapabilityType = "PARTITION_AWARE"
	// TaskKillingState frameworks get TASK_KILLING.
	TaskKillingState CapabilityType = "TASK_KILLING_STATE"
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
}

// AgentInfo describes an agent.
type AgentInfo struct {
	ID        ID         `json:"id,omitzero"`
	Hostname  string     `json:"hostname"`
	Resources []Resource `json:"resources,omitempty"`
}
