package mesos

import (
	"encoding/json"
	"time"
)

// TaskInfo describes a task to launch.
type TaskInfo struct {
	Name              string        `json:"name"`
	TaskID            ID            `json:"task_id"`
	AgentID           ID            `json:"agent_id"`
	Resources         []Resource    `json:"resources,omitempty"`
	Executor          *ExecutorInfo `json:"executor,omitzero"`
	Command           *CommandInfo  `json:"command,omitzero"`
	HealthCheck       *HealthCheck  `json:"health_check,omitzero"`
	KillPolicy        *KillPolicy   `json:"kill_policy,omitzero"`
	Data              []byte        `json:"data,omitempty"`
	Labels            Labels        `json:"labels,omitzero"`
	MaxCompletionTime *DurationInfo `json:"max_completion_time,omitzero"`
	// Limits lets the task use more "cpus" or "mem" than its Resources.
	Limits map[string]Scalar `json:"limits,omitempty"`
	// Container is a ContainerInfo, by field.
	Container map[string]json.RawMessage `json:"container,omitempty"`
	// Check is a CheckInfo.
	Check json.RawMessage `json:"check,omitempty"`
}

// TaskGroupInfo is a set of tasks that start together and fail together.
type TaskGroupInfo struct {
	Tasks []TaskInfo `json:"tasks"`
}

// CommandInfo describes a command. Unless Shell is false, Value is given to
// sh -c. Otherwise Value is the program, and Arguments start with its argv[0].
type CommandInfo struct {
	URIs        []URI     `json:"uris,omitempty"`
	Environment Variables `json:"environment,omitzero"`
	Shell       *bool     `json:"shell,omitzero"`
	Value       string    `json:"value,omitzero"`
	Arguments   []string  `json:"arguments,omitempty"`
	User        string    `json:"user,omitzero"`
}

// URI is something for the agent to fetch into the sandbox.
type URI struct {
	Value string `json:"value"`
	// Executable makes the file so. Without it, an archive is unpacked.
	Executable bool `json:"executable,omitzero"`
}

// Variables is the environment of a command.
type Variables struct {
	Variables []Variable `json:"variables,omitempty"`
}

// Variable is one environment variable. It has a Value or a Secret.
type Variable struct {
	Name   string          `json:"name"`
	Value  string          `json:"value"`
	Secret json.RawMessage `json:"secret,omitempty"`
}

// KillPolicy says how long a task has between SIGTERM and SIGKILL.
type KillPolicy struct {
	GracePeriod *DurationInfo `json:"grace_period,omitzero"`
}

// DurationInfo is a duration in a Mesos message.
type DurationInfo struct {
	Nanoseconds time.Duration `json:"nanoseconds"`
}

// Labels is a list of keys and values.
type Labels struct {
	Labels []Label `json:"labels,omitempty"`
}

// Label is one entry of [Labels].
type Label struct {
	Key   string `json:"key"`
	Value string `json:"value,omitzero"`
}

// Get returns the value of the first label with that key, or "".
func (l Labels) Get(key string) string {
	for _, label := range l.Labels {
		if label.Key == key {
			return label.Value
		}
	}
	return ""
}
