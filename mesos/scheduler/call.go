package scheduler

import "github.com/hotbay/hotbay/mesos"

// CallType says which field of a [Call] is set.
type CallType string

// The calls that a scheduler makes. The last three have no field.
const (
	CallSubscribe   CallType = "SUBSCRIBE"
	CallAccept      CallType = "ACCEPT"
	CallDecline     CallType = "DECLINE"
	CallKill        CallType = "KILL"
	CallAcknowledge CallType = "ACKNOWLEDGE"
	CallReconcile   CallType = "RECONCILE"
	CallMessage     CallType = "MESSAGE"

	CallAcknowledgeOperation CallType = "ACKNOWLEDGE_OPERATION_STATUS"
	CallAcceptInverseOffers  CallType = "ACCEPT_INVERSE_OFFERS"
	CallDeclineInverseOffers CallType = "DECLINE_INVERSE_OFFERS"

	CallRevive   CallType = "REVIVE"
	CallSuppress CallType = "SUPPRESS"
	CallTeardown CallType = "TEARDOWN"
)

// Call is a request from a scheduler to the master.
type Call struct {
	Type        CallType     `json:"type"`
	FrameworkID mesos.ID     `json:"framework_id,omitzero"`
	Subscribe   *Subscribe   `json:"subscribe,omitzero"`
	Accept      *Accept      `json:"accept,omitzero"`
	Decline     *Decline     `json:"decline,omitzero"`
	Kill        *Kill        `json:"kill,omitzero"`
	Acknowledge *Acknowledge `json:"acknowledge,omitzero"`
	Reconcile   *Reconcile   `json:"reconcile,omitzero"`
	Message     *Message     `json:"message,omitzero"`

	AcknowledgeOperation *AcknowledgeOperation `json:"acknowledge_operation_status,omitzero"`
	AcceptInverseOffers  *InverseOfferAnswer   `json:"accept_inverse_offers,omitzero"`
	DeclineInverseOffers *InverseOfferAnswer   `json:"decline_inverse_offers,omitzero"`
}

// Subscribe registers a framework or, if it has an id, takes it over.
type Subscribe struct {
	FrameworkInfo mesos.FrameworkInfo `json:"framework_info"`
}

// Accept uses offers of one agent and role, and declines what is left of them.
type Accept struct {
	OfferIDs   []mesos.ID  `json:"offer_ids"`
	Operations []Operation `json:"operations,omitempty"`
	Filters    *Filters    `json:"filters,omitzero"`
}

// Decline hands offers back.
type Decline struct {
	OfferIDs []mesos.ID `json:"offer_ids"`
	Filters  *Filters   `json:"filters,omitzero"`
}

// InverseOfferAnswer accepts or declines inverse offers. Mesos sends new ones when the filter has run out.
type InverseOfferAnswer struct {
	InverseOfferIDs []mesos.ID `json:"inverse_offer_ids"`
	Filters         *Filters   `json:"filters,omitzero"`
}

// Filters keeps what was declined from being offered again, until a REVIVE or
// until there is more to offer. Without one, that lasts five seconds.
type Filters struct {
	RefuseSeconds float64 `json:"refuse_seconds"`
}

// Kill asks for a task to be ended. It may be lost.
type Kill struct {
	TaskID     mesos.ID          `json:"task_id"`
	AgentID    mesos.ID          `json:"agent_id,omitzero"`
	KillPolicy *mesos.KillPolicy `json:"kill_policy,omitzero"`
}

// Acknowledge lets the agent send the task's next update.
type Acknowledge struct {
	AgentID mesos.ID `json:"agent_id"`
	TaskID  mesos.ID `json:"task_id"`
	UUID    []byte   `json:"uuid"`
}

// Reconcile asks for the state of some tasks or, with none, of all that the
// master knows. The answers have no data and no labels.
type Reconcile struct {
	Tasks []Task `json:"tasks,omitempty"`
}

// Task names a task to reconcile.
type Task struct {
	TaskID  mesos.ID `json:"task_id"`
	AgentID mesos.ID `json:"agent_id,omitzero"`
}

// Message is data between a scheduler and an executor, in either direction. It
// may be lost.
type Message struct {
	AgentID    mesos.ID `json:"agent_id"`
	ExecutorID mesos.ID `json:"executor_id"`
	Data       []byte   `json:"data"`
}
