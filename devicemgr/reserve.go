package devicemgr

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
)

var errNoStateDir = errors.New("devicemgr: reservations need a state folder")

// AdmitOwners says who may change a host's reservations, and reclaim them, besides root.
func AdmitOwners(stateDir string, uids, gids []int) error {
	return deeds.In(stateDir).Admit(uids, gids)
}

// SetReservations replaces those that come from the config.
func (r *Registry) SetReservations(configured []api.Reservation) {
	r.update(func() { r.configured = configured })
}

// readDeeds is part of readHost.
func (r *Registry) readDeeds() {
	if r.stateDir != "" {
		r.deeds = deeds.In(r.stateDir).Read()
	}
}

// Reserve adds a reservation for every registry with that state folder, and across
// reboots. It refuses one that overlaps another. Tasks that are in its way run on,
// unless they are best-effort.
func (r *Registry) Reserve(reservation api.Reservation) (err error) {
	if err := reservation.Check(); err != nil {
		return fmt.Errorf("invalid reservation: %w", err)
	} else if over(reservation, time.Now()) {
		return errors.New("invalid reservation: it would end in the past")
	} else if r.stateDir == "" {
		return errNoStateDir
	}
	if reservation.From.Before(time.Now()) {
		reservation.From = time.Time{}
	}
	folder := deeds.In(r.stateDir)
	r.update(func() {
		defer r.readDeeds()
		r.readDeeds()
		r.forgetWhatIsOver()
		if slices.ContainsFunc(r.configured, func(other api.Reservation) bool { return other.ID == reservation.ID }) {
			err = fs.ErrExist
		} else if err = r.conflictOf(reservation); err == nil {
			err = folder.AddReservation(reservation)
		}
		// Of two that are made at the same moment, at least one sees the other here.
		if r.readDeeds(); err == nil && r.conflictOf(reservation) != nil {
			err = errors.Join(r.conflictOf(reservation), folder.RemoveReservation(reservation.ID))
		}
	})
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("there is a reservation %s already", reservation.ID)
	}
	return err
}

// Unreserve cancels a reservation that Reserve has made.
func (r *Registry) Unreserve(id string) (err error) {
	r.update(func() {
		if slices.ContainsFunc(r.configured, func(other api.Reservation) bool { return other.ID == id }) {
			err = fmt.Errorf("reservation %s is in the config: remove it there", id)
		} else if err = fs.ErrNotExist; api.ValidID(id) && r.stateDir != "" {
			err = deeds.In(r.stateDir).RemoveReservation(id)
		}
		r.readDeeds()
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no reservation %.80q", id)
	}
	return err
}

func over(r api.Reservation, now time.Time) bool { return !r.Until.IsZero() && !now.Before(r.Until) }

// forgetWhatIsOver removes files that no longer count. The caller holds the lock.
func (r *Registry) forgetWhatIsOver() {
	folder, now := deeds.In(r.stateDir), time.Now()
	for _, reservation := range r.deeds.Reservations {
		if over(reservation, now) {
			_ = folder.RemoveReservation(reservation.ID) // the next change tries again
		}
	}
	for _, reclaim := range r.deeds.Reclaims {
		if !now.Before(reclaim.Until) {
			folder.RemoveReclaim(reclaim.ID)
		}
	}
}

func (r *Registry) conflictOf(reservation api.Reservation) error {
	return conflictAmong(reservation, slices.Concat(r.configured, r.deeds.Reservations), r.report.Devices)
}

// conflictAmong can tell that a device is of a class only if it is among the devices.
func conflictAmong(a api.Reservation, others []api.Reservation, devices []api.Device) error {
	index := newOverlaps(devices)
	for _, b := range others {
		index.add(b)
	}
	return index.conflict(a)
}

// CheckReservations finds those of a config that overlap. It returns the index of the later.
func CheckReservations(reservations []api.Reservation) (culprit int, err error) {
	earlier := newOverlaps(nil)
	for i, r := range reservations {
		if slices.ContainsFunc(reservations[:i], func(other api.Reservation) bool { return other.ID == r.ID }) {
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
