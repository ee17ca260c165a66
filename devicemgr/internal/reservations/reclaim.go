package reservations

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/reservationstore"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

// refusalLife is how long reports show a reclaim that holds nothing.
const refusalLife = 5 * time.Second

// CheckReclaim fails if no reclaim of that id could be stored. It needs no lock.
func (m *Manager) CheckReclaim(id string) error {
	if !api.ValidID(id) {
		return fmt.Errorf("%.80q cannot be the id of a reclaim", id)
	} else if m.state.Path == "" {
		return errNoStateDir
	}
	return nil
}

// PlanReclaim completes a new reclaim, and returns the change that stores it. s and
// report are the host as it is now. A reclaim that is stored already stays as it is.
func (m *Manager) PlanReclaim(reclaim api.Reclaim, hold time.Duration, s *State, report api.Report) (api.Reclaim, statedir.Change) {
	stored := m.reclaims()
	if i := slices.IndexFunc(stored, func(other api.Reclaim) bool { return other.ID == reclaim.ID }); i >= 0 {
		return stored[i], nil
	}
	expiredReservations, expiredReclaims := m.expired()
	replaced := reclaimsFor(api.Holder{Framework: reclaim.Framework, Task: reclaim.Task}, stored)
	asks := !reclaim.Empty() || reclaim.All
	if !reclaim.All {
		report.Reclaims = qualifyTasks(report.Reclaims, reclaim)
	}
	var endedHolds []string
	if asks {
		reclaim = s.plan(reclaim, cmp.Or(hold, ownersTurn), report)
	}
	if asks && reclaim.Task == "" {
		endedHolds = holdsWithin(reclaim.Reservations, report.Reclaims)
	}
	// The change adds before it removes, so that no borrower slips in between.
	return reclaim, func(folder reservationstore.Folder) (err error) {
		folder.RemoveReclaims(expiredReclaims)
		if asks {
			err = folder.AddReclaim(reclaim)
		}
		if err == nil {
			folder.RemoveReclaims(endedHolds)
		}
		folder.RemoveReclaims(replaced)
		folder.RemoveReservations(expiredReservations)
		return err
	}
}

// qualifyTasks tells the task of a reclaim from those of other frameworks that have the same id.
func qualifyTasks(others []api.Reclaim, reclaim api.Reclaim) []api.Reclaim {
	others = slices.Clone(others)
	for i, other := range others {
		if other.Task == reclaim.Task && other.Framework != reclaim.Framework {
			others[i].Task += "/" + other.Framework
		}
	}
	return others
}

// plan gives a reclaim its victims, its state and its times, or refuses it.
func (s *State) plan(reclaim api.Reclaim, hold time.Duration, report api.Report) api.Reclaim {
	now := deadline(s.now, 0)
	if !reclaim.All {
		if err := chooseVictims(&reclaim, report); err != nil {
			return api.Reclaim{Demand: reclaim.Demand, Framework: reclaim.Framework, State: api.Refused, Reason: err.Error(), Since: now, Until: now.Add(refusalLife)}
		}
	}
	reclaim.State = api.Evicting
	reclaim.Since, reclaim.By = now, now
	for _, b := range s.Borrowers {
		if eviction, _ := s.evictionFor(reclaim, b); eviction.By.After(reclaim.By) {
			reclaim.By = eviction.By
		}
	}
	reclaim.Until = reclaim.By.Add(hold)
	return reclaim
}

// chooseVictims also chooses the reservations that are not to be lent meanwhile.
func chooseVictims(reclaim *api.Reclaim, report api.Report) error {
	demand := reclaim.Demand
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
}

// isRoomSpare reports whether the demand has its cpus and memory with no borrower's.
func isRoomSpare(report api.Report, demand api.Demand) bool {
	report.Borrowers = nil
	demand.Devices = nil
	_, err := report.Victims(demand)
	return err == nil
}

// concerns is false for a reservation that has none of the demand's classes.
func concerns(reservation api.Reservation, demand api.Demand, devices []api.Device) bool {
	return slices.ContainsFunc(devices, func(d api.Device) bool {
		return reservation.Covers(d) && slices.ContainsFunc(demand.Devices, func(r api.Request) bool { return r.Class == d.Class })
	})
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

// EndReclaims returns the change that ends the reclaims which these tasks were waiting for.
func (m *Manager) EndReclaims(tasks []api.Holder) statedir.Change {
	var ended []string
	for _, task := range tasks {
		ended = append(ended, reclaimsFor(task, m.state.View().Reclaims)...)
	}
	if len(ended) == 0 {
		return nil
	}
	return func(folder reservationstore.Folder) error {
		folder.RemoveReclaims(ended)
		return nil
	}
}

// reclaims are the stored ones, with their holds as they are now.
func (m *Manager) reclaims() []api.Reclaim {
	all := slices.Clone(m.state.View().Reclaims)
	for i := range all {
		if early, ok := m.earlyHolds[all[i].ID]; ok && supersedes(early, all[i]) {
			all[i] = early
		}
	}
	return all
}

// supersedes reports whether early is the stored reclaim with an earlier hold.
func supersedes(early, stored api.Reclaim) bool {
	return stored.ID == early.ID && stored.Since.Equal(early.Since) && stored.By.After(early.By)
}

// StartHolds has each hold count from now, if the victims have left early. It reports
// whether there was one.
func (m *Manager) StartHolds(s *State) (started bool) {
	maps.DeleteFunc(m.earlyHolds, func(_ string, early api.Reclaim) bool {
		return !slices.ContainsFunc(m.state.View().Reclaims, func(stored api.Reclaim) bool { return supersedes(early, stored) })
	})
	now := deadline(s.now, 0)
	for _, reclaim := range s.Reclaims {
		if reclaim.State != api.Ready || !reclaim.By.After(now) {
			continue
		}
		reclaim.Until = now.Add(reclaim.Until.Sub(reclaim.By))
		reclaim.By = now
		m.earlyHolds[reclaim.ID] = reclaim
		started = true
		m.state.Background.Add("reclaim "+reclaim.ID, func() error {
			_ = reservationstore.In(m.state.Path).ReplaceReclaim(reclaim) // or else another registry does
			return nil
		})
	}
	return started
}
