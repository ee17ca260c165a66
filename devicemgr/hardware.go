package devicemgr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
)

// hardware is the part of a snapshot that no claim changes. It takes a pass over every
// card to make, so snapshots share it for as long as the inventory is the same.
type hardware struct {
	inventory *discovery.Inventory
	// listed are the cards to report, sorted by id. unlisted are those that a step has
	// dropped, or has yet to see.
	listed, unlisted []*device.Card
	// collisions describes each id that several listed cards have. The first stands for them all.
	collisions map[string]string
	// faults are those of faulty cards, by key.
	faults       map[string]string
	reservable   *reservations.Cards
	nameProblems []error

	// byKey has the ids of the cards that need each key, and under "" those of the kits.
	// It is made at its first use.
	byKey map[string][]string
}

func (b *builder) hardwareOf(inventory *discovery.Inventory) *hardware {
	var formerIDs map[string][]string
	if b.anyReferencedIDs() {
		formerIDs = b.namer.Rules().FormerIDs(inventory.Cards)
	}
	h := &hardware{
		inventory: inventory, listed: make([]*device.Card, 0, len(inventory.Cards)), collisions: map[string]string{}, faults: map[string]string{},
		reservable: reservations.NewCards(inventory.Cards, formerIDs), nameProblems: b.namer.Problems(inventory.Cards),
	}
	for _, c := range inventory.ByID {
		if c.Dropped || c.Hidden {
			h.unlisted = append(h.unlisted, c)
		} else {
			h.listed = append(h.listed, c)
		}
		if c.Faulty && c.Unhealthy != "" {
			for _, key := range c.Keys() {
				h.faults[key] = fmt.Sprintf("as %s, %s", c.ID, c.Unhealthy)
			}
		}
	}
	for rest := h.listed; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].ID == rest[0].ID {
			n++
		}
		if n > 1 {
			h.addCollision(rest[:n])
		}
		rest = rest[n:]
	}
	return h
}

// addCollision also sorts the cards, which have one id.
func (h *hardware) addCollision(cards []*device.Card) {
	slices.SortStableFunc(cards, func(a, b *device.Card) int { return strings.Compare(a.String(), b.String()) })
	var all []string
	for _, c := range cards {
		all = append(all, c.String())
	}
	h.collisions[cards[0].ID] = fmt.Sprintf("%d devices have the id %s: %s", len(all), cards[0].ID, strings.Join(all, " and "))
}

// listedWith adds the unlisted cards that are held, unless another has their id.
func (h *hardware) listedWith(isHeld func(id string) bool) []*device.Card {
	listed := h.listed
	for _, c := range h.unlisted {
		if at, isListed := device.Search(listed, c.ID); !isListed && isHeld(c.ID) {
			listed = slices.Insert(slices.Clip(listed), at, c)
		}
	}
	return listed
}

// faultOf is the fault that a card has under another id, or "".
func (h *hardware) faultOf(c *device.Card) (fault string) {
	if len(h.faults) > 0 {
		for _, key := range c.Keys() {
			fault = cmp.Or(fault, h.faults[key])
		}
	}
	return fault
}

// concernedBy returns the ids of the cards whose state may depend on a hold with those keys.
func (h *hardware) concernedBy(keys []string) []string {
	if h.byKey == nil {
		h.byKey = make(map[string][]string, 3*len(h.inventory.Cards))
		for _, c := range h.inventory.ByID {
			for _, key := range c.Needs() {
				h.byKey[key] = append(h.byKey[key], c.ID)
			}
			if len(c.KitPorts) > 0 {
				h.byKey[""] = append(h.byKey[""], c.ID)
			}
		}
	}
	ids := slices.Clone(h.byKey[""])
	for _, key := range keys {
		ids = append(ids, h.byKey[key]...)
	}
	return ids
}
