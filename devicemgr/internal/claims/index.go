package claims

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/internal/leaf/audit"
)

// Index is every claim on the host at one moment, beside the cards of that moment.
type Index struct {
	// Tenants are the claims of best-effort tasks.
	Tenants []ledger.Claim

	inventory *discovery.Inventory
	entries   []entry
	// byID and byKey have the same holds, by device id and by exclusive key, with the oldest first.
	byID, byKey map[string][]*hold
}

// entry is one claim in the ledger. Two that are equal have the same holds.
type entry struct {
	claim *ledger.Claim
	// own is nil for another registry's claim.
	own *Claim
	// orphaned is true if its executor has died.
	orphaned bool
	// cards is set while a device is being released, since the claim is then on whichever card has its id.
	cards *discovery.Inventory
}

// hold is one device of an entry.
type hold struct {
	entry
	ledger.Device
}

func byAge(a, b *hold) int {
	return cmp.Or(a.claim.Since.Compare(b.claim.Since), byTask(a.claim.Holder, b.claim.Holder), strings.Compare(a.ID, b.ID))
}

func byTask(a, b api.Holder) int {
	return cmp.Or(strings.Compare(a.Task, b.Task), strings.Compare(a.Framework, b.Framework), strings.Compare(a.Executor, b.Executor))
}

// Index is NewIndex, but reuses from the last one all that is still the same.
func (t *Table) Index(inventory *discovery.Inventory) *Index {
	if version := t.ledger.Version(); t.indexed != version || t.index.inventory != inventory {
		t.indexed, t.index = version, t.indexAfter(t.index, inventory, t.ledger.View().Peers)
	}
	return t.index
}

// NewIndex joins the table's claims with those of the other registries. With an empty
// inventory, it still knows who holds each id.
func (t *Table) NewIndex(inventory *discovery.Inventory) *Index {
	return t.indexAfter(new(Index), inventory, t.ledger.View().Peers)
}

func (t *Table) currentIndex() *Index { return t.Index(t.chain.Inventory()) }

func (t *Table) indexAfter(earlier *Index, inventory *discovery.Inventory, peers []ledger.Peer) *Index {
	x := &Index{inventory: inventory, entries: make([]entry, 0, len(earlier.entries)+1), byID: earlier.byID, byKey: earlier.byKey}
	for _, c := range t.claims {
		if audit.Enabled && !reflect.DeepEqual(c.saved, c.record()) {
			panic("claims: the claim of task " + c.holder.Task + " has changed, and was not saved")
		}
		x.list(entry{claim: &c.saved.Claim, own: c})
	}
	for _, peer := range peers {
		for i := range peer.Claims {
			x.list(entry{claim: &peer.Claims[i], orphaned: peer.Dead})
		}
	}
	gone, come := difference(earlier.entries, x.entries)
	if len(gone)+len(come) == 0 {
		return x
	}
	x.byID, x.byKey = cloneHolds(x.byID), cloneHolds(x.byKey)
	for _, e := range gone {
		x.removeHolds(e)
	}
	for _, e := range come {
		x.addHolds(e)
	}
	return x
}

func (x *Index) list(e entry) {
	for i := range e.claim.Devices {
		if e.claim.Devices[i].Releasing {
			e.cards = x.inventory
		}
	}
	if e.claim.Tenancy != nil {
		x.Tenants = append(x.Tenants, *e.claim)
	}
	x.entries = append(x.entries, e)
}

// difference leaves out what two lists start and end with alike.
func difference(before, after []entry) (gone, come []entry) {
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before, after = before[:len(before)-1], after[:len(after)-1]
	}
	return before, after
}

// cloneHolds shares the lists, which are replaced and never changed.
func cloneHolds(holds map[string][]*hold) map[string][]*hold {
	if len(holds) == 0 {
		return map[string][]*hold{}
	}
	return maps.Clone(holds)
}

func (x *Index) addHolds(e entry) {
	for _, d := range e.claim.Devices {
		if d.Releasing {
			c, _ := x.find(d.ID)
			d.Keys = c.Keys()
			for _, lookalike := range x.legacyMatches(d) {
				d.Keys = append(d.Keys, lookalike.Keys()...)
			}
		}
		h := &hold{e, d}
		insertHold(x.byID, d.ID, h)
		for _, key := range d.Keys {
			insertHold(x.byKey, key, h)
		}
	}
}

func (x *Index) removeHolds(e entry) {
	for _, d := range e.claim.Devices {
		for _, h := range x.byID[d.ID] {
			for _, key := range h.Keys {
				deleteHolds(x.byKey, key, e)
			}
		}
		deleteHolds(x.byID, d.ID, e)
	}
}

func insertHold(holds map[string][]*hold, key string, h *hold) {
	at, _ := slices.BinarySearchFunc(holds[key], h, byAge)
	holds[key] = slices.Insert(slices.Clip(holds[key]), at, h)
}

func deleteHolds(holds map[string][]*hold, key string, of entry) {
	holds[key] = slices.DeleteFunc(slices.Clone(holds[key]), func(h *hold) bool { return h.entry == of })
	if len(holds[key]) == 0 {
		delete(holds, key)
	}
}
