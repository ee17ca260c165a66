package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

// ResyncMessage is the MESSAGE that asks for a full report. Mesos may lose it,
// so send it until one arrives.
const ResyncMessage = `{"version":1,"type":"resync"}`

// MessageType says what a [Message] asks for.
type MessageType string

// The types of message.
const (
	// MessageResync is the type of [ResyncMessage].
	MessageResync MessageType = "resync"
	// MessageDescribe asks for a [Description], and is that answer's type too.
	MessageDescribe MessageType = "describe"
	// MessageInterrupt makes the next KILL of a task start with SIGINT, as
	// Ctrl-C would, and not with SIGTERM.
	MessageInterrupt MessageType = "interrupt"
	// MessageReclaim carries a [Demand]. Send it until a report has a [Reclaim] of that id.
	MessageReclaim MessageType = "reclaim"
	// MessageConnect carries an [Endpoint]. Send it until the executor has connected.
	MessageConnect MessageType = "connect"
)

var messageTypes = []MessageType{MessageResync, MessageDescribe, MessageInterrupt, MessageReclaim, MessageConnect}

// Message is the data of a MESSAGE from a framework to its executor.
type Message struct {
	Version int         `json:"version"`
	Type    MessageType `json:"type"`
	// Task is the id of the task to interrupt.
	Task     string    `json:"task,omitzero"`
	Demand   *Demand   `json:"demand,omitzero"`
	Endpoint *Endpoint `json:"endpoint,omitzero"`
}

// ParseMessage reads a message, and refuses a type that it does not know.
func ParseMessage(data []byte) (Message, error) {
	if len(data) > maxMessageSize {
		return Message{}, fmt.Errorf("the message is too large: %d bytes, and the limit is %d", len(data), maxMessageSize)
	}
	var m Message
	switch err := strictjson.Unmarshal(data, Version, &m); {
	case err != nil:
		return Message{}, fmt.Errorf("invalid message: %w", err)
	case !slices.Contains(messageTypes, m.Type):
		return Message{}, fmt.Errorf("invalid message: unknown type %.40q", m.Type)
	case (m.Type == MessageInterrupt) != (m.Task != ""):
		return Message{}, errors.New("invalid message: an interrupt needs a task, and no other type takes one")
	case (m.Type == MessageReclaim) != (m.Demand != nil):
		return Message{}, errors.New("invalid message: a reclaim needs a demand, and no other type takes one")
	case m.Demand != nil && m.Demand.check() != nil:
		return Message{}, fmt.Errorf("invalid message: demand: %w", m.Demand.check())
	case (m.Type == MessageConnect) != (m.Endpoint != nil):
		return Message{}, errors.New("invalid message: a connect needs an endpoint, and no other type takes one")
	case m.Endpoint != nil && m.Endpoint.check() != nil:
		return Message{}, fmt.Errorf("invalid message: endpoint: %w", m.Endpoint.check())
	}
	return m, nil
}

// Description is the data of an executor's MESSAGE in answer to
// [MessageDescribe]. It has what the scheduler API does not tell a framework
// that has failed over. Readers ignore unknown fields.
type Description struct {
	Version int         `json:"version"`
	Type    MessageType `json:"type"`
	// Resources are those of the running ExecutorInfo, which every later launch
	// has to repeat exactly. They are a list of Mesos' Resource.
	Resources json.RawMessage `json:"resources"`
	// Agent is Mesos' AgentInfo: its hostname, resources and attributes.
	Agent json.RawMessage `json:"agent"`
	// Offers is true if its tasks may have resources of a provider, so that a
	// launch needs [GuardResource].
	Offers bool `json:"offers,omitzero"`
}
