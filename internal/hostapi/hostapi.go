// Package hostapi has the requests with which a host is administered, and their answers.
// Package hostadmin carries them out on the host. The same documents travel from a
// client to the scheduler, and from there to an executor (wire.go).
package hostapi

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/history"
)

// Host is one host, whether this one or another. A device is named by its id or its name.
type Host interface {
	Cordon(ctx context.Context, device string, how Cordon) (Cordoned, error)
	Uncordon(ctx context.Context, device string) error
	History(ctx context.Context, device string) (History, error)
	Reserve(context.Context, Reserve) (Reserved, error)
	Unreserve(ctx context.Context, id string) error
	Reservations(context.Context) (Reservations, error)
	// Reclaim returns once the borrowers have been told to go.
	Reclaim(context.Context, Reclaim) (Reclaiming, error)
}

// Cordon says how a device is taken out of service.
type Cordon struct {
	Reason string `json:"reason,omitzero"`
	// Force allows an id that is not plugged in.
	Force bool `json:"force,omitzero"`
}

// Cordoned is a device that is out of service. Its holders run on.
type Cordoned struct {
	Device  string       `json:"device"`
	Holders []api.Holder `json:"holders,omitempty"`
}

// History is the past of one device, oldest first.
type History struct {
	Events []history.Event `json:"events"`
	// Omitted counts the earlier events that were left out.
	Omitted int `json:"omitted,omitzero"`
	// Unread counts the lines of the host's history that are damaged, or from a later release.
	Unread int `json:"unread,omitzero"`
}

// DefaultMaxWait is that of a reservation which names none.
const DefaultMaxWait = 30 * time.Second

// Reserve asks for a reservation. Without an id it gets a random one.
type Reserve struct {
	Reservation api.Reservation `json:"reservation"`
	// Force allows a class or a device that the host does not have now.
	Force bool `json:"force,omitzero"`
}

// Reserved is a new reservation, which has its devices' ids.
type Reserved struct {
	Reservation api.Reservation `json:"reservation"`
	// Warnings are sentences about what it will not do.
	Warnings []string `json:"warnings,omitempty"`
	// Staying are the tasks that have what it covers, and are not preempted.
	Staying []Holding `json:"staying,omitempty"`
}

// Holding is a task that has a device.
type Holding struct {
	Task   string `json:"task"`
	Device string `json:"device"`
}

// Reservations is the part of a host's report that is about its owners.
type Reservations struct {
	Reservations []api.Reservation `json:"reservations"`
	Borrowers    []api.Borrower    `json:"borrowers"`
	Reclaims     []api.Reclaim     `json:"reclaims"`
}

// The default and the limit of [Reclaim.Hold].
const (
	DefaultHold = 10 * time.Minute
	maxHold     = 24 * time.Hour
)

// Reclaim takes back what is lent. Without Devices, CPUs and Mem, every borrower goes.
type Reclaim struct {
	// Reservation is "" for all that are in force.
	Reservation string `json:"reservation,omitzero"`
	// Devices may have a device's id or name in place of a class.
	Devices []api.Request `json:"devices,omitempty"`
	CPUs    float64       `json:"cpus,omitzero"`
	Mem     float64       `json:"mem,omitzero"`
	// Hold is how long it is then not lent again.
	Hold api.Duration `json:"hold"`
}

// Check says what is wrong with the request, if anything. Its error starts with the field's name.
func (r Reclaim) Check() error {
	switch {
	case !(r.CPUs >= 0 && r.CPUs < 1e9):
		return errors.New("cpus: it must be a number from 0 up")
	case !(r.Mem >= 0):
		return errors.New("mem: it must be a number from 0 up")
	case r.Hold <= 0 || time.Duration(r.Hold) > maxHold:
		return errors.New("hold: it must be more than 0, and at most 24h; for longer, make a reservation that is not lent")
	default:
		return nil
	}
}

// Reclaiming is a reclaim that has begun, with the borrowers that must go.
type Reclaiming struct {
	Reclaim api.Reclaim    `json:"reclaim"`
	Victims []api.Borrower `json:"victims,omitempty"`
}

// VictimsOf returns those of the borrowers that a reclaim preempts.
func VictimsOf(reclaim api.Reclaim, borrowers []api.Borrower) (victims []api.Borrower) {
	isReclaimed := func(id string) bool { return slices.Contains(reclaim.Reservations, id) }
	for _, b := range borrowers {
		if slices.Contains(reclaim.Victims, b.ID) || reclaim.All && slices.ContainsFunc(b.Reservations, isReclaimed) {
			victims = append(victims, b)
		}
	}
	return victims
}
