package api

import (
	"maps"
	"slices"
)

// State says whether a device can be claimed. Later releases may add more, and
// any state but [Free] means that it cannot.
type State string

// The states of a device.
const (
	// Free means that an ordinary task can claim the device now.
	Free State = "free"
	// Claimed means that a task holds the device or one of its nodes.
	Claimed State = "claimed"
	// Slurm means that a Slurm job holds the device.
	Slurm State = "slurm"
	// Unhealthy means that the device is known to be unusable.
	Unhealthy State = "unhealthy"
	// Unknown means that Hotbay cannot tell whether the device is in use.
	Unknown State = "unknown"
)

// Device is one card or GPU in a [Report].
type Device struct {
	ID    string `json:"id"`
	Class string `json:"class"`
	State State  `json:"state"`
	// Reason explains any state but [Free], to a person.
	Reason string `json:"reason,omitzero"`
	// Nodes are paths on the host.
	Nodes      []string          `json:"nodes"`
	Attributes map[string]string `json:"attributes"`
	// Shares is how many tasks may hold the device at once.
	Shares  int      `json:"shares"`
	Holders []Holder `json:"holders"`
}

// Holder names a task that holds a device, by its Mesos ids.
type Holder struct {
	Framework string `json:"framework"`
	Executor  string `json:"executor"`
	Task      string `json:"task"`
	User      string `json:"user"`
}

func (d Device) equal(o Device) bool {
	return d.ID == o.ID && d.Class == o.Class && d.State == o.State && d.Reason == o.Reason && d.Shares == o.Shares &&
		slices.Equal(d.Nodes, o.Nodes) && maps.Equal(d.Attributes, o.Attributes) && slices.Equal(d.Holders, o.Holders)
}
