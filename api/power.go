package api

import "fmt"

// PowerAction is what is done to a device's power.
type PowerAction string

// The actions. A cycle is off, a pause, and on.
const (
	PowerOn    PowerAction = "on"
	PowerOff   PowerAction = "off"
	PowerCycle PowerAction = "cycle"
)

// EnvPower is the variable with the path of a socket through which a task switches its own
// devices. It is set if one of them is [Device.Switchable].
const EnvPower = "HOTBAY_POWER"

// PowerRequest asks a host to switch a device. It needs [FeaturePower].
type PowerRequest struct {
	// Device is an id or a name.
	Device string      `json:"device"`
	Action PowerAction `json:"action"`
	// User is who has asked, for the reports.
	User string `json:"user,omitzero"`
	// Task, if set, must be the device's only holder. What it leaves off is switched on
	// when it ends.
	Task string `json:"task,omitzero"`
}

// Check says what is wrong with the request, if anything.
func (r PowerRequest) Check() error {
	switch {
	case r.Action != PowerOn && r.Action != PowerOff && r.Action != PowerCycle:
		return fmt.Errorf("%.40q is not on, off or cycle", r.Action)
	case !ValidID(r.Device):
		return fmt.Errorf("%.80q is not a device's id or name", r.Device)
	default:
		return nil
	}
}
