package claims

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
)

// find returns the one card of that id that is plugged in, listed or not.
func (x *Index) find(id string) (card device.Card, present bool) {
	for _, c := range x.inventory.WithID(id) {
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
	for i := 0; d.Card == "" && i < len(x.inventory.Cards); i++ {
		if c := &x.inventory.Cards[i]; !c.Absent && slices.Contains(naming.LegacyIDs(c), d.ID) {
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

// ChangesSince returns the ids whose holds may differ from those of an earlier index, and
// the keys of those holds.
func (x *Index) ChangesSince(earlier *Index) (ids, keys []string) {
	if x == earlier {
		return nil, nil
	}
	gone, come := difference(earlier.entries, x.entries)
	for _, e := range slices.Concat(gone, come) {
		for _, d := range e.claim.Devices {
			ids = append(ids, d.ID)
		}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for _, id := range ids {
		for _, h := range slices.Concat(x.byID[id], earlier.byID[id]) {
			keys = append(keys, h.Keys...)
		}
	}
	return ids, keys
}

// IsHeld reports whether any claim has that id.
func (x *Index) IsHeld(id string) bool { return len(x.byID[id]) > 0 }

// Holders returns those of one id, sorted.
func (x *Index) Holders(id string) []api.Holder {
	holders := []api.Holder{}
	for _, h := range x.byID[id] {
		holder := h.claim.Holder
		holder.Offered = h.Offered
		holders = append(holders, holder)
	}
	slices.SortFunc(holders, byTask)
	return holders
}

// Since is when the earliest holder of an id claimed it, or zero.
func (x *Index) Since(id string) (first time.Time) {
	for _, h := range x.byID[id] {
		first = monitor.Earliest(time.Time{}, first, h.claim.Since)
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
	worst, why := api.Free, ""
	for _, h := range x.byID[d.ID] {
		switch state, reason := h.state(); {
		case state == api.Unhealthy:
			return state, reason
		case state == api.Unknown && worst == api.Free:
			worst, why = state, reason
		}
	}
	return worst, why
}

// Held is the gate for a device that is faulty, is being released, or has no share left,
// and for one whose card or device number is held under another id.
func (x *Index) Held(d *api.Device, c *device.Card) (api.State, string) {
	if state, reason := x.Faulty(d, c); state != api.Free {
		return state, reason
	}
	for _, h := range x.byID[d.ID] {
		if h.Releasing {
			return h.state()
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
		return h.stateAs(fmt.Sprintf("its card or device number is held by task %s, as %s", h.claim.Holder.Task, h.ID))
	} else if h, taken := x.inside(c); taken {
		return h.stateAs(fmt.Sprintf("its port %s is held by task %s, as %s", h.Port, h.claim.Holder.Task, h.ID))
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

func (h *hold) state() (api.State, string) { return h.stateAs("held by task " + h.claim.Holder.Task) }

func (h *hold) stateAs(held string) (api.State, string) {
	switch {
	case h.Failure != "":
		return api.Unhealthy, fmt.Sprintf("its release after task %s failed: %s", h.claim.Holder.Task, h.Failure)
	case h.orphaned:
		return api.Unknown, held + "; its executor has died, and no other has yet made sure that the task is gone"
	case h.claim.Stuck != "":
		return api.Unhealthy, held + "; " + h.claim.Stuck
	case h.Releasing:
		return api.Claimed, "being released after task " + h.claim.Holder.Task
	default:
		return api.Claimed, held
	}
}
