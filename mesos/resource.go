package mesos

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ValueType says which of its value fields a [Resource] uses.
type ValueType string

// The kinds of resource.
const (
	TypeScalar ValueType = "SCALAR"
	TypeRanges ValueType = "RANGES"
	TypeSet    ValueType = "SET"
)

// Resource is an amount of something that Mesos allocates.
type Resource struct {
	Name   string    `json:"name"`
	Type   ValueType `json:"type"`
	Scalar *Scalar   `json:"scalar,omitzero"`
	Ranges *Ranges   `json:"ranges,omitzero"`
	// Disk is a DiskInfo, which volumes and separate disks have.
	Disk json.RawMessage `json:"disk,omitempty"`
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

// Total adds up the scalar resources of one name, of which a task has several
// when they come from different reservations. Like Mesos, it keeps three
// decimals.
func Total(resources []Resource, name string) float64 {
	var thousandths float64
	for _, r := range resources {
		if r.Name == name && r.Scalar != nil {
			thousandths += math.Round(r.Scalar.Value * 1000)
		}
	}
	return thousandths / 1000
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
