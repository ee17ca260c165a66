package scheduler

import (
	"slices"

	"github.com/hotbay/hotbay/mesos"
)

// OperationType says which field of an [Operation] is set.
type OperationType string

// The operations on an offer.
const (
	OperationLaunch      OperationType = "LAUNCH"
	OperationLaunchGroup OperationType = "LAUNCH_GROUP"
	OperationReserve     OperationType = "RESERVE"
	OperationUnreserve   OperationType = "UNRESERVE"
)

// Operation is one use of an offer.
type Operation struct {
	Type OperationType `json:"type"`
	// ID asks for the status of an operation other than a launch. It needs Mesos 1.6.
	ID          mesos.ID    `json:"id,omitzero"`
	Launch      Launch      `json:"launch,omitzero"`
	LaunchGroup LaunchGroup `json:"launch_group,omitzero"`
	Reserve     Reserve     `json:"reserve,omitzero"`
	Unreserve   Reserve     `json:"unreserve,omitzero"`
}

// Launch starts tasks that are independent of each other.
type Launch struct {
	TaskInfos []mesos.TaskInfo `json:"task_infos"`
}

// LaunchGroup starts a task group.
type LaunchGroup struct {
	Executor  mesos.ExecutorInfo  `json:"executor"`
	TaskGroup mesos.TaskGroupInfo `json:"task_group"`
}

// Reserve adds the last of each resource's reservations, or removes it.
type Reserve struct {
	Resources []mesos.Resource `json:"resources"`
	// Source, in a RESERVE, is the same resources with any reservations that they
	// had before. It needs Mesos 1.10.
	Source []mesos.Resource `json:"source,omitempty"`
}

// Conversion returns what a RESERVE or an UNRESERVE takes, and what it turns
// that into. Both are nil for any other operation.
func (o Operation) Conversion() (consumed, converted []mesos.Resource) {
	switch {
	case o.Type == OperationReserve && o.Reserve.Source != nil:
		return o.Reserve.Source, o.Reserve.Resources
	case o.Type == OperationReserve:
		return popReservation(o.Reserve.Resources), o.Reserve.Resources
	case o.Type == OperationUnreserve:
		return o.Unreserve.Resources, popReservation(o.Unreserve.Resources)
	default:
		return nil, nil
	}
}

func popReservation(resources []mesos.Resource) []mesos.Resource {
	popped := slices.Clone(resources)
	for i, r := range resources {
		popped[i].Reservations = nil
		if len(r.Reservations) > 1 {
			popped[i].Reservations = r.Reservations[:len(r.Reservations)-1]
		}
	}
	return popped
}

// OperationUpdate tells what has become of an operation that has an ID.
type OperationUpdate struct {
	Status mesos.OperationStatus `json:"status"`
}

// AcknowledgeOperation stops the repeats of an [OperationUpdate].
type AcknowledgeOperation struct {
	AgentID     mesos.ID `json:"agent_id,omitzero"`
	ProviderID  mesos.ID `json:"resource_provider_id,omitzero"`
	OperationID mesos.ID `json:"operation_id"`
	UUID        []byte   `json:"uuid"`
}
