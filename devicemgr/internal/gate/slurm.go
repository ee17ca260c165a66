package gate

import (
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
	"github.com/hotbay/hotbay/internal/leaf/preempt"
)

// tolerance is half of the smallest amount that Mesos counts.
const tolerance = 0.0005

// Slurm withholds the devices that Slurm has allocated, and is the [reservations.Lender]
// of what it leaves idle. The zero value is a host without Slurm.
type Slurm struct {
	Load *api.SlurmLoad
	// Allocated gives a device's state in Slurm. Needed is the same without the placeholders.
	Allocated, Needed api.StateFunc
}

// Check is its gate.
func (g Slurm) Check(d *api.Device, _ *device.Card) (api.State, string) {
	if g.Allocated == nil {
		return api.Free, ""
	}
	return g.Allocated(*d)
}

// HasJobOn reports whether a job other than a placeholder has the card.
func (g Slurm) HasJobOn(c *device.Card) bool {
	if g.Needed == nil {
		return false
	}
	state, _ := g.Needed(api.Device{ID: c.ID, Class: c.Class, Nodes: c.Nodes, Attributes: c.Attributes})
	return state == api.Slurm
}

// loan is nil unless Slurm lends.
func (g Slurm) loan() *api.SlurmLoan {
	if g.Load == nil || g.Load.Node == nil {
		return nil
	}
	return g.Load.Node.Loan
}

// Terms implements [reservations.Lender].
func (g Slurm) Terms() (terms api.Reservation, reason string) {
	terms.ID = api.SlurmReservation
	if loan := g.loan(); loan != nil {
		terms.Lend, terms.MaxWait = true, loan.MaxWait
	}
	return terms, "Slurm is starting a job"
}

// Admit implements [reservations.Lender].
func (g Slurm) Admit(s *reservations.State, cpus, mem float64) error {
	for _, claim := range s.Tenants {
		if claim.Tenancy.Unfenced {
			cpus += claim.Tenancy.CPUs
			mem += claim.Tenancy.Mem
		}
	}
	starting := slices.ContainsFunc(s.Reclaims, func(r api.Reclaim) bool { return slices.Contains(r.Reservations, api.SlurmReservation) })
	if loan := g.loan(); loan == nil || starting || cpus > float64(loan.Idle.CPUs)+tolerance || mem > float64(loan.Idle.Mem)+tolerance {
		return fmt.Errorf("the node is %w: Slurm has no more to lend", api.ErrReserved)
	}
	return nil
}

// Evict evicts those who have a job's device, and as few more as will leave room for
// the jobs. While Slurm does not answer, all run on.
func (g Slurm) Evict(s *reservations.State) {
	loan := g.loan()
	if loan == nil || g.Load.Node.State == string(api.Unknown) {
		return
	}
	terms, _ := g.Terms()
	var unfenced []preempt.Task
	cpus, mem := -float64(loan.Idle.CPUs), -float64(loan.Idle.Mem)
	for _, claim := range s.Tenants {
		t := claim.Tenancy
		if !t.Unfenced {
			continue
		}
		task := preempt.Task{ID: t.ID, CPUs: t.CPUs, Mem: t.Mem, Since: t.Since, Leaving: t.Leaving}
		for _, d := range claim.Devices {
			if state, reason := g.Needed(d.API()); state != api.Free {
				s.Evict(t.ID, terms, fmt.Sprintf("Slurm needs %s: %s", d.ID, reason))
				task.Leaving = true
			}
		}
		unfenced = append(unfenced, task)
		cpus += t.CPUs
		mem += t.Mem
	}
	if cpus > tolerance || mem > tolerance {
		victims, _ := preempt.Fewest(unfenced, func(t preempt.Task) preempt.Task { return t }, cpus, mem, nil) // all of them always do
		for _, victim := range victims {
			s.Evict(victim.ID, terms, "Slurm needs its cpus or memory")
		}
	}
}
