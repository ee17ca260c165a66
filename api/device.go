package api

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"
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
	// Mesos means that Mesos has allocated the device, or reserved it for a role.
	// Only a task that has it among its resources can claim it.
	Mesos State = "mesos"
	// InUse means that someone uses the device outside Hotbay.
	InUse State = "in-use"
	// Reserved means that a reservation keeps ordinary tasks off it. See [DevicesFor].
	Reserved State = "reserved"
	// Unhealthy means that the device is known to be unusable.
	Unhealthy State = "unhealthy"
	// Cordoned means that the operator has taken the device out of service.
	Cordoned State = "cordoned"
	// Unknown means that Hotbay cannot tell whether the device is in use.
	Unknown State = "unknown"
	// Missing is the state of the devices in [Report.Missing].
	Missing State = "missing"
)

// AliasAttribute marks a device that is only another name for one or more others, and has
// their ids. A request by count takes it only if none of the host's other devices would fit.
const AliasAttribute = "alias_of"

// Device is one card or GPU in a [Report].
type Device struct {
	ID string `json:"id"`
	// Name is the one that the operator has given it, if any. A request may use it for the id.
	Name  string `json:"name,omitzero"`
	Class string `json:"class"`
	State State  `json:"state"`
	// Reason explains any state but [Free], to a person.
	Reason string `json:"reason,omitzero"`
	// Nodes are paths on the host.
	Nodes      []string          `json:"nodes"`
	Attributes map[string]string `json:"attributes"`
	Topology   Topology          `json:"topology,omitzero"`
	// Shares is how many tasks may hold the device at once. It is free until
	// that many do.
	Shares  int      `json:"shares"`
	Holders []Holder `json:"holders"`
	// Since is when its earliest holder claimed it, if that is known.
	Since time.Time `json:"since,omitzero"`
	// LastUsed is set in a class that spreads its tasks. [Match] takes the earliest first.
	LastUsed time.Time `json:"last_used,omitzero"`
	// LastSeen is set for a missing device that has ever been there.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Switchable is true if its class has a power command.
	Switchable bool `json:"switchable,omitzero"`
}

// Is reports whether the device has that id or that name.
func (d Device) Is(idOrName string) bool {
	return idOrName == d.ID || idOrName == d.Name && d.Name != ""
}

// IsAlias reports whether the device has the [AliasAttribute].
func (d Device) IsAlias() bool { return d.Attributes[AliasAttribute] != "" }

// NameOrID is what people call the device.
func (d Device) NameOrID() string { return cmp.Or(d.Name, d.ID) }

// Topology says how a device is connected. Any part may be unknown.
type Topology struct {
	NUMANode *int `json:"numa_node,omitzero"`
	// Group names devices that share fast links, such as NVLink or xGMI.
	Group string `json:"group,omitzero"`
	// Links rates the connection to other devices, by id, from 0 to 1000. Without
	// an entry, one of the same group rates 100, and one on the same NUMA node 10.
	Links map[string]int `json:"links,omitempty"`
}

func (t Topology) numa() string {
	if t.NUMANode == nil {
		return ""
	}
	return strconv.Itoa(*t.NUMANode)
}

// Holder names a task that holds a device, by its Mesos ids.
type Holder struct {
	Framework string `json:"framework"`
	Executor  string `json:"executor"`
	Task      string `json:"task"`
	User      string `json:"user"`
	// Offered is true if the task has the device among its resources in Mesos.
	Offered bool `json:"offered,omitzero"`
}

func (d *Device) equal(o *Device) bool {
	return d.ID == o.ID && d.Class == o.Class && d.State == o.State && d.Reason == o.Reason && d.Shares == o.Shares &&
		d.Name == o.Name && d.Switchable == o.Switchable && d.Since.Equal(o.Since) && d.LastUsed.Equal(o.LastUsed) &&
		slices.Equal(d.Nodes, o.Nodes) && equalMaps(d.Attributes, o.Attributes) && slices.Equal(d.Holders, o.Holders) &&
		(d.Topology.NUMANode == o.Topology.NUMANode || d.Topology.numa() == o.Topology.numa()) &&
		d.Topology.Group == o.Topology.Group && equalMaps(d.Topology.Links, o.Topology.Links)
}

// equalMaps is quick for a host's successive reports, which share their maps.
func equalMaps[V comparable](a, b map[string]V) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() || maps.Equal(a, b)
}

// StateFunc gives a device's state as another system, such as Slurm, sees it,
// with a reason for any state but [Free]. It is a func(Device) (State, string).
type StateFunc = Verdict
