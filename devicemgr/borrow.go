package devicemgr

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// newTenancy is nil for a task that cannot be evicted.
func newTenancy(want Want) *ledger.Tenancy {
	if !want.Claimant.BestEffort {
		return nil
	}
	return &ledger.Tenancy{
		ID: strings.ToLower(rand.Text()[:12]), Claimant: want.Claimant, CPUs: want.CPUs, Mem: want.Mem, Unfenced: want.Unfenced,
		Since: time.Now().Truncate(time.Microsecond).UTC(),
	}
}

// admit decides whether the tasks may be on the node, devices aside.
func (s *survey) admit(wants []Want) error {
	var cpus, mem float64
	for _, want := range wants {
		if err := api.Admit(s.reservations, want.Claimant); err != nil {
			return err
		}
		cpus, mem = cpus+want.CPUs, mem+want.Mem
	}
	if !slices.ContainsFunc(wants, func(w Want) bool { return w.Unfenced }) {
		return nil
	}
	for _, t := range s.tenants {
		if t.Unfenced {
			cpus, mem = cpus+t.CPUs, mem+t.Mem
		}
	}
	starting := slices.ContainsFunc(s.reclaims, func(r api.Reclaim) bool { return slices.Contains(r.Reservations, api.SlurmReservation) })
	if loan := s.slurm.loan(); loan == nil || starting || cpus > float64(loan.Idle.CPUs)+0.0005 || mem > float64(loan.Idle.Mem)+0.0005 {
		return fmt.Errorf("the node is %w: Slurm has no more to lend", api.ErrReserved)
	}
	return nil
}

// chooseAmong has a best-effort task borrow only if it must. The error wraps
// [api.ErrReserved] too if nothing but reservations are in the way.
func (s *survey) chooseAmong(devices []api.Device, wants []Want) (picks [][]string, err error) {
	if len(s.reservations) == 0 {
		return s.match(devices, wants)
	}
	for _, borrow := range []bool{false, true} {
		open := slices.Clone(devices)
		for i, d := range open {
			// All that ask for its class must be let in, since any of them may get it.
			for _, want := range wants {
				want.Claimant.BestEffort = want.Claimant.BestEffort && borrow
				if slices.ContainsFunc(want.Requests, func(r api.Request) bool { return r.Class == d.Class }) {
					if open[i] = api.DevicesFor(devices[i:i+1], s.reservations, want.Claimant)[0]; open[i].State != api.Free {
						break
					}
				}
			}
		}
		if picks, err = s.match(open, wants); err == nil {
			return picks, nil
		}
	}
	for i, d := range devices {
		if d.State == api.Reserved {
			devices[i].State = api.Free
		}
	}
	if _, unreserved := s.match(devices, wants); unreserved == nil {
		err = reservedError{err}
	}
	return nil, err
}

type reservedError struct{ error }

func (e reservedError) Is(target error) bool {
	return target == api.ErrReserved || errors.Is(e.error, target)
}

// Loan returns the ids of the reservations that the claim's task borrows from, and
// the least time that any of them would give it to go.
func (c *Claim) Loan() (reservations []string, maxWait time.Duration) {
	report, _ := c.registry.Snapshot()
	var waits []api.Duration
	for _, b := range report.Borrowers {
		if b.ID == c.tenantID {
			reservations = b.Reservations
		}
	}
	for _, r := range report.Reservations {
		if slices.Contains(reservations, r.ID) {
			waits = append(waits, r.MaxWait)
		}
	}
	if loan := (slurm{load: report.Slurm}).loan(); loan != nil && slices.Contains(reservations, api.SlurmReservation) {
		waits = append(waits, loan.MaxWait)
	}
	if waits == nil {
		return nil, 0
	}
	return reservations, time.Duration(slices.Min(waits))
}

// Evicted delivers an eviction, and another whenever the time that is left shrinks.
func (c *Claim) Evicted() <-chan Eviction { return c.evicted }

// evict reports whether that is news. The caller holds the lock.
func (c *Claim) evict(eviction Eviction) bool {
	if c.tenancy.Leaving && !eviction.By.Before(c.by) {
		return false
	}
	select {
	case <-c.evicted:
	default:
	}
	c.tenancy.Leaving, c.by = true, eviction.By
	c.evicted <- eviction
	return true
}

// evictOwn passes on the evictions of this registry's tasks. The caller holds the lock.
func (r *Registry) evictOwn(e estate) {
	var news bool
	for _, c := range r.claims {
		if eviction, evicted := e.evictions[c.tenantID]; evicted && c.tenancy != nil {
			news = c.evict(eviction) || news
		}
	}
	if news {
		_ = r.save() // reported, and tried again
	}
}
