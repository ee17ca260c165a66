package mesos

import (
	"fmt"
	"strconv"
	"strings"
)

// Offer is what a framework may use on one agent, under one role.
type Offer struct {
	ID          ID          `json:"id"`
	FrameworkID ID          `json:"framework_id"`
	AgentID     ID          `json:"agent_id"`
	Hostname    string      `json:"hostname"`
	URL         URL         `json:"url,omitzero"`
	Resources   []Resource  `json:"resources,omitempty"`
	Attributes  []Attribute `json:"attributes,omitempty"`
	// ExecutorIDs are the framework's executors on the agent. They may be stale.
	ExecutorIDs    []ID           `json:"executor_ids,omitempty"`
	AllocationInfo AllocationInfo `json:"allocation_info,omitzero"`
	// Unavailability is set while the agent's machine has a window of maintenance.
	Unavailability *Unavailability `json:"unavailability,omitzero"`
}

// URL says where an agent's own API is.
type URL struct {
	Scheme  string  `json:"scheme"`
	Address Address `json:"address"`
	Path    string  `json:"path,omitzero"`
}

// Address is that of a master or an agent.
type Address struct {
	Hostname string `json:"hostname,omitzero"`
	IP       string `json:"ip,omitzero"`
	Port     int    `json:"port"`
}

// Attribute is one entry of an agent's --attributes.
type Attribute struct {
	Name   string    `json:"name"`
	Type   ValueType `json:"type"`
	Scalar *Scalar   `json:"scalar,omitzero"`
	Ranges *Ranges   `json:"ranges,omitzero"`
	Text   *Text     `json:"text,omitzero"`
}

// Text is the value of an attribute such as "rack".
type Text struct {
	Value string `json:"value"`
}

// Value is the attribute's value as the agent's flag would give it.
func (a Attribute) Value() string {
	switch {
	case a.Text != nil:
		return a.Text.Value
	case a.Scalar != nil:
		return strconv.FormatFloat(a.Scalar.Value, 'f', -1, 64)
	case a.Ranges != nil:
		var spans []string
		for _, span := range a.Ranges.Range {
			spans = append(spans, fmt.Sprintf("%d-%d", span.Begin, span.End))
		}
		return "[" + strings.Join(spans, ",") + "]"
	default:
		return ""
	}
}
