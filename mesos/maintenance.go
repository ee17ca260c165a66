package mesos

import "time"

// Unavailability is a window in which an operator plans to take an agent's machine down.
type Unavailability struct {
	Start TimeInfo `json:"start"`
	// Duration is nil for a window with no end.
	Duration *DurationInfo `json:"duration,omitzero"`
}

// TimeInfo is a time in a Mesos message.
type TimeInfo struct {
	// Nanoseconds count from the Unix epoch.
	Nanoseconds int64 `json:"nanoseconds"`
}

// Window returns when it begins and ends. until is zero if it does not end.
func (u Unavailability) Window() (from, until time.Time) {
	from = time.Unix(0, u.Start.Nanoseconds)
	if u.Duration != nil {
		until = from.Add(u.Duration.Nanoseconds)
	}
	return from, until
}

// InverseOffer asks a framework whether it can do without an agent during a window.
// The answer only informs the operator.
type InverseOffer struct {
	ID             ID             `json:"id"`
	FrameworkID    ID             `json:"framework_id"`
	AgentID        ID             `json:"agent_id,omitzero"`
	Unavailability Unavailability `json:"unavailability"`
}
