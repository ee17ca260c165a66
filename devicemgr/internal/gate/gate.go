// Package gate has the optional features that withhold devices. To add one, write its
// [Gate] here and put it in the list in devicemgr's gates.go.
package gate

import (
	"cmp"
	"fmt"
	"maps"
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
	// Reasons, FormerIDs and Listed are by device id.
	Reasons   map[string]string
	FormerIDs map[string][]string
	Listed    map[string][]device.Card
}

// ByID withholds a device that is cordoned, and lets faulty give a graver reason.
func (g Cordons) ByID(faulty Gate) Gate {
	return func(d *api.Device, c *device.Card) (api.State, string) {
		note, cordoned := g.find(d.ID)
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
	if len(g.Reasons) == 0 {
		return api.Free, ""
	}
	ids, keys := slices.AppendSeq(slices.Collect(maps.Keys(g.Reasons)), maps.Keys(g.FormerIDs)), c.Keys()
	slices.Sort(ids)
	for _, id := range ids {
		if _, cordoned := g.find(id); !cordoned {
			continue
		}
		for _, other := range g.Listed[id] {
			if slices.ContainsFunc(other.Keys(), func(key string) bool { return slices.Contains(keys, key) }) {
				return api.Cordoned, "it is the same card as " + id
			}
		}
	}
	return api.Free, ""
}

// find also finds a cordon from when the card may have had another id.
func (g Cordons) find(id string) (reason string, cordoned bool) {
	if reason, cordoned := g.Reasons[id]; cordoned {
		return reason, true
	}
	for _, former := range g.FormerIDs[id] {
		if reason, cordoned := g.Reasons[former]; cordoned {
			return fmt.Sprintf("it may be the card that is cordoned as %s: %s", former, reason), true
		}
	}
	return "", false
}
