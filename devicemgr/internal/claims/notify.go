package claims

import (
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
	"github.com/hotbay/hotbay/internal/leaf/audit"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// intactInputs are equal for as long as [Claim.isIntact] gives the same.
type intactInputs struct {
	claim     *ledger.Record
	inventory *discovery.Inventory
	// version is the monitor's, for the config and the state folder.
	version uint64
}

// Notify tells the holders of claims what they have to do now: leave, or call Sync.
// evictions are by the id of a tenancy.
func (t *Table) Notify(index *Index, evictions map[string]reservations.Eviction) {
	disturbed := t.checkClaims(index)
	t.pins.Follow(pinnedPaths(disturbed))
	for _, c := range disturbed {
		if !sameGrants(c.held, c.shrunk(index)) || !sameGrants(c.held, c.grown(index)) {
			wake.Signal(c.Changed)
		}
	}
	if len(evictions) > 0 {
		t.evict(evictions)
	}
}

// checkClaims returns those that are not intact. It notes the others, and skips them until something changes.
func (t *Table) checkClaims(index *Index) (claims []*Claim) {
	now := intactInputs{inventory: index.inventory, version: t.monitor.Version(monitor.Anything)}
	for _, c := range t.claims {
		now.claim = c.saved
		switch {
		case c.intactWith == now:
			if audit.Enabled && !c.isIntact(index) {
				panic("claims: the claim of task " + c.holder.Task + " was taken for intact")
			}
		case c.isIntact(index):
			c.intactWith = now
		default:
			c.intactWith = intactInputs{}
			claims = append(claims, c)
		}
	}
	return claims
}

// isIntact is true of a claim with no pins whose cards are just as they were granted. It
// spares most claims the work of shrunk and grown. The caller holds the lock.
func (c *Claim) isIntact(index *Index) bool {
	for i := range c.held {
		h := &c.held[i]
		same := index.inventory.WithID(h.Card.ID)
		if len(same) != 1 || h.Away || h.Switched || len(h.Card.Pins)+len(h.extra) > 0 || c.table.replugs.IsSwitched(h.Card.ID) {
			return false
		} else if now := same[0]; now.Origin != h.Card.Origin || now.Absent || !sameCard(now, &h.Card) || !slices.Equal(now.DevNodes, h.Card.DevNodes) {
			return false
		}
	}
	return true
}

func pinnedPaths(claims []*Claim) (paths []string) {
	for _, c := range claims {
		for i := range c.held {
			for _, p := range slices.Concat(c.held[i].Card.Pins, c.held[i].extra) {
				if !p.Shared {
					paths = append(paths, p.Path)
				}
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (t *Table) evict(evictions map[string]reservations.Eviction) {
	var evicted []*Claim
	for _, c := range t.claims {
		if c.tenancy == nil {
			continue
		}
		if eviction, ok := evictions[c.tenancy.ID]; ok && (!c.tenancy.Leaving || eviction.By.Before(c.deadline)) {
			c.tenancy.Leaving = true
			c.deadline = eviction.By
			c.OnEvict(eviction)
			evicted = append(evicted, c)
		}
	}
	if evicted != nil {
		t.save(evicted...)
	}
}
