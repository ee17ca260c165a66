package jobs

import (
	"github.com/hotbay/hotbay/api"
)

// PowerRequest is the body of POST /v1/power.
type PowerRequest struct {
	// Device is an id or a name.
	Device string          `json:"device"`
	Action api.PowerAction `json:"action"`
	// Agent, which is a hostname or an id, is needed if several have such a device.
	Agent string `json:"agent,omitzero"`
}
