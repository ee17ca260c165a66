package mesos

// CallType says which field of a [Call] is set.
type CallType string

// The calls that an executor makes. Agents before Mesos 1.8 refuse
// CallHeartbeat.
const (
	CallSubscribe CallType = "SUBSCRIBE"
	CallUpdate    CallType = "UPDATE"
	CallMessage   CallType = "MESSAGE"
	CallHeartbeat CallType = "HEARTBEAT"
)

// Call is a request from an executor to its agent.
type Call struct {
	Type        CallType   `json:"type"`
	FrameworkID ID         `json:"framework_id"`
	ExecutorID  ID         `json:"executor_id"`
	Subscribe   *Subscribe `json:"subscribe,omitzero"`
	Update      *Update    `json:"update,omitzero"`
	Message     *Message   `json:"message,omitzero"`
}

// Subscribe tells an agent that has restarted what it may have missed. The
// agent drops any launched task that has had no update and is not listed.
type Subscribe struct {
	UnacknowledgedTasks   []TaskInfo `json:"unacknowledged_tasks,omitempty"`
	UnacknowledgedUpdates []Update   `json:"unacknowledged_updates,omitempty"`
}

// Update carries a status.
type Update struct {
	Status TaskStatus `json:"status"`
}
