package devicemgr

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
)

// refusalLife is how long reports show a reclaim that holds nothing.
const refusalLife = 5 * time.Second

// Reclaim has borrowers evicted, under whichever executor, until the demand can be
// met. The owner's reservations are then not lent until its task has been claimed
// for, or for at most hold after they are gone; zero stands for 30 s. framework is
// that of the task. A demand that cannot be met gives a reclaim that is refused.
//
// An observer can reclaim too, if it may write the state folder.
func (r *Registry) Reclaim(ctx context.Context, framework string, demand api.Demand, hold time.Duration) (api.Reclaim, error) {
	return r.addReclaim(ctx, api.Reclaim{Demand: demand, Framework: framework}, hold, func(report api.Report, reclaim *api.Reclaim) error {
		// Another framework's task may have the same id.
		for i, other := range report.Reclaims {
			if other.Task == demand.Task && other.Framework != framework {
				report.Reclaims[i].Task += "/" + other.Framework
			}
		}
		victims, err := report.Victims(demand)
		reclaim.Room = demand.CPUs+demand.Mem > 0 && !isRoomSpare(report, demand)
		for _, reservation := range report.Reservations {
			if demand.Takes(reservation) && (reclaim.Room || concerns(reservation, demand, report.Devices)) {
				reclaim.Reservations = append(reclaim.Reservations, reservation.ID)
			}
		}
		for _, b := range victims {
			reclaim.Victims = append(reclaim.Victims, b.ID)
		}
		return err
	})
}

// isRoomSpare reports whether the demand has its cpus and memory with no borrower's.
func isRoomSpare(report api.Report, demand api.Demand) bool {
	report.Borrowers, demand.Devices = nil, nil
	_, err := report.Victims(demand)
	return err == nil
}

// concerns is false for a reservation that has none of the demand's classes.
func concerns(reservation api.Reservation, demand api.Demand, devices []api.Device) bool {
	return slices.ContainsFunc(devices, func(d api.Device) bool {
		return reservation.Covers(d) && slices.ContainsFunc(demand.Devices, func(r api.Request) bool { return r.Class == d.Class })
	})
}

// ReclaimAll is Reclaim for every borrower of those reservations, among which may be
// [api.SlurmReservation]. id is that of the reclaim.
func (r *Registry) ReclaimAll(ctx context.Context, id string, reservations []string, hold time.Duration) (api.Reclaim, error) {
	reclaim := api.Reclaim{Demand: api.Demand{ID: id}, All: true, Reservations: reservations}
	return r.addReclaim(ctx, reclaim, hold, func(api.Report, *api.Reclaim) error { return nil })
}

// addReclaim has plan complete the reclaim and name its victims, or refuse it.
func (r *Registry) addReclaim(ctx context.Context, reclaim api.Reclaim, hold time.Duration, plan func(api.Report, *api.Reclaim) error) (api.Reclaim, error) {
	if !api.ValidID(reclaim.ID) {
		return api.Reclaim{}, fmt.Errorf("%.80q cannot be the id of a reclaim", reclaim.ID)
	} else if r.state.dir == "" {
		return api.Reclaim{}, errNoStateDir
	}
	err := r.transactOnState(ctx, func() (deedsChange, error) {
		stored := r.reclaims()
		if i := slices.IndexFunc(stored, func(other api.Reclaim) bool { return other.ID == reclaim.ID }); i >= 0 {
			reclaim = stored[i]
			return nil, nil
		}
		change := reclaimChange{expired: r.expired(), replaced: reclaimsFor(api.Holder{Framework: reclaim.Framework, Task: reclaim.Task}, stored)}
		if !reclaim.Empty() || reclaim.All {
			s := r.survey()
			reclaim = s.planReclaim(reclaim, cmp.Or(hold, ownersTurn), plan)
			change.added = new(reclaim)
			if reclaim.Task == "" {
				change.endedHolds = holdsWithin(reclaim.Reservations, s.reclaims)
			}
		}
		return change.apply, nil
	})
	return reclaim, err
}

// planReclaim gives the reclaim its state and its times.
func (s *survey) planReclaim(reclaim api.Reclaim, hold time.Duration, plan func(api.Report, *api.Reclaim) error) api.Reclaim {
	now := deadline(0)
	if err := plan(s.report(), &reclaim); err != nil {
		return api.Reclaim{Demand: reclaim.Demand, Framework: reclaim.Framework, State: api.Refused, Reason: err.Error(), Since: now, Until: now.Add(refusalLife)}
	}
	reclaim.State, reclaim.Since, reclaim.By = api.Evicting, now, now
	for _, b := range s.borrowers {
		if eviction, _ := s.wantBack(reclaim, b, s.slurm.loan()); eviction.By.After(reclaim.By) {
			reclaim.By = eviction.By
		}
	}
	reclaim.Until = reclaim.By.Add(hold)
	return reclaim
}

// reclaimChange is what one demand does to the state folder.
type reclaimChange struct {
	expired expired
	// added is nil for a demand that asks for nothing.
	added *api.Reclaim
	// replaced are the earlier reclaims for its task. endedHolds go only if it is added.
	replaced, endedHolds []string
}

// apply adds before it removes, so that no borrower slips in between.
func (c reclaimChange) apply(folder deeds.Folder) (err error) {
	folder.RemoveReclaims(c.expired.reclaims)
	if c.added != nil {
		err = folder.AddReclaim(*c.added)
	}
	if err == nil {
		folder.RemoveReclaims(c.endedHolds)
	}
	folder.RemoveReclaims(c.replaced)
	c.expired.removeReservations(folder)
	return err
}

// holdsWithin finds the reclaims for no task that only hold some of those reservations.
func holdsWithin(reservations []string, reclaims []api.Reclaim) (ids []string) {
	for _, reclaim := range reclaims {
		beyond := slices.ContainsFunc(reclaim.Reservations, func(id string) bool { return !slices.Contains(reservations, id) })
		if reclaim.Task == "" && reclaim.State == api.Ready && !beyond {
			ids = append(ids, reclaim.ID)
		}
	}
	return ids
}

// reclaimsFor finds those for a task.
func reclaimsFor(holder api.Holder, reclaims []api.Reclaim) (ids []string) {
	for _, reclaim := range reclaims {
		if reclaim.Task != "" && reclaim.Task == holder.Task && reclaim.Framework == holder.Framework {
			ids = append(ids, reclaim.ID)
		}
	}
	return ids
}

// holdTimes has, by id, the reclaims whose hold this registry has started early.
// They count from then on, whenever their files are written.
type holdTimes map[string]api.Reclaim

func (h holdTimes) forgetAllBut(stored []api.Reclaim) {
	maps.DeleteFunc(h, func(id string, started api.Reclaim) bool {
		return !slices.ContainsFunc(stored, func(r api.Reclaim) bool { return r.ID == id && r.Since.Equal(started.Since) && r.By.After(started.By) })
	})
}

// reclaims are the stored ones, with their holds as they are now. The caller holds the lock.
func (r *Registry) reclaims() []api.Reclaim {
	all := slices.Clone(r.stored.deeds.Reclaims)
	for i := range all {
		if started, early := r.holds[all[i].ID]; early {
			all[i] = started
		}
	}
	return all
}

// startHolds has each hold count from now, if the victims have left early. It reports
// whether there was one. The caller holds the lock.
func (r *Registry) startHolds(s *survey) (started bool) {
	now := deadline(0)
	for _, reclaim := range s.reclaims {
		if reclaim.State != api.Ready || !reclaim.By.After(now) || s.blind != "" {
			continue
		}
		reclaim.By, reclaim.Until = now, now.Add(reclaim.Until.Sub(reclaim.By))
		r.holds[reclaim.ID], started = reclaim, true
		r.state.later.Add("reclaim "+reclaim.ID, func() error {
			_ = deeds.In(r.state.dir).ReplaceReclaim(reclaim) // or else another registry does
			return nil
		})
	}
	return started
}
