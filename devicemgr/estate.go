package devicemgr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/internal/leaf/preempt"
)

const (
	// ownersTurn is how long a reservation is not lent once its borrowers must be
	// gone, so that its owner can get in.
	ownersTurn = 30 * time.Second
	// windowLead is how long before a window its borrowers are killed at the latest.
	windowLead = time.Second
)

// Eviction tells a best-effort task to go.
type Eviction struct {
	// Reservation is an id, and Reason a sentence that names it.
	Reservation, Reason string
	// By is when the task must be killed, if it has not left.
	By time.Time
}

// estate is who owns what at one moment, who has borrowed it, and who has to go.
// Every registry on a host comes to the same, and each evicts its own tasks.
type estate struct {
	reservations []api.Reservation
	reclaims     []api.Reclaim
	borrowers    []api.Borrower
	// evictions are by borrower.
	evictions map[string]Eviction
}

// tenant is a best-effort task, whether it borrows or not.
type tenant struct {
	ledger.Tenancy
	holder  api.Holder
	devices []api.Device
}

func tenantOf(claim ledger.Claim) tenant {
	t := tenant{Tenancy: *claim.Tenancy, holder: claim.Holder}
	for _, d := range claim.Devices {
		t.devices = append(t.devices, api.Device{ID: d.ID, Class: d.Class, Nodes: d.Nodes})
	}
	return t
}

// surveyEstate must follow every addClaim. The caller holds the lock.
func (r *Registry) surveyEstate(s *survey) {
	e := &s.estate
	e.evictions = map[string]Eviction{}
	for _, reclaim := range r.reclaims() {
		if r.before(reclaim.Until) {
			e.reclaims = append(e.reclaims, reclaim)
		}
	}
	earlier, rooms := newOverlaps(r.report.Devices), roomsOf(e.reclaims)
	for _, reservation := range slices.Concat(r.configured, r.stored.deeds.Reservations) {
		if !reservation.Until.IsZero() && !r.before(reservation.Until) {
			continue
		} else if err := earlier.conflict(reservation); err != nil {
			s.addProblem("reservations", fmt.Sprintf("%s: %v; what both cover goes only to a task that each lets in", reservation.ID, err))
		}
		earlier.add(reservation)
		room, reclaimed := rooms[reservation.ID]
		reservation.Phase, reservation.Room = r.phaseOf(reservation, reclaimed), room
		reservation.Aliases = aliasesOf(reservation, s.all, s.otherIDs)
		e.reservations = append(e.reservations, reservation)
	}
	for _, t := range s.tenants {
		r.addBorrower(e, t)
	}
	e.followReclaims(s.slurm.loan())
	e.yieldToSlurm(s.tenants, s.slurm)
	for i, b := range e.borrowers {
		_, evicted := e.evictions[b.ID]
		e.borrowers[i].Leaving = b.Leaving || evicted
	}
	slices.SortFunc(e.borrowers, func(a, b api.Borrower) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })

	// What cannot be read may cover anything. It evicts nobody.
	for _, id := range slices.Sorted(maps.Keys(r.stored.deeds.Unreadable)) {
		s.addProblem("reservations", fmt.Sprintf("%v; no task starts until it is mended or cancelled", r.stored.deeds.Unreadable[id]))
		e.reservations = append(e.reservations, api.Reservation{ID: id, Node: true, Phase: api.Kept})
	}
	if s.stall != nil {
		s.addProblem("state_dir", fmt.Sprintf("%v; no task starts until it does", s.stall))
		e.reservations = append(e.reservations, api.Reservation{ID: deeds.Unknown, Node: true, Phase: api.Kept})
	}
}

// roomsOf has the id of each reservation that is being reclaimed, and whether that
// is for its cpus or memory.
func roomsOf(reclaims []api.Reclaim) map[string]bool {
	rooms := map[string]bool{}
	for _, reclaim := range reclaims {
		for _, id := range reclaim.Reservations {
			rooms[id] = rooms[id] || reclaim.Room
		}
	}
	return rooms
}

// aliasesOf finds the cards that are not covered, and are the same as one that is,
// or may have had one of its ids.
func aliasesOf(reservation api.Reservation, cards []card, otherIDs map[string][]string) (ids []string) {
	covers := func(c card) bool { return reservation.Covers(api.Device{ID: c.ID, Class: c.Class}) }
	covered := map[string]bool{}
	for _, c := range cards {
		renamed := !covers(c) && slices.ContainsFunc(otherIDs[c.ID], func(id string) bool { return slices.Contains(reservation.Devices, id) })
		if renamed {
			ids = append(ids, c.ID)
		}
		if (covers(c) || renamed) && !c.absent && !reservation.Node {
			for _, key := range c.keys() {
				covered[key] = true
			}
		}
	}
	for _, c := range cards {
		if !covers(c) && slices.ContainsFunc(c.keys(), func(key string) bool { return covered[key] }) {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// lastCall is when the borrowers of an advance reservation are told to go.
func lastCall(r api.Reservation) time.Time { return r.From.Add(-windowLead - time.Duration(r.MaxWait)) }

func (r *Registry) phaseOf(reservation api.Reservation, reclaimed bool) api.Phase {
	switch advance := !reservation.From.IsZero(); {
	case advance && r.before(lastCall(reservation)):
		return api.Ahead
	case !reservation.Lend, advance && r.before(reservation.From.Add(ownersTurn)):
		return api.Kept
	case reclaimed:
		return api.Kept
	default:
		return api.Lent
	}
}

// addBorrower also evicts it from a window that is opening, and from a reservation
// that is not lent, which it can be in only if it came first.
func (r *Registry) addBorrower(e *estate, t tenant) {
	b := api.Borrower{ID: t.ID, Holder: t.holder, CPUs: t.CPUs, Mem: t.Mem, Since: t.Since, Leaving: t.Leaving}
	for _, reservation := range e.reservations {
		if reservation.Owns(t.Claimant) || !reservation.Node && !slices.ContainsFunc(t.devices, reservation.Covers) {
			continue
		}
		b.Reservations = append(b.Reservations, reservation.ID)
		switch {
		case reservation.Phase == api.Ahead:
		case t.Since.Before(reservation.From) && r.before(reservation.From):
			e.evict(b, Eviction{reservation.ID, reservation.String() + " opens at " + reservation.From.Format(time.RFC3339), reservation.From.Add(-windowLead)})
		case !reservation.Lend:
			e.evict(b, Eviction{reservation.ID, reservation.String() + " is not lent", deadline(reservation.MaxWait)})
		}
	}
	if t.Unfenced {
		b.Reservations = append(b.Reservations, api.SlurmReservation)
	}
	if b.Reservations != nil {
		e.borrowers = append(e.borrowers, b)
	}
}

// deadline keeps a little of max_wait back, for the kill itself.
func deadline(maxWait api.Duration) time.Time { return deadlineFrom(time.Now(), maxWait) }

func deadlineFrom(since time.Time, maxWait api.Duration) time.Time {
	wait := time.Duration(maxWait)
	return since.Add(wait - min(wait/10, time.Second)).Truncate(time.Millisecond).UTC()
}

// evict keeps the eviction that leaves less time.
func (e *estate) evict(b api.Borrower, eviction Eviction) {
	if earlier, evicted := e.evictions[b.ID]; !evicted || eviction.By.Before(earlier.By) {
		e.evictions[b.ID] = eviction
	}
}

func (e *estate) followReclaims(loan *api.SlurmLoan) {
	for i := range e.reclaims {
		reclaim := &e.reclaims[i]
		if reclaim.State != api.Evicting {
			continue
		}
		reclaim.State = api.Ready
		for _, b := range e.borrowers {
			if eviction, evicted := e.wantBack(*reclaim, b, loan); evicted {
				reclaim.State = api.Evicting
				e.evict(b, eviction)
			}
		}
	}
}

// wantBack gives a victim the least max_wait of the reclaim's reservations that it borrows from.
func (e *estate) wantBack(reclaim api.Reclaim, b api.Borrower, loan *api.SlurmLoan) (first Eviction, evicted bool) {
	for _, id := range b.Reservations {
		if !slices.Contains(reclaim.Reservations, id) || !reclaim.All && !slices.Contains(reclaim.Victims, b.ID) {
			continue
		}
		reason, maxWait := "Slurm is starting a job", cmp.Or(loan, new(api.SlurmLoan)).MaxWait
		if i := slices.IndexFunc(e.reservations, func(r api.Reservation) bool { return r.ID == id }); i >= 0 {
			reason, maxWait = e.reservations[i].String()+" is wanted back", e.reservations[i].MaxWait
		}
		if by := deadlineFrom(reclaim.Since, maxWait); !evicted || by.Before(first.By) {
			first, evicted = Eviction{id, reason, by}, true
		}
	}
	return first, evicted
}

// yieldToSlurm evicts those who have a job's device, and as few more as will leave
// room for the jobs. While Slurm does not answer, all run on.
func (e *estate) yieldToSlurm(tenants []tenant, s slurm) {
	loan := s.loan()
	if loan == nil || s.load.Node.State == string(api.Unknown) {
		return
	}
	var unfenced []api.Borrower
	cpus, mem := -float64(loan.Idle.CPUs), -float64(loan.Idle.Mem)
	for _, t := range tenants {
		if !t.Unfenced {
			continue
		}
		b := e.borrowers[slices.IndexFunc(e.borrowers, func(b api.Borrower) bool { return b.ID == t.ID })]
		for _, d := range t.devices {
			if state, reason := s.jobs(d); state != api.Free {
				e.evict(b, Eviction{api.SlurmReservation, fmt.Sprintf("Slurm needs %s: %s", d.ID, reason), deadline(loan.MaxWait)})
				b.Leaving = true
			}
		}
		unfenced, cpus, mem = append(unfenced, b), cpus+b.CPUs, mem+b.Mem
	}
	if cpus > 0.0005 || mem > 0.0005 {
		describe := func(b api.Borrower) preempt.Task {
			return preempt.Task{ID: b.ID, CPUs: b.CPUs, Mem: b.Mem, Since: b.Since, Leaving: b.Leaving}
		}
		victims, _ := preempt.Fewest(unfenced, describe, cpus, mem, nil) // all of them always do
		for _, b := range victims {
			e.evict(b, Eviction{api.SlurmReservation, "Slurm needs its cpus or memory", deadline(loan.MaxWait)})
		}
	}
}
