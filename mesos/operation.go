package mesos

// UUID is one from [NewUUID], where Mesos wraps it in a message.
type UUID struct {
	Value []byte `json:"value"`
}

// OperationState is a stage in the life of an operation, such as RESERVE.
type OperationState string

// The states of an operation. All but the first are terminal.
const (
	OperationPending  OperationState = "OPERATION_PENDING"
	OperationFinished OperationState = "OPERATION_FINISHED"
	OperationFailed   OperationState = "OPERATION_FAILED"
	OperationError    OperationState = "OPERATION_ERROR"
	OperationDropped  OperationState = "OPERATION_DROPPED"
)

// OperationStatus is one update of an operation.
type OperationStatus struct {
	OperationID        ID             `json:"operation_id,omitzero"`
	State              OperationState `json:"state"`
	Message            string         `json:"message,omitzero"`
	ConvertedResources []Resource     `json:"converted_resources,omitempty"`
	// UUID is set if the update is repeated until it is acknowledged.
	UUID       UUID `json:"uuid,omitzero"`
	AgentID    ID   `json:"agent_id,omitzero"`
	ProviderID ID   `json:"resource_provider_id,omitzero"`
}
