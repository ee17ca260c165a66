package api

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/preempt"
)

// Borrower is a best-effort task that uses what is someone else's.
type Borrower struct {
	// ID is the host's own name for this run of the task.
	ID     string `json:"id"`
	Holder Holder `json:"holder"`
	// Reservations are the ids of those that it borrows from.
	Reservations []string `json:"reservations"`
	CPUs         float64  `json:"cpus"`
	// Mem is in MiB.
	Mem   float64   `json:"mem"`
	Since time.Time `json:"since"`
	// Leaving is true once it is being preempted.
	Leaving bool `json:"leaving,omitzero"`
}

// Demand is what an owner wants back, for one task.
type Demand struct {
	// ID is new for each demand. One that the host has seen is ignored.
	ID    string   `json:"id"`
	Owner Claimant `json:"owner"`
	// Reservation, if set, limits preemption to the borrowers of that reservation.
	Reservation string `json:"reservation,omitzero"`
	// Task is the id that it will be launched with, which ends the reclaim. So does
	// the next demand for that task, which may ask for nothing.
	Task    string    `json:"task,omitzero"`
	Devices []Request `json:"devices,omitempty"`
	// CPUs and Mem are what the task needs. SpareCPUs and SpareMem are what Mesos
	// offers now, on which the tasks of other demands may be counting too.
	CPUs      float64 `json:"cpus,omitzero"`
	Mem       float64 `json:"mem,omitzero"`
	SpareCPUs float64 `json:"spare_cpus,omitzero"`
	SpareMem  float64 `json:"spare_mem,omitzero"`
}

// Reclaim is a host's answer to a demand.
type Reclaim struct {
	Demand
	Framework string       `json:"framework,omitzero"`
	State     ReclaimState `json:"state"`
	// Reason is why it was refused.
	Reason string `json:"reason,omitzero"`
	// Reservations are not lent during the reclaim, which lasts from Since to Until at
	// most. With Room it frees cpus or memory, and the node admits only the owners.
	Reservations []string  `json:"reservations,omitempty"`
	Room         bool      `json:"room,omitzero"`
	Since        time.Time `json:"since"`
	Until        time.Time `json:"until"`
	// Victims are the ids of the borrowers to preempt, each within its max_wait and
	// all by By. With All, every borrower of those reservations is one.
	Victims []string  `json:"victims,omitempty"`
	All     bool      `json:"all,omitzero"`
	By      time.Time `json:"by,omitzero"`
}

// ReclaimState says how far a [Reclaim] is.
type ReclaimState string

// The states of a reclaim.
const (
	Evicting ReclaimState = "evicting"
	Ready    ReclaimState = "ready"
	Refused  ReclaimState = "refused"
)

// Empty reports whether it asks for nothing.
func (d Demand) Empty() bool { return len(d.Devices) == 0 && d.CPUs == 0 && d.Mem == 0 }

func (d Demand) check() error {
	if !ValidID(d.ID) {
		return fmt.Errorf("id: %.80q is not a name: use only A-Za-z0-9._-", d.ID)
	} else if min(d.CPUs, d.Mem, d.SpareCPUs, d.SpareMem) < 0 {
		return errors.New("cpus and mem cannot be negative")
	}
	return Spec{Devices: d.Devices}.check()
}

// Check says what is wrong with a reclaim that was read from a file, if anything.
func (r Reclaim) Check() error {
	switch {
	case !ValidID(r.ID):
		return fmt.Errorf("%.80q cannot be its id", r.ID)
	case r.State != Evicting && r.State != Ready && r.State != Refused:
		return fmt.Errorf("state: %.80q is not one", r.State)
	case min(r.CPUs, r.Mem, r.SpareCPUs, r.SpareMem) < 0:
		return errors.New("cpus and mem cannot be negative")
	case len(r.Devices) > maxRequests:
		return fmt.Errorf("devices: %d requests, and the limit is %d", len(r.Devices), maxRequests)
	}
	for i, request := range r.Devices {
		// The tasks of a group may name the same shared device.
		if err := request.check(map[string]bool{}); err != nil {
			return fmt.Errorf("devices[%d].%w", i, err)
		}
	}
	return nil
}

// Takes reports whether the demand may preempt the borrowers of a reservation.
func (d Demand) Takes(r Reservation) bool {
	return r.Owns(d.Owner) && r.Phase != Ahead && (d.Reservation == "" || d.Reservation == r.ID)
}

// Victims returns the borrowers to preempt for a demand: those that are leaving
// anyway, and as few more as will do, the youngest first.
// It leaves enough for the tasks of other reclaims too.
func (r Report) Victims(demand Demand) ([]Borrower, error) {
	var owned []string
	for _, reservation := range r.Reservations {
		if demand.Takes(reservation) {
			owned = append(owned, reservation.ID)
		}
	}
	if owned == nil {
		return nil, errors.New("no reservation of that owner's is in force")
	}
	isOwned := func(id string) bool { return slices.Contains(owned, id) }
	tasks := [][]Request{demand.Devices}
	others := slices.DeleteFunc(slices.Clone(r.Reclaims), func(c Reclaim) bool { return c.Task == "" || c.Task == demand.Task || c.State == Refused })
	for _, other := range others {
		if slices.ContainsFunc(other.Reservations, isOwned) {
			tasks = append(tasks, other.Devices)
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(r.Borrowers), func(b Borrower) bool { return !slices.ContainsFunc(b.Reservations, isOwned) })
	unmet := func(gone []Borrower) error {
		if len(demand.Devices) == 0 {
			return nil
		}
		_, err := Match(DevicesFor(without(r.Devices, gone), r.Reservations, demand.Owner), tasks...)
		return err
	}
	if err := unmet(candidates); err != nil {
		return nil, fmt.Errorf("even with no borrower, %w", err)
	}
	cpus := toGiveUp(demand.CPUs, demand.SpareCPUs, others, candidates, func(cpus, _ float64) float64 { return cpus })
	mem := toGiveUp(demand.Mem, demand.SpareMem, others, candidates, func(_, mem float64) float64 { return mem })
	victims, enough := preempt.Fewest(candidates, Borrower.task, cpus, mem, func(gone []Borrower) bool { return unmet(gone) == nil })
	if !enough {
		return nil, fmt.Errorf("the borrowers do not have %g cpus and %g MiB", cpus, mem)
	}
	return victims, nil
}

// toGiveUp is how much of one resource borrowers must give up, those who are leaving
// included. Other reclaims count on their victims first, and then on what is spare.
func toGiveUp(need, spare float64, others []Reclaim, borrowers []Borrower, amount func(cpus, mem float64) float64) float64 {
	leaving := func(among func(Borrower) bool) (sum float64) {
		for _, b := range borrowers {
			if b.Leaving && among(b) {
				sum += amount(b.CPUs, b.Mem)
			}
		}
		return sum
	}
	var theirs, awaited float64
	for _, other := range others {
		needed := amount(other.CPUs, other.Mem)
		theirs += needed
		awaited += min(needed, leaving(func(b Borrower) bool { return slices.Contains(other.Victims, b.ID) }))
	}
	awaited = min(awaited, leaving(func(Borrower) bool { return true }))
	return max(need+min(awaited, theirs-spare), 0)
}

func (b Borrower) task() preempt.Task {
	return preempt.Task{ID: b.ID, CPUs: b.CPUs, Mem: b.Mem, Since: b.Since, Leaving: b.Leaving}
}

// without returns the devices as they will be when those borrowers are gone.
func without(devices []Device, gone []Borrower) []Device {
	devices = slices.Clone(devices)
	for i := range devices {
		d := &devices[i]
		left := slices.DeleteFunc(slices.Clone(d.Holders), func(h Holder) bool {
			h.Offered = false
			return slices.ContainsFunc(gone, func(b Borrower) bool { return b.Holder == h })
		})
		if d.State == Claimed && len(left) < len(d.Holders) && len(left) < d.Shares {
			d.State, d.Reason = Free, ""
		}
		d.Holders = left
	}
	return devices
}
