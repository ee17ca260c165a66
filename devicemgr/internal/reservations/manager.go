// Package reservations knows whose a host's devices are, who has borrowed them, and
// who has to go. A [Manager] has the reservations and reclaims, and a [State] is what
// they mean at one moment.
package reservations

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/reservationstore"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

var errNoStateDir = errors.New("devicemgr: reservations need a state folder")

// Manager has the reservations of the config and of the state folder, and the reclaims.
// Its callers hold the lock, unless a method says otherwise.
type Manager struct {
	monitor *monitor.Monitor
	state   *statedir.Dir
	// listed returns the devices of the latest report.
	listed func() []api.Device

	configured []api.Reservation
	// earlyHolds has, by id, the reclaims whose hold this registry has started early.
	// They count from then on, whenever their files are written.
	earlyHolds map[string]api.Reclaim
}

// New returns a manager of that state folder's.
func New(m *monitor.Monitor, state *statedir.Dir, listed func() []api.Device) *Manager {
	return &Manager{monitor: m, state: state, listed: listed, earlyHolds: map[string]api.Reclaim{}}
}

// Configure replaces the reservations of the config.
func (m *Manager) Configure(configured []api.Reservation) { m.configured = configured }

// Any reports whether there is a reservation, even one that is over or cannot be read.
func (m *Manager) Any() bool {
	return len(m.configured)+len(m.state.View().Reservations)+len(m.state.View().Unreadable) > 0
}

// Referenced returns a function that reports whether a reservation lists a device id, or may.
func (m *Manager) Referenced() func(id string) bool {
	return Referenced(m.state.View().View, m.configured)
}

// Referenced is [Manager.Referenced] with no manager. It does no work until its result is called.
func Referenced(stored reservationstore.View, configured []api.Reservation) func(id string) bool {
	reserved := sync.OnceValue(func() map[string]bool {
		ids, now := map[string]bool{}, time.Now()
		for _, r := range slices.Concat(configured, stored.Reservations) {
			for _, id := range r.Devices {
				ids[id] = ids[id] || !over(r, now)
			}
		}
		return ids
	})
	return func(id string) bool { return len(stored.Unreadable) > 0 || reserved()[id] }
}

// Reserve is devicemgr.Registry.Reserve. It takes the lock. It waits for the disk,
// however slow, and keeps nobody else waiting.
func (m *Manager) Reserve(reservation api.Reservation) error {
	if err := reservation.Check(); err != nil {
		return fmt.Errorf("invalid reservation: %w", err)
	} else if over(reservation, time.Now()) {
		return errors.New("invalid reservation: it would end in the past")
	} else if m.state.Path == "" {
		return errNoStateDir
	}
	if reservation.From.Before(time.Now()) {
		reservation.From = time.Time{}
	}
	err := m.add(reservation)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("there is a reservation %s already", reservation.ID)
	}
	return err
}

func (m *Manager) add(reservation api.Reservation) error {
	if err := m.readAndCheck(reservation); err != nil {
		return err
	}
	m.monitor.Lock()
	reservations, reclaims := m.expired()
	m.monitor.Unlock()
	folder := reservationstore.In(m.state.Path)
	folder.RemoveReclaims(reclaims)
	folder.RemoveReservations(reservations)
	if err := folder.AddReservation(reservation); err != nil {
		return err
	}
	// Of two that are made at the same moment, at least one sees the other here.
	if err := m.readAndCheck(reservation); err != nil {
		return errors.Join(err, folder.RemoveReservation(reservation.ID), m.state.Read(m.monitor.Context))
	}
	return nil
}

// readAndCheck reads the state folder, and says what is in the way of a new reservation.
func (m *Manager) readAndCheck(reservation api.Reservation) error {
	if err := m.state.Read(m.monitor.Context); err != nil {
		return err
	}
	m.monitor.Lock()
	defer m.monitor.Unlock()
	if indexOf(m.configured, reservation.ID) >= 0 {
		return fs.ErrExist
	}
	others := newOverlaps(m.listed())
	for _, other := range slices.Concat(m.configured, m.state.View().Reservations) {
		others.add(other)
	}
	return others.conflict(reservation)
}

// Unreserve is devicemgr.Registry.Unreserve. It takes the lock.
func (m *Manager) Unreserve(id string) error {
	m.monitor.Lock()
	configured := indexOf(m.configured, id) >= 0
	m.monitor.Unlock()
	if configured {
		return fmt.Errorf("reservation %s is in the config: remove it there", id)
	}
	err := fs.ErrNotExist
	if api.ValidID(id) && m.state.Path != "" {
		err = reservationstore.In(m.state.Path).RemoveReservation(id)
		_ = m.state.Read(m.monitor.Context) // reports show a stall
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no reservation %.80q", id)
	}
	return err
}

// expired returns the ids of the files that no longer count.
func (m *Manager) expired() (reservations, reclaims []string) {
	now := time.Now()
	for _, reservation := range m.state.View().Reservations {
		if over(reservation, now) {
			reservations = append(reservations, reservation.ID)
		}
	}
	for _, reclaim := range m.reclaims() {
		if !now.Before(reclaim.Until) {
			reclaims = append(reclaims, reclaim.ID)
		}
	}
	return reservations, reclaims
}

func over(r api.Reservation, now time.Time) bool { return !r.Until.IsZero() && !now.Before(r.Until) }

func indexOf(reservations []api.Reservation, id string) int {
	return slices.IndexFunc(reservations, func(r api.Reservation) bool { return r.ID == id })
}
