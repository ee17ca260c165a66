package mesos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ValueType says which of its value fields a [Resource] or an
// [Attribute] uses.
type ValueType string

// The kinds of value. Only an attribute can be text.
const (
	TypeScalar ValueType = "SCALAR"
	TypeRanges ValueType = "RANGES"
	TypeSet    ValueType = "SET"
	TypeText   ValueType = "TEXT"
)

// Unreserved is the role of resources that any framework may be offered.
const Unreserved = "*"

// Resource is an amount of something that Mesos allocates. All but its value
// must be handed back as it was offered.
type Resource struct {
	Name   string    `json:"name"`
	Type   ValueType `json:"type"`
	Scalar *Scalar   `json:"scalar,omitzero"`
	Ranges *Ranges   `json:"ranges,omitzero"`
	Set    *Set      `json:"set,omitzero"`

	// Reservations is a stack whose last entry counts. A framework without
	// [ReservationRefinement] sees Role in its place and, for a dynamic
	// reservation, Reservation.
	Reservations []Reservation `json:"reservations,omitempty"`
	Role         string        `json:"role,omitzero"`
	Reservation  *Reservation  `json:"reservation,omitzero"`

	AllocationInfo AllocationInfo `json:"allocation_info,omitzero"`
	ProviderID     ID             `json:"provider_id,omitzero"`
	Revocable      *struct{}      `json:"revocable,omitzero"`
	Shared         *struct{}      `json:"shared,omitzero"`
	// Disk is a DiskInfo, which volumes and separate disks have.
	Disk json.RawMessage `json:"disk,omitempty"`
}

// ReservedFor returns the role that the resource is reserved for, in either
// format, or [Unreserved].
func (r Resource) ReservedFor() string {
	if n := len(r.Reservations); n > 0 {
		return r.Reservations[n-1].Role
	}
	return cmp.Or(r.Role, Unreserved)
}

// Reservation keeps a resource for a role.
type Reservation struct {
	Type      ReservationType `json:"type,omitzero"`
	Role      string          `json:"role,omitzero"`
	Principal *string         `json:"principal,omitzero"`
	Labels    *Labels         `json:"labels,omitzero"`
}

// ReservationType says whether the agent's flags or an operation made a reservation.
type ReservationType string

// The kinds of reservation.
const (
	ReservationStatic  ReservationType = "STATIC"
	ReservationDynamic ReservationType = "DYNAMIC"
)

// AllocationInfo names the role under which something was offered.
type AllocationInfo struct {
	Role string `json:"role"`
}

// Set is the value of a resource whose items have names.
type Set struct {
	Item []string `json:"item"`
}

// Ranges is the value of a resource such as "ports".
type Ranges struct {
	Range []Range `json:"range"`
}

// Range includes both its ends.
type Range struct {
	Begin uint64 `json:"begin"`
	End   uint64 `json:"end"`
}

// ScalarResource returns a resource such as "cpus", or "mem" in MiB.
func ScalarResource(name string, value float64) Resource {
	return Resource{Name: name, Type: TypeScalar, Scalar: &Scalar{value}}
}

// Scalar is a number. In a task's limits it may be infinite, which JSON carries
// as the string "Infinity".
type Scalar struct {
	Value float64
}

// MarshalJSON implements [json.Marshaler].
func (s Scalar) MarshalJSON() ([]byte, error) {
	if math.IsInf(s.Value, 1) {
		return []byte(`{"value":"Infinity"}`), nil
	}
	return json.Marshal(map[string]float64{"value": s.Value})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Scalar) UnmarshalJSON(data []byte) error {
	var wire struct{ Value json.RawMessage }
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	value, err := strconv.ParseFloat(strings.Trim(string(wire.Value), `"`), 64)
	if err != nil {
		return fmt.Errorf("scalar value: %w", err)
	}
	s.Value = value
	return nil
}
