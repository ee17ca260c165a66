package reservations

import (
	"fmt"
	"time"

	"github.com/hotbay/hotbay/api"
)

// overlaps finds reservations that cover the same thing at the same time. It
// compares no two lists of devices, since an owner chooses how long those are.
type overlaps struct {
	devices      []api.Device
	reservations []api.Reservation
	// byDevice has the indexes of the reservations that cover each id.
	byDevice map[string][]int
}

// newOverlaps can tell that a device is of a class only if it is among the devices.
func newOverlaps(devices []api.Device) *overlaps {
	return &overlaps{devices: devices, byDevice: map[string][]int{}}
}

func (o *overlaps) add(r api.Reservation) {
	for id := range o.covered(r) {
		o.byDevice[id] = append(o.byDevice[id], len(o.reservations))
	}
	o.reservations = append(o.reservations, r)
}

// conflict names the first reservation that overlaps a.
func (o *overlaps) conflict(a api.Reservation) error {
	sharesDevice := make([]bool, len(o.reservations))
	for id := range o.covered(a) {
		for _, i := range o.byDevice[id] {
			sharesDevice[i] = true
		}
	}
	now := time.Now()
	for i, b := range o.reservations {
		sameThing := a.Node || b.Node || a.Class != "" && a.Class == b.Class || sharesDevice[i]
		if sameThing && a.ID != b.ID && !over(a, b.From) && !over(b, a.From) && !over(b, now) {
			return fmt.Errorf("it overlaps %s%s", b, window(b))
		}
	}
	return nil
}

func (o *overlaps) covered(r api.Reservation) map[string]bool {
	ids := make(map[string]bool, len(r.Devices))
	for _, id := range r.Devices {
		ids[id] = true
	}
	if r.Class == "" {
		return ids
	}
	for _, d := range o.devices {
		if d.Class == r.Class {
			ids[d.ID] = true
		}
	}
	return ids
}

// Check is devicemgr.CheckReservations.
func Check(reservations []api.Reservation) (culprit int, err error) {
	earlier := newOverlaps(nil)
	for i, r := range reservations {
		if indexOf(reservations[:i], r.ID) >= 0 {
			return i, fmt.Errorf("an earlier reservation is also called %s", r.ID)
		} else if err := earlier.conflict(r); err != nil && !over(r, time.Now()) {
			return i, err
		}
		earlier.add(r)
	}
	return 0, nil
}

func window(r api.Reservation) (text string) {
	if !r.From.IsZero() {
		text += " from " + r.From.Local().Format(time.RFC3339)
	}
	if !r.Until.IsZero() {
		text += " until " + r.Until.Local().Format(time.RFC3339)
	}
	return text
}
