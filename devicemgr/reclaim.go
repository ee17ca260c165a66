package devicemgr

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
)

// refusalLife is how long reports show a reclaim that holds nothing.
const refusalLife = 5 * time.Second

// Reclaim has borrowers evicted, under whichever executor, until the demand can be
// met. The owner's reservations are then not lent until its task has been claimed
// for, or for at most hold after the eviction; zero stands for 30 s. framework is
// that of the task. A demand that cannot be met gives a reclaim that is refused.
//
// An observer can reclaim too, if it may write the state folder.
func (r *Registry) Reclaim(ctx context.Context, framework string, demand api.Demand, hold time.Duration) (api.Reclaim, error) {
	return r.addReclaim(ctx, api.Reclaim{Demand: demand, Framework: framework}, hold, func(report api.Report, reclaim *api.Reclaim) ([]api.Borrower, error) {
		// Another framework's task may have the same id.
		for i, other := range report.Reclaims {
			if other.Task == demand.Task && other.Framework != framework {
				report.Reclaims[i].Task += "/" + other.Framework
			}
		}
		victims, err := report.Victims(demand)
		for _, reservation := range report.Reservations {
			if reservation.Owns(demand.Owner) && reservation.Phase != api.Ahead && concerns(reservation, demand, report.Devices) {
				reclaim.Reservations = append(reclaim.Reservations, reservation.ID)
			}
		}
		for _, b := range victims {
			reclaim.Victims = append(reclaim.Victims, b.ID)
		}
		return victims, err
	})
}

// concerns is false for a reservation whose borrowers cannot be in the demand's way.
func concerns(reservation api.Reservation, demand api.Demand, devices []api.Device) bool {
	return demand.CPUs+demand.Mem > 0 || slices.ContainsFunc(devices, func(d api.Device) bool {
		return reservation.Covers(d) && slices.ContainsFunc(demand.Devices, func(r api.Request) bool { return r.Class == d.Class })
	})
}

// ReclaimAll is Reclaim for every borrower of those reservations, among which may be
// [api.SlurmReservation]. id is that of the reclaim.
func (r *Registry) ReclaimAll(ctx context.Context, id string, reservations []string, hold time.Duration) (api.Reclaim, error) {
	reclaim := api.Reclaim{Demand: api.Demand{ID: id}, All: true, Reservations: reservations}
	return r.addReclaim(ctx, reclaim, hold, func(report api.Report, _ *api.Reclaim) ([]api.Borrower, error) { return report.Borrowers, nil })
}

// addReclaim has plan complete the reclaim and name its victims, or refuse it.
func (r *Registry) addReclaim(ctx context.Context, reclaim api.Reclaim, hold time.Duration,
	plan func(api.Report, *api.Reclaim) ([]api.Borrower, error),
) (api.Reclaim, error) {
	if !api.ValidID(reclaim.ID) {
		return api.Reclaim{}, fmt.Errorf("%.80q cannot be the id of a reclaim", reclaim.ID)
	} else if r.stateDir == "" {
		return api.Reclaim{}, errNoStateDir
	}
	hold = cmp.Or(hold, ownersTurn)
	err := r.transact(ctx, func() error {
		defer r.readDeeds()
		if i := slices.IndexFunc(r.deeds.Reclaims, func(other api.Reclaim) bool { return other.ID == reclaim.ID }); i >= 0 {
			reclaim = r.deeds.Reclaims[i]
			return nil
		}
		r.forgetWhatIsOver()
		// The next demand for a task comes first, so that no borrower slips in between.
		defer r.endReclaims(api.Holder{Framework: reclaim.Framework, Task: reclaim.Task})
		if reclaim.Empty() && !reclaim.All {
			return nil
		}
		report := r.survey().report()
		if victims, err := plan(report, &reclaim); err != nil {
			reclaim = api.Reclaim{Demand: reclaim.Demand, Framework: reclaim.Framework, State: api.Refused, Reason: err.Error(), Until: deadline(0).Add(refusalLife)}
		} else {
			reclaim.State, reclaim.By = api.Evicting, deadline(shortestWait(report, reclaim.Reservations, victims))
			reclaim.Until = reclaim.By.Add(hold)
		}
		return deeds.In(r.stateDir).AddReclaim(reclaim)
	})
	return reclaim, err
}

// shortestWait is the least max_wait of those of the reservations that a victim borrows from.
func shortestWait(report api.Report, reservations []string, victims []api.Borrower) (shortest api.Duration) {
	all := report.Reservations
	if loan := (slurm{load: report.Slurm}).loan(); loan != nil {
		all = append(slices.Clip(all), api.Reservation{ID: api.SlurmReservation, MaxWait: loan.MaxWait})
	}
	found := false
	for _, r := range all {
		borrowed := slices.ContainsFunc(victims, func(b api.Borrower) bool { return slices.Contains(b.Reservations, r.ID) })
		if borrowed && slices.Contains(reservations, r.ID) && (!found || r.MaxWait < shortest) {
			shortest, found = r.MaxWait, true
		}
	}
	return shortest
}

// endReclaims removes those for a task, as they were last read. The caller holds the lock.
func (r *Registry) endReclaims(holder api.Holder) {
	for _, reclaim := range r.deeds.Reclaims {
		if reclaim.Task != "" && reclaim.Task == holder.Task && reclaim.Framework == holder.Framework {
			deeds.In(r.stateDir).RemoveReclaim(reclaim.ID)
		}
	}
}
