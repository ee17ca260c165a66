package streams

import (
	"io"

	"github.com/hotbay/hotbay/internal/streamproto"
)

// Power returns when the host has switched the device, or with the reason why it has not.
// After [ErrBroken] that is not known.
func Power(stream io.Reader) error { return streamproto.ReadOutcome(stream) }
