package mesos

// EventType says which field of an [Event] is set.
type EventType string

// The events that an agent sends to an executor.
const (
	EventSubscribed   EventType = "SUBSCRIBED"
	EventLaunch       EventType = "LAUNCH"
	EventLaunchGroup  EventType = "LAUNCH_GROUP"
	EventKill         EventType = "KILL"
	EventAcknowledged EventType = "ACKNOWLEDGED"
	EventMessage      EventType = "MESSAGE"
	EventShutdown     EventType = "SHUTDOWN"
	EventError        EventType = "ERROR"
	EventHeartbeat    EventType = "HEARTBEAT"
)

// Event is a message from an agent to an executor.
type Event struct {
	Type         EventType    `json:"type"`
	Subscribed   Subscribed   `json:"subscribed,omitzero"`
	Launch       Launch       `json:"launch,omitzero"`
	LaunchGroup  LaunchGroup  `json:"launch_group,omitzero"`
	Kill         Kill         `json:"kill,omitzero"`
	Acknowledged Acknowledged `json:"acknowledged,omitzero"`
	Message      Message      `json:"message,omitzero"`
	Error        AgentError   `json:"error,omitzero"`

	// Unreadable, if set, is why only the ids of a launch's tasks could be read.
	// It is good only for refusing them.
	Unreadable error `json:"-"`
}

// Tasks returns the tasks that the event launches, if any.
func (e Event) Tasks() []TaskInfo {
	if e.Type == EventLaunch {
		return []TaskInfo{e.Launch.Task}
	}
	return e.LaunchGroup.TaskGroup.Tasks
}

// Subscribed opens a subscription.
type Subscribed struct {
	ExecutorInfo  ExecutorInfo  `json:"executor_info"`
	FrameworkInfo FrameworkInfo `json:"framework_info"`
	AgentInfo     AgentInfo     `json:"agent_info"`
}

// Launch asks the executor to run a task.
type Launch struct {
	Task TaskInfo `json:"task"`
}

// LaunchGroup asks the executor to run a task group.
type LaunchGroup struct {
	TaskGroup TaskGroupInfo `json:"task_group"`
}

// Kill asks the executor to end a task. Its policy overrides the task's own.
type Kill struct {
	TaskID     ID          `json:"task_id"`
	KillPolicy *KillPolicy `json:"kill_policy,omitzero"`
}

// Acknowledged says that the agent has stored an update. The scheduler may not
// have seen it yet.
type Acknowledged struct {
	TaskID ID     `json:"task_id"`
	UUID   []byte `json:"uuid"`
}

// Message is data between a scheduler and its executor, in either direction.
// It may be lost.
type Message struct {
	Data []byte `json:"data"`
}

// AgentError reports a fault that is tied to no call.
type AgentError struct {
	Message string `json:"message"`
}
