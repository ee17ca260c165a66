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

// Reserve adds a reservation for every registry with that state folder, and across
// reboots. It refuses one that overlaps another. Tasks that are in its way run on,
// unless they are best-effort.
func (r *Registry) Reserve(reservation api.Reservation) error {
	if err := reservation.Check(); err != nil {
		return fmt.Errorf("invalid reservation: %w", err)
	} else if over(reservation, time.Now()) {
		return errors.New("invalid reservation: it would end in the past")
	} else if r.state.dir == "" {
		return errNoStateDir
	}
	if reservation.From.Before(time.Now()) {
		reservation.From = time.Time{}
	}
	err := r.addReservation(reservation)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("there is a reservation %s already", reservation.ID)
	}
	return err
}

// addReservation waits for the disk, however slow, and keeps nobody else waiting.
func (r *Registry) addReservation(reservation api.Reservation) error {
	if err := r.conflictOf(reservation); err != nil {
		return err
	}
	r.mu.Lock()
	expired := r.expired()
	r.mu.Unlock()
	folder := deeds.In(r.state.dir)
	folder.RemoveReclaims(expired.reclaims)
	expired.removeReservations(folder)
	if err := folder.AddReservation(reservation); err != nil {
		return err
	}
	// Of two that are made at the same moment, at least one sees the other here.
	if err := r.conflictOf(reservation); err != nil {
		return errors.Join(err, folder.RemoveReservation(reservation.ID), r.state.read(r.ctx))
	}
	_ = r.storeTwinsNow(reservation.Devices) // an owner who is not root leaves that to the executors
	return nil
}

// Unreserve cancels a reservation that Reserve has made.
func (r *Registry) Unreserve(id string) error {
	r.mu.Lock()
	configured := hasID(r.configured, id)
	r.mu.Unlock()
	if configured {
		return fmt.Errorf("reservation %s is in the config: remove it there", id)
	}
	err := fs.ErrNotExist
	if api.ValidID(id) && r.state.dir != "" {
		err = deeds.In(r.state.dir).RemoveReservation(id)
		_ = r.state.read(r.ctx) // reports show a stall
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no reservation %.80q", id)
	}
	return err
}

func over(r api.Reservation, now time.Time) bool { return !r.Until.IsZero() && !now.Before(r.Until) }

func hasID(reservations []api.Reservation, id string) bool {
	return slices.ContainsFunc(reservations, func(r api.Reservation) bool { return r.ID == id })
}

// expired has the ids of the files that no longer count.
type expired struct{ reservations, reclaims []string }

// expired is for a caller that holds the lock.
func (r *Registry) expired() (e expired) {
	now := time.Now()
	for _, reservation := range r.stored.deeds.Reservations {
		if over(reservation, now) {
			e.reservations = append(e.reservations, reservation.ID)
		}
	}
	for _, reclaim := range r.reclaims() {
		if !now.Before(reclaim.Until) {
			e.reclaims = append(e.reclaims, reclaim.ID)
		}
	}
	return e
}

func (e expired) removeReservations(folder deeds.Folder) {
	for _, id := range e.reservations {
		_ = folder.RemoveReservation(id) // the next change tries again
	}
}

// conflictOf reads the state folder, and says what is in the way of a new reservation.
func (r *Registry) conflictOf(reservation api.Reservation) error {
	if err := r.state.read(r.ctx); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if hasID(r.configured, reservation.ID) {
		return fs.ErrExist
	}
	others := newOverlaps(r.report.Devices)
	for _, other := range slices.Concat(r.configured, r.stored.deeds.Reservations) {
		others.add(other)
	}
	return others.conflict(reservation)
}

// CheckReservations finds those of a config that overlap. It returns the index of the later.
func CheckReservations(reservations []api.Reservation) (culprit int, err error) {
	earlier := newOverlaps(nil)
	for i, r := range reservations {
		if hasID(reservations[:i], r.ID) {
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
