package scheduler

import "github.com/hotbay/hotbay/mesos"

// EventType says which field of an [Event] is set.
type EventType string

// The events that a master sends. There are others, which may be ignored.
const (
	EventSubscribed EventType = "SUBSCRIBED"
	EventOffers     EventType = "OFFERS"
	EventRescind    EventType = "RESCIND"
	EventUpdate     EventType = "UPDATE"
	EventMessage    EventType = "MESSAGE"
	EventFailure    EventType = "FAILURE"
	EventError      EventType = "ERROR"
	EventOperation  EventType = "UPDATE_OPERATION_STATUS"
	EventHeartbeat  EventType = "HEARTBEAT"

	EventInverseOffers EventType = "INVERSE_OFFERS"
)

// Event is a message from the master to a scheduler.
type Event struct {
	Type       EventType       `json:"type"`
	Subscribed Subscribed      `json:"subscribed,omitzero"`
	Offers     Offers          `json:"offers,omitzero"`
	Rescind    Rescind         `json:"rescind,omitzero"`
	Update     mesos.Update    `json:"update,omitzero"`
	Message    Message         `json:"message,omitzero"`
	Failure    Failure         `json:"failure,omitzero"`
	Error      MasterError     `json:"error,omitzero"`
	Operation  OperationUpdate `json:"update_operation_status,omitzero"`

	InverseOffers InverseOffers `json:"inverse_offers,omitzero"`
}

// Subscribed opens a subscription.
type Subscribed struct {
	FrameworkID              mesos.ID `json:"framework_id"`
	HeartbeatIntervalSeconds float64  `json:"heartbeat_interval_seconds,omitzero"`
}

// Offers stay with the framework until it accepts or declines them.
type Offers struct {
	Offers []mesos.Offer `json:"offers"`
}

// InverseOffers come for the agents on which the framework has something, while they have a window of maintenance.
type InverseOffers struct {
	InverseOffers []mesos.InverseOffer `json:"inverse_offers"`
}

// Rescind takes an offer back.
type Rescind struct {
	OfferID mesos.ID `json:"offer_id"`
}

// Failure is the exit of an executor, even with status 0, or with no ExecutorID
// the loss of an agent.
type Failure struct {
	AgentID    mesos.ID `json:"agent_id"`
	ExecutorID mesos.ID `json:"executor_id,omitzero"`
	// Status is a wait status, or -1 if the executor never started.
	Status *int32 `json:"status,omitzero"`
}

// MasterError ends a subscription: the framework is not allowed, has been
// removed, or has been taken over by another scheduler.
type MasterError struct {
	Message string `json:"message"`
}
