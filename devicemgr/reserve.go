package devicemgr

import (
	"context"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
	"github.com/hotbay/hotbay/devicemgr/internal/reservationstore"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

// slowWrite is how long a write to the state folder may keep the ledger locked.
const slowWrite = time.Second

// AdmitOwners says who may change a host's reservations, and reclaim them, besides root.
func AdmitOwners(stateDir string, uids, gids []int) error {
	return reservationstore.In(stateDir).Admit(uids, gids)
}

// CheckReservations finds those of a config that overlap. It returns the index of the later.
func CheckReservations(configured []api.Reservation) (culprit int, err error) {
	return reservations.Check(configured)
}

// SetReservations replaces those that come from the config.
func (r *Registry) SetReservations(configured []api.Reservation) {
	r.monitor.Update(func() { r.reservations.Configure(configured) })
}

// Reserve adds a reservation for every registry with that state folder, and across
// reboots. It refuses one that overlaps another. Tasks that are in its way run on,
// unless they are best-effort.
func (r *Registry) Reserve(reservation api.Reservation) error {
	if err := r.reservations.Reserve(reservation); err != nil {
		return err
	}
	_ = r.namer.StoreTwins(reservation.Devices...) // an owner who is not root leaves that to the executors
	return nil
}

// Unreserve cancels a reservation that Reserve has made.
func (r *Registry) Unreserve(id string) error { return r.reservations.Unreserve(id) }

// Reclaim has borrowers evicted, under whichever executor, until the demand can be
// met. The owner's reservations are then not lent until its task has been claimed
// for, or for at most hold after they are gone; zero stands for 30 s. framework is
// that of the task. A demand that cannot be met gives a reclaim that is refused.
//
// An observer can reclaim too, if it may write the state folder.
func (r *Registry) Reclaim(ctx context.Context, framework string, demand api.Demand, hold time.Duration) (api.Reclaim, error) {
	return r.addReclaim(ctx, api.Reclaim{Demand: demand, Framework: framework}, hold)
}

// ReclaimAll is Reclaim for every borrower of those reservations, among which may be
// [api.SlurmReservation]. id is that of the reclaim.
func (r *Registry) ReclaimAll(ctx context.Context, id string, reservations []string, hold time.Duration) (api.Reclaim, error) {
	return r.addReclaim(ctx, api.Reclaim{Demand: api.Demand{ID: id}, All: true, Reservations: reservations}, hold)
}

func (r *Registry) addReclaim(ctx context.Context, reclaim api.Reclaim, hold time.Duration) (api.Reclaim, error) {
	if err := r.reservations.CheckReclaim(reclaim.ID); err != nil {
		return api.Reclaim{}, err
	}
	err := r.transactOnState(ctx, func() (change statedir.Change, _ error) {
		s := r.builder.snapshot(nil)
		reclaim, change = r.reservations.PlanReclaim(reclaim, hold, s.reservations, s.report())
		return change, nil
	})
	return reclaim, err
}

// transactOnState is a transaction of the ledger, for a decision that also depends on the
// state folder as it is now. It then makes the change that decide returns, before another
// registry decides anything, unless the disk is slow.
func (r *Registry) transactOnState(ctx context.Context, decide func() (statedir.Change, error)) error {
	// The first read finds a stall without keeping the ledger locked.
	if err := r.state.Read(ctx); err != nil {
		return err
	}
	unlock, err := r.ledger.Lock(ctx)
	if err != nil {
		return err
	}
	unlock = sync.OnceFunc(unlock)
	defer unlock()
	if err := r.state.Read(ctx); err != nil {
		return err
	}
	var change statedir.Change
	err = r.ledger.TransactLocked(func() (err error) {
		change, err = decide()
		return err
	})
	if err != nil || change == nil {
		return err
	}
	defer time.AfterFunc(slowWrite, unlock).Stop()
	return r.state.Write(ctx, change)
}
