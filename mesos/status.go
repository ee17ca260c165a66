package mesos

import "crypto/rand"

// TaskState is a stage in the life of a task.
type TaskState string

// The states of a task. An executor may not send TaskStaging.
const (
	TaskStaging        TaskState = "TASK_STAGING"
	TaskStarting       TaskState = "TASK_STARTING"
	TaskRunning        TaskState = "TASK_RUNNING"
	TaskKilling        TaskState = "TASK_KILLING"
	TaskFinished       TaskState = "TASK_FINISHED"
	TaskFailed         TaskState = "TASK_FAILED"
	TaskKilled         TaskState = "TASK_KILLED"
	TaskError          TaskState = "TASK_ERROR"
	TaskLost           TaskState = "TASK_LOST"
	TaskDropped        TaskState = "TASK_DROPPED"
	TaskGone           TaskState = "TASK_GONE"
	TaskGoneByOperator TaskState = "TASK_GONE_BY_OPERATOR"
	// TaskUnreachable means that the task may or may not be running.
	TaskUnreachable TaskState = "TASK_UNREACHABLE"
	// TaskUnknown is the master's answer about a task that it has no record of.
	TaskUnknown TaskState = "TASK_UNKNOWN"
)

// Terminal reports whether a task in this state has ended.
func (s TaskState) Terminal() bool {
	switch s {
	case TaskFinished, TaskFailed, TaskKilled, TaskError, TaskLost, TaskDropped, TaskGone, TaskGoneByOperator:
		return true
	default:
		return false
	}
}

// Source says who made a status.
type Source string

// The makers of a status.
const (
	SourceMaster   Source = "SOURCE_MASTER"
	SourceAgent    Source = "SOURCE_AGENT"
	SourceExecutor Source = "SOURCE_EXECUTOR"
)

// Reason is Mesos' own account of a status.
type Reason string

// The reasons that Hotbay gives or acts on.
const (
	ReasonTaskInvalid              Reason = "REASON_TASK_INVALID"
	ReasonLaunchFailed             Reason = "REASON_CONTAINER_LAUNCH_FAILED"
	ReasonUpdateFailed             Reason = "REASON_CONTAINER_UPDATE_FAILED"
	ReasonPreempted                Reason = "REASON_CONTAINER_PREEMPTED"
	ReasonMemoryLimit              Reason = "REASON_CONTAINER_LIMITATION_MEMORY"
	ReasonMaxCompletionTimeReached Reason = "REASON_MAX_COMPLETION_TIME_REACHED"
	ReasonHealthCheckStatusUpdated Reason = "REASON_TASK_HEALTH_CHECK_STATUS_UPDATED"
	ReasonKilledDuringLaunch       Reason = "REASON_TASK_KILLED_DURING_LAUNCH"
	ReasonExecutorTerminated       Reason = "REASON_EXECUTOR_TERMINATED"
	ReasonAgentRestarted           Reason = "REASON_AGENT_RESTARTED"
	ReasonAgentDraining            Reason = "REASON_AGENT_DRAINING"
	ReasonAgentRemoved             Reason = "REASON_AGENT_REMOVED"
	ReasonAgentReregistered        Reason = "REASON_AGENT_REREGISTERED"
	ReasonInvalidOffers            Reason = "REASON_INVALID_OFFERS"
	ReasonReconciliation           Reason = "REASON_RECONCILIATION"
	ReasonTaskUnauthorized         Reason = "REASON_TASK_UNAUTHORIZED"
)

// TaskStatus is one status update.
type TaskStatus struct {
	TaskID     ID        `json:"task_id"`
	State      TaskState `json:"state"`
	Message    string    `json:"message,omitzero"`
	Source     Source    `json:"source,omitzero"`
	Reason     Reason    `json:"reason,omitzero"`
	Data       []byte    `json:"data,omitempty"`
	AgentID    ID        `json:"agent_id,omitzero"`
	ExecutorID ID        `json:"executor_id,omitzero"`
	// Timestamp is in seconds since 1970.
	Timestamp float64 `json:"timestamp,omitzero"`
	// UUID is what the agent acknowledges. See [NewUUID].
	UUID    []byte `json:"uuid,omitempty"`
	Healthy *bool  `json:"healthy,omitzero"`
	Labels  Labels `json:"labels,omitzero"`
}

// NewUUID returns a random version 4 UUID. Agents refuse 16 bytes that do not
// have a UUID's version bits.
func NewUUID() []byte {
	id := make([]byte, 16)
	rand.Read(id)
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	return id
}
