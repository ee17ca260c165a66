package claims

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
)

// Index is every claim on the host at one moment, beside the cards of that moment.
type Index struct {
	// Tenants are the claims of best-effort tasks.
	Tenants []ledger.Claim

	cards device.Set
	// byID and byKey have the same holds, by device id and by exclusive key.
	byID, byKey map[string][]*hold
}

// hold is one device of a claim in the ledger.
type hold struct {
	ledger.Device
	holder api.Holder
	since  time.Time
	// own is nil for another registry's claim.
	own *Claim
	// stuck, if set, is why the holder cannot be killed.
	stuck string
	// orphaned is true if its executor has died.
	orphaned bool
}

// indexInputs are all that an index is made from.
type indexInputs struct {
	inventory *discovery.Inventory
	claims    uint64
}

// Index is NewIndex, but returns the same for as long as no card and no claim has changed.
func (t *Table) Index(inventory *discovery.Inventory) *Index {
	if inputs := (indexInputs{inventory, t.ledger.Version()}); t.indexed != inputs {
		t.indexed, t.index = inputs, t.NewIndex(inventory.Set)
	}
	return t.index
}

// NewIndex joins the table's claims with those of the other registries. Without cards,
// it still knows who holds each id.
func (t *Table) NewIndex(cards device.Set) *Index { return t.indexWith(cards, t.ledger.View().Peers) }

func (t *Table) currentIndex() *Index { return t.Index(t.chain.Inventory()) }

func (t *Table) indexWith(cards device.Set, peers []ledger.Peer) *Index {
	x := &Index{cards: cards, byID: make(map[string][]*hold, len(t.claims)), byKey: make(map[string][]*hold, 2*len(t.claims))}
	for _, c := range t.claims {
		x.add(c.record(), c, false)
	}
	for _, peer := range peers {
		for _, claim := range peer.Claims {
			x.add(claim, nil, peer.Dead)
		}
	}
	return x
}

func (x *Index) add(claim ledger.Claim, own *Claim, orphaned bool) {
	if claim.Tenancy != nil {
		x.Tenants = append(x.Tenants, claim)
	}
	for _, d := range claim.Devices {
		if d.Releasing {
			c, _ := x.find(d.ID)
			d.Keys = c.Keys()
			for _, lookalike := range x.legacyMatches(d) {
				d.Keys = append(d.Keys, lookalike.Keys()...)
			}
		}
		h := &hold{Device: d, holder: claim.Holder, since: claim.Since, own: own, stuck: claim.Stuck, orphaned: orphaned}
		x.byID[d.ID] = append(x.byID[d.ID], h)
		for _, key := range d.Keys {
			x.byKey[key] = append(x.byKey[key], h)
		}
	}
}

// find returns the one card of that id that is plugged in, listed or not.
func (x *Index) find(id string) (card device.Card, present bool) {
	for _, c := range x.cards.WithID(id) {
		switch {
		case c.Absent:
		case !present:
			card, present = *c, true
		case c.Instance != card.Instance:
			return device.Card{}, false
		}
	}
	return card, present
}

// legacyMatches returns the cards with another id that a claim may be on, if it is
// from a release that knows no lookalikes.
func (x *Index) legacyMatches(d ledger.Device) (cards []*device.Card) {
	for i := 0; d.Card == "" && i < len(x.cards.Cards); i++ {
		if c := &x.cards.Cards[i]; !c.Absent && slices.Contains(naming.LegacyIDs(c), d.ID) {
			cards = append(cards, c)
		}
	}
	return cards
}

// rival finds a claim other than self that holds one of the keys under another id.
func (x *Index) rival(keys []string, id string, self *Claim) (*hold, bool) {
	for _, key := range keys {
		for _, h := range x.byKey[key] {
			if h.ID != id && (self == nil || h.own != self) {
				return h, true
			}
		}
	}
	return nil, false
}

// ChangesSince returns the ids whose holds differ from those of an earlier index, and
// the keys of those holds.
func (x *Index) ChangesSince(earlier *Index) (ids, keys []string) {
	if x == earlier {
		return nil, nil
	}
	note := func(id string) {
		ids = append(ids, id)
		for _, h := range slices.Concat(x.byID[id], earlier.byID[id]) {
			keys = append(keys, h.Keys...)
		}
	}
	for id, holds := range x.byID {
		if !slices.EqualFunc(holds, earlier.byID[id], (*hold).looksLike) {
			note(id)
		}
	}
	for id := range earlier.byID {
		if !x.IsHeld(id) {
			note(id)
		}
	}
	return ids, keys
}

// looksLike reports whether two holds on one id are the same to every gate, and in a report.
func (h *hold) looksLike(o *hold) bool {
	return h.holder == o.holder && h.since.Equal(o.since) && h.stuck == o.stuck && h.orphaned == o.orphaned && h.Port == o.Port &&
		h.Shares == o.Shares && h.Offered == o.Offered && h.Releasing == o.Releasing && h.Failure == o.Failure && slices.Equal(h.Keys, o.Keys)
}

// IsHeld reports whether any claim has that id.
func (x *Index) IsHeld(id string) bool { return len(x.byID[id]) > 0 }

// Holders returns those of one id, sorted.
func (x *Index) Holders(id string) []api.Holder {
	holders := []api.Holder{}
	for _, h := range x.byID[id] {
		holder := h.holder
		holder.Offered = h.Offered
		holders = append(holders, holder)
	}
	slices.SortFunc(holders, func(a, b api.Holder) int {
		return cmp.Or(strings.Compare(a.Task, b.Task), strings.Compare(a.Framework, b.Framework), strings.Compare(a.Executor, b.Executor))
	})
	return holders
}

// Since is when the earliest holder of an id claimed it, or zero.
func (x *Index) Since(id string) (first time.Time) {
	for _, h := range x.byID[id] {
		first = monitor.Earliest(time.Time{}, first, h.since)
	}
	return first
}

// AllHolders returns the holders by id.
func (x *Index) AllHolders() map[string][]api.Holder {
	holders := map[string][]api.Holder{}
	for id := range x.byID {
		holders[id] = x.Holders(id)
	}
	return holders
}

// Shares is the lowest share limit of a card and of its current holders.
func (x *Index) Shares(c *device.Card) int {
	shares := c.Shares
	for _, h := range x.byID[c.ID] {
		shares = min(shares, max(h.Shares, 1))
	}
	return shares
}

// Faulty is the gate for a device whose release has failed, or whose holder is stuck
// or may be dead.
func (x *Index) Faulty(d *api.Device, _ *device.Card) (api.State, string) {
	for _, h := range x.byID[d.ID] {
		if state, reason := h.state(); state != api.Claimed {
			return state, reason
		}
	}
	return api.Free, ""
}

// Held is the gate for a device that is faulty, is being released, or has no share left,
// and for one whose card or device number is held under another id.
func (x *Index) Held(d *api.Device, c *device.Card) (api.State, string) {
	for _, h := range x.byID[d.ID] {
		if state, reason := h.state(); state != api.Claimed || h.Releasing {
			return state, reason
		}
	}
	if len(d.Holders) >= d.Shares || c.Dropped {
		var tasks []string
		for _, h := range d.Holders {
			tasks = append(tasks, h.Task)
		}
		return api.Claimed, "held by task " + strings.Join(tasks, " and task ")
	}
	if len(x.byKey) == 0 { // which spares an idle host the making of keys
		return api.Free, ""
	}
	if h, taken := x.rival(c.Needs(), c.ID, nil); taken {
		return h.stateAs(fmt.Sprintf("its card or device number is held by task %s, as %s", h.holder.Task, h.ID))
	} else if h, taken := x.inside(c); taken {
		return h.stateAs(fmt.Sprintf("its port %s is held by task %s, as %s", h.Port, h.holder.Task, h.ID))
	}
	return api.Free, ""
}

// inside finds the first hold under another id on a port of a kit. Such a card has no number
// while it resets.
func (x *Index) inside(kit *device.Card) (first *hold, found bool) {
	for _, port := range kit.KitPorts {
		for id, holds := range x.byID {
			if id != kit.ID && device.IsOnOrBehind(holds[0].Port, port) && (!found || id < first.ID) {
				first, found = holds[0], true
			}
		}
	}
	return first, found
}

func (h *hold) state() (api.State, string) { return h.stateAs("held by task " + h.holder.Task) }

func (h *hold) stateAs(held string) (api.State, string) {
	switch {
	case h.Failure != "":
		return api.Unhealthy, fmt.Sprintf("its release after task %s failed: %s", h.holder.Task, h.Failure)
	case h.orphaned:
		return api.Unknown, held + "; its executor has died, and no other has yet made sure that the task is gone"
	case h.stuck != "":
		return api.Unhealthy, held + "; " + h.stuck
	case h.Releasing:
		return api.Claimed, "being released after task " + h.holder.Task
	default:
		return api.Claimed, held
	}
}
