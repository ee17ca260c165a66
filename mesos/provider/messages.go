package provider

import (
	"encoding/json"

	"github.com/hotbay/hotbay/mesos"
)

// Info names a provider. Type and Name must never change.
type Info struct {
	// ID is what an earlier subscription gave, or zero.
	ID   mesos.ID `json:"id,omitzero"`
	Type string   `json:"type"`
	Name string   `json:"name"`
}

// CallType says which field of a [Call] is set.
type CallType string

// The calls that a provider makes.
const (
	CallSubscribe       CallType = "SUBSCRIBE"
	CallState           CallType = "UPDATE_STATE"
	CallOperationStatus CallType = "UPDATE_OPERATION_STATUS"
	CallPublished       CallType = "UPDATE_PUBLISH_RESOURCES_STATUS"
)

// Call is a request from a provider to the agent.
type Call struct {
	Type            CallType         `json:"type"`
	ProviderID      mesos.ID         `json:"resource_provider_id,omitzero"`
	Subscribe       *Subscribe       `json:"subscribe,omitzero"`
	State           *State           `json:"update_state,omitzero"`
	OperationStatus *OperationStatus `json:"update_operation_status,omitzero"`
	Published       *Published       `json:"update_publish_resources_status,omitzero"`
}

// Subscribe opens a subscription.
type Subscribe struct {
	Info Info `json:"resource_provider_info"`
}

// State replaces all that the agent knows of the provider.
type State struct {
	// Resources must each have the provider's ID.
	Resources []mesos.Resource `json:"resources,omitempty"`
	// Operations are those whose status has not been acknowledged. One that has
	// not ended, and that the master does not know, crashes the master.
	Operations []Operation `json:"operations,omitempty"`
	// Version makes the agent drop launches that were meant for another.
	Version mesos.UUID `json:"resource_version_uuid"`
}

// Operation is one that the provider has dealt with.
type Operation struct {
	UUID        mesos.UUID `json:"uuid"`
	FrameworkID mesos.ID   `json:"framework_id,omitzero"`
	// AgentID is optional, but the master crashes when it is done with an operation that has none.
	AgentID  mesos.ID                `json:"agent_id,omitzero"`
	Info     json.RawMessage         `json:"info"`
	Latest   mesos.OperationStatus   `json:"latest_status"`
	Statuses []mesos.OperationStatus `json:"statuses"`
}

// OperationStatus says what has become of an operation.
type OperationStatus struct {
	OperationUUID mesos.UUID            `json:"operation_uuid"`
	FrameworkID   mesos.ID              `json:"framework_id,omitzero"`
	Status        mesos.OperationStatus `json:"status"`
}

// PublishedOK is the one status of [Published] that spares the executor.
const PublishedOK = "OK"

// Published answers a [Publish].
type Published struct {
	UUID   mesos.UUID `json:"uuid"`
	Status string     `json:"status"`
}

// EventType says which field of an [Event] is set.
type EventType string

// The events that an agent sends. There may be others, which can be ignored.
const (
	EventSubscribed   EventType = "SUBSCRIBED"
	EventApply        EventType = "APPLY_OPERATION"
	EventPublish      EventType = "PUBLISH_RESOURCES"
	EventAcknowledged EventType = "ACKNOWLEDGE_OPERATION_STATUS"
	EventReconcile    EventType = "RECONCILE_OPERATIONS"
)

// Event is a message from the agent to a provider.
type Event struct {
	Type         EventType    `json:"type"`
	Subscribed   Subscribed   `json:"subscribed,omitzero"`
	Apply        Apply        `json:"apply_operation,omitzero"`
	Publish      Publish      `json:"publish_resources,omitzero"`
	Acknowledged Acknowledged `json:"acknowledge_operation_status,omitzero"`
	Reconcile    Reconcile    `json:"reconcile_operations,omitzero"`
}

// Subscribed is the first event. It never comes for an ID that the agent does not know.
type Subscribed struct {
	ProviderID mesos.ID `json:"provider_id"`
}

// Apply asks for an operation. The master and the agent have carried out a
// RESERVE or an UNRESERVE already, and only the next [State] undoes that.
type Apply struct {
	OperationUUID mesos.UUID `json:"operation_uuid"`
	FrameworkID   mesos.ID   `json:"framework_id,omitzero"`
	// Info is an Offer.Operation, of which package scheduler has the type.
	Info json.RawMessage `json:"info"`
	// Version is that of the state which the master had.
	Version mesos.UUID `json:"resource_version_uuid"`
}

// Publish holds up a launch until it is answered.
type Publish struct {
	UUID mesos.UUID `json:"uuid"`
	// Resources are all of the provider's that any executor on the agent has,
	// with those of the launch.
	Resources []mesos.Resource `json:"resources"`
}

// Acknowledged means that an operation's status need not be sent again.
type Acknowledged struct {
	OperationUUID mesos.UUID `json:"operation_uuid"`
	StatusUUID    mesos.UUID `json:"status_uuid"`
}

// Reconcile asks for the status of operations that the master misses.
type Reconcile struct {
	OperationUUIDs []mesos.UUID `json:"operation_uuids"`
}
