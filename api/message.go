package api

import (
	"fmt"

	"github.com/hotbay/hotbay/api/internal/strictjson"
)

// ResyncMessage is the MESSAGE that asks for a full report. Mesos may lose it,
// so send it until one arrives.
const ResyncMessage = `{"version":1,"type":"resync"}`

// MessageType says what a [Message] asks for.
type MessageType string

// MessageResync is the type of [ResyncMessage].
const MessageResync MessageType = "resync"

// Message is the data of a MESSAGE from a framework to its executor.
type Message struct {
	Version int         `json:"version"`
	Type    MessageType `json:"type"`
}

// ParseMessage reads a message, and refuses a type that it does not know.
func ParseMessage(data []byte) (Message, error) {
	var m Message
	if err := strictjson.Unmarshal(data, Version, &m); err != nil {
		return Message{}, fmt.Errorf("invalid message: %w", err)
	}
	if m.Type != MessageResync {
		return Message{}, fmt.Errorf("invalid message: unknown type %.40q", m.Type)
	}
	return m, nil
}
