// Package gate has the optional features that withhold devices. To add one, write its
// [Gate] here and put it in the list in devicemgr's gates.go.
package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// Gate says why a device is withheld, or returns [api.Free]. It changes nothing.
type Gate func(d *api.Device, c *device.Card) (state api.State, reason string)

// First returns a gate that gives the state of the first gate to withhold a device.
// It skips those that are nil.
func First(gates ...Gate) Gate {
	gates = slices.DeleteFunc(gates, func(g Gate) bool { return g == nil })
	return func(d *api.Device, c *device.Card) (api.State, string) {
		for _, g := range gates {
			if state, reason := g(d, c); state != api.Free {
				return state, reason
			}
		}
		return api.Free, ""
	}
}

// All withholds every device as unknown. It is nil if there is no reason.
func All(reason string) Gate {
	if reason == "" {
		return nil
	}
	return func(*api.Device, *device.Card) (api.State, string) { return api.Unknown, reason }
}

// Filters are the devices that a registry's user withholds, by reason.
type Filters map[string]func(api.Device) bool

// Check gives the first reason in alphabetical order.
func (f Filters) Check(d *api.Device, _ *device.Card) (api.State, string) {
	var first string
	for reason, match := range f {
		if (first == "" || reason < first) && match(*d) {
			first = reason
		}
	}
	if first == "" {
		return api.Free, ""
	}
	return api.Unknown, first
}

// Offers withholds what Mesos has allocated or reserved, as the ledger has it.
func Offers(view ledger.View) Gate {
	if view.KeptErr != nil {
		return All("what Mesos has allocated cannot be read")
	}
	return func(d *api.Device, _ *device.Card) (api.State, string) {
		if reason := cmp.Or(view.Kept.Classes[d.Class], view.Kept.Devices[d.ID]); reason != "" {
			return api.Mesos, reason
		}
		return api.Free, ""
	}
}

// Cordons withhold the devices that an operator has taken out of service.
type Cordons struct {
	// reasons are by device id. cards are those that have one.
	reasons map[string]string
	cards   []*device.Card
}

// NewCordons takes the stored reasons by id. A cordon also holds for a card that may
// have had its id.
func NewCordons(stored map[string]string, formerIDs map[string][]string, listed []*device.Card) Cordons {
	g := Cordons{reasons: map[string]string{}}
	if len(stored) == 0 {
		return g
	}
	for _, c := range listed {
		if reason, cordoned := stored[c.ID]; cordoned {
			g.reasons[c.ID] = reason
		} else if i := slices.IndexFunc(formerIDs[c.ID], func(id string) bool { return stored[id] != "" }); i >= 0 {
			former := formerIDs[c.ID][i]
			g.reasons[c.ID] = fmt.Sprintf("it may be the card that is cordoned as %s: %s", former, stored[former])
		} else {
			continue
		}
		g.cards = append(g.cards, c)
	}
	return g
}

// Contents returns the reasons by id, and the id and the keys of each card that has one.
func (g Cordons) Contents() (reasons map[string]string, keys []string) {
	for _, c := range g.cards {
		keys = append(append(keys, c.ID), c.Keys()...)
	}
	return g.reasons, keys
}

// ByID withholds a device that is cordoned, and lets faulty give a graver reason.
func (g Cordons) ByID(faulty Gate) Gate {
	return func(d *api.Device, c *device.Card) (api.State, string) {
		note, cordoned := g.reasons[d.ID]
		if !cordoned {
			return api.Free, ""
		} else if state, reason := faulty(d, c); state != api.Free {
			return state, reason
		}
		return api.Cordoned, note
	}
}

// ByCard withholds a device whose card is cordoned under another id.
func (g Cordons) ByCard(_ *api.Device, c *device.Card) (api.State, string) {
	for _, other := range g.cards {
		if slices.ContainsFunc(other.Keys(), func(key string) bool { return slices.Contains(c.Keys(), key) }) {
			return api.Cordoned, "it is the same card as " + other.ID
		}
	}
	return api.Free, ""
}
