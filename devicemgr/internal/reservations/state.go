package reservations

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/reservationstore"
)

const (
	// ownersTurn is how long a reservation is not lent once its borrowers must be
	// gone, so that its owner can get in.
	ownersTurn = 30 * time.Second
	// windowLead is how long before a window its borrowers are killed at the latest.
	windowLead = time.Second
)

// Eviction is devicemgr.Eviction, and converts to it.
type Eviction struct {
	Reservation, Reason string
	By                  time.Time
}

// Lender is a batch system that lends what its jobs leave idle to unfenced tasks.
type Lender interface {
	// Terms describes the loan as if it were a reservation, with a reason for taking it back.
	Terms() (loan api.Reservation, reason string)
	// Admit fails unless there is that much more to lend.
	Admit(s *State, cpus, mem float64) error
	// Evict calls s.Evict for the borrowers who are in the way of its jobs.
	Evict(s *State)
}

// State is who owns what at one moment, who has borrowed it, and who has to go.
// Every registry on a host comes to the same, and each evicts its own tasks.
type State struct {
	Reservations []api.Reservation
	Reclaims     []api.Reclaim
	Borrowers    []api.Borrower
	// Tenants are the claims of all best-effort tasks, whether they borrow or not.
	Tenants []ledger.Claim
	Lender  Lender
	Outside device.OutsideUses
	// Evictions are by borrower.
	Evictions map[string]Eviction
	Problems  []error
	// Expires, unless it is zero, is when time alone may change the state.
	Expires time.Time

	now time.Time
}

// Cards are what a state needs to know of the host's. They remember what has been
// worked out about them, so use them only while the reservations stay the same.
type Cards struct {
	All []device.Card
	// FormerIDs are from package naming.
	FormerIDs map[string][]string
	Outside   device.OutsideUses

	aliases map[int][]string
}

// NewCards keeps its arguments.
func NewCards(all []device.Card, formerIDs map[string][]string) *Cards {
	return &Cards{All: all, FormerIDs: formerIDs, Outside: device.FindOutsideUses(all), aliases: map[int][]string{}}
}

// aliasesOf is for the reservation at that place among all.
func (c *Cards) aliasesOf(place int, r api.Reservation) []string {
	ids, known := c.aliases[place]
	if !known {
		ids = aliasesOf(r, c.All, c.FormerIDs)
		c.aliases[place] = ids
	}
	return ids
}

// State works out the state for these cards and tenants.
func (m *Manager) State(cards *Cards, tenants []ledger.Claim, lender Lender) *State {
	s := &State{Tenants: tenants, Lender: lender, Outside: cards.Outside, Evictions: map[string]Eviction{}, now: time.Now()}
	stored := m.state.View()
	// rooms has each reservation that is being reclaimed, and whether that is for its cpus or memory.
	rooms := map[string]bool{}
	for _, reclaim := range m.reclaims() {
		if s.now.Before(reclaim.Until) {
			s.Reclaims = append(s.Reclaims, reclaim)
			s.Expires = monitor.Earliest(s.now, s.Expires, reclaim.Until)
			for _, id := range reclaim.Reservations {
				rooms[id] = rooms[id] || reclaim.Room
			}
		}
	}
	earlier := newOverlaps(m.listed())
	for i, r := range slices.Concat(m.configured, stored.Reservations) {
		if over(r, s.now) {
			continue
		} else if err := earlier.conflict(r); err != nil {
			s.Problems = append(s.Problems, fmt.Errorf("%s: %w; what both cover goes only to a task that each lets in", r.ID, err))
		}
		earlier.add(r)
		room, reclaimed := rooms[r.ID]
		r.Room = room
		r.Phase = phaseOf(r, reclaimed, s.now)
		r.Aliases = cards.aliasesOf(i, r)
		s.Reservations = append(s.Reservations, r)
		s.Expires = monitor.Earliest(s.now, s.Expires, evictionStart(r), r.From, r.From.Add(ownersTurn), r.Until)
	}
	s.findBorrowers()

	// What cannot be read may cover anything. It evicts nobody.
	for _, id := range slices.Sorted(maps.Keys(stored.Unreadable)) {
		s.Problems = append(s.Problems, fmt.Errorf("%w; no task starts until it is mended or cancelled", stored.Unreadable[id]))
		s.Reservations = append(s.Reservations, api.Reservation{ID: id, Node: true, Phase: api.Kept})
	}
	return s
}

// ReserveAll keeps every task off the node, and evicts nobody. It is for while the
// reservations cannot be known.
func (s *State) ReserveAll() {
	s.Reservations = append(s.Reservations, api.Reservation{ID: reservationstore.Unknown, Node: true, Phase: api.Kept})
}

// aliasesOf finds the cards that are not covered, and are the same as one that is,
// or may have had one of its ids.
func aliasesOf(r api.Reservation, cards []device.Card, formerIDs map[string][]string) (ids []string) {
	covers := func(c *device.Card) bool { return r.Covers(api.Device{ID: c.ID, Class: c.Class}) }
	covered := map[string]bool{}
	for i := range cards {
		c := &cards[i]
		renamed := !covers(c) && slices.ContainsFunc(formerIDs[c.ID], func(id string) bool { return slices.Contains(r.Devices, id) })
		if renamed {
			ids = append(ids, c.ID)
		}
		if (covers(c) || renamed) && !c.Absent && !r.Node {
			for _, key := range c.Keys() {
				covered[key] = true
			}
		}
	}
	for i := range cards {
		if c := &cards[i]; !covers(c) && slices.ContainsFunc(c.Keys(), func(key string) bool { return covered[key] }) {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// evictionStart is when the borrowers of an advance reservation are told to go.
func evictionStart(r api.Reservation) time.Time {
	return r.From.Add(-windowLead - time.Duration(r.MaxWait))
}

func phaseOf(r api.Reservation, reclaimed bool, now time.Time) api.Phase {
	switch advance := !r.From.IsZero(); {
	case advance && now.Before(evictionStart(r)):
		return api.Ahead
	case !r.Lend, reclaimed, advance && now.Before(r.From.Add(ownersTurn)):
		return api.Kept
	default:
		return api.Lent
	}
}

// findBorrowers also decides which of them have to go.
func (s *State) findBorrowers() {
	for _, tenant := range s.Tenants {
		s.addBorrower(tenant)
	}
	for i := range s.Reclaims {
		if s.Reclaims[i].State == api.Evicting {
			s.evictVictims(&s.Reclaims[i])
		}
	}
	s.Lender.Evict(s)
	for i, b := range s.Borrowers {
		_, evicted := s.Evictions[b.ID]
		s.Borrowers[i].Leaving = b.Leaving || evicted
	}
	slices.SortFunc(s.Borrowers, func(a, b api.Borrower) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
}

// addBorrower also evicts it from a window that is opening, and from a reservation
// that is not lent, which it can be in only if it came first.
func (s *State) addBorrower(claim ledger.Claim) {
	t := claim.Tenancy
	b := api.Borrower{ID: t.ID, Holder: claim.Holder, CPUs: t.CPUs, Mem: t.Mem, Since: t.Since, Leaving: t.Leaving}
	for _, r := range s.Reservations {
		if r.Owns(t.Claimant) || !r.Node && !slices.ContainsFunc(claim.Devices, func(d ledger.Device) bool { return r.Covers(d.API()) }) {
			continue
		}
		b.Reservations = append(b.Reservations, r.ID)
		switch {
		case r.Phase == api.Ahead:
		case t.Since.Before(r.From) && s.now.Before(r.From):
			s.addEviction(b.ID, Eviction{r.ID, r.String() + " opens at " + r.From.Format(time.RFC3339), r.From.Add(-windowLead)})
		case !r.Lend:
			s.Evict(b.ID, r, r.String()+" is not lent")
		default:
			s.evictForOutsideUse(claim, r)
		}
	}
	if t.Unfenced {
		loan, _ := s.Lender.Terms()
		b.Reservations = append(b.Reservations, loan.ID)
	}
	if b.Reservations != nil {
		s.Borrowers = append(s.Borrowers, b)
	}
}

// evictForOutsideUse evicts a borrower from a device that someone has begun to use outside Hotbay.
func (s *State) evictForOutsideUse(claim ledger.Claim, from api.Reservation) {
	for _, d := range claim.Devices {
		if use := s.Outside.Of(d.ID, d.Keys); use != nil && use.Preempt && (from.Node || from.Covers(d.API())) {
			s.Evict(claim.Tenancy.ID, from, d.ID+" is "+device.DescribeUse(use))
		}
	}
}

// Evict gives a borrower the reservation's max_wait to go, from now.
func (s *State) Evict(borrower string, from api.Reservation, reason string) {
	s.addEviction(borrower, Eviction{from.ID, reason, deadline(s.now, from.MaxWait)})
}

// addEviction keeps the eviction that leaves less time.
func (s *State) addEviction(borrower string, eviction Eviction) {
	if earlier, evicted := s.Evictions[borrower]; !evicted || eviction.By.Before(earlier.By) {
		s.Evictions[borrower] = eviction
	}
}

// deadline keeps 10% of max_wait back, at most 1 s, for the kill itself.
func deadline(since time.Time, maxWait api.Duration) time.Time {
	wait := time.Duration(maxWait)
	return since.Add(wait - min(wait/10, time.Second)).Truncate(time.Millisecond).UTC()
}

// evictVictims makes a reclaim ready if it has none left.
func (s *State) evictVictims(reclaim *api.Reclaim) {
	reclaim.State = api.Ready
	for _, b := range s.Borrowers {
		if eviction, isVictim := s.evictionFor(*reclaim, b); isVictim {
			reclaim.State = api.Evicting
			s.addEviction(b.ID, eviction)
		}
	}
}

// evictionFor gives a victim the least max_wait of the reclaim's reservations that it borrows from.
func (s *State) evictionFor(reclaim api.Reclaim, b api.Borrower) (first Eviction, isVictim bool) {
	for _, id := range b.Reservations {
		if !slices.Contains(reclaim.Reservations, id) || !reclaim.All && !slices.Contains(reclaim.Victims, b.ID) {
			continue
		}
		from, reason := s.Lender.Terms()
		if i := indexOf(s.Reservations, id); i >= 0 {
			from = s.Reservations[i]
			reason = from.String() + " is wanted back"
		}
		if by := deadline(reclaim.Since, from.MaxWait); !isVictim || by.Before(first.By) {
			first, isVictim = Eviction{id, reason, by}, true
		}
	}
	return first, isVictim
}

// Loan is devicemgr.Claim.Loan, for the borrower of that id in a report.
func Loan(report api.Report, lender Lender, borrower string) (ids []string, maxWait time.Duration) {
	if i := slices.IndexFunc(report.Borrowers, func(b api.Borrower) bool { return b.ID == borrower }); i >= 0 {
		ids = report.Borrowers[i].Reservations
	}
	all := report.Reservations
	if loan, _ := lender.Terms(); loan.Lend {
		all = append(slices.Clip(all), loan)
	}
	var waits []api.Duration
	for _, r := range all {
		if slices.Contains(ids, r.ID) {
			waits = append(waits, r.MaxWait)
		}
	}
	if waits == nil {
		return nil, 0
	}
	return ids, time.Duration(slices.Min(waits))
}
