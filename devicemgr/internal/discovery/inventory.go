package discovery

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
)

const (
	// briefWait is how long a new device is held back for a plug-in that has
	// never shown an interest in its class.
	briefWait = 250 * time.Millisecond
	// firstWait stands in for that until the plug-in's first run has ended.
	firstWait = 2 * time.Second
)

// Inventory is the result of the chain at one moment, or of its first steps.
type Inventory struct {
	// Set includes the cards that are dropped, hidden or absent.
	device.Set
	Resources map[string]api.Amount
	// Attributes and Env are the host's.
	Attributes, Env map[string]string
	Problems        []api.Problem
	// Expires, unless it is zero, is when time alone changes the result.
	Expires time.Time

	now     time.Time
	backlog []backlog
	// version is that of the monitor's cards. provisional is true if the result depends on
	// more than those, such as on the latest report.
	version     uint64
	provisional bool
}

// backlog is what one plug-in is to see next.
type backlog struct {
	plugin *plugin
	// input is nil if it is too early for a first run.
	input    *input
	arrivals map[[2]string]time.Time
}

// hostResources are what a Mesos agent finds by itself: it keeps back 1 GiB of
// memory, or half if there is less than 2.
func hostResources() map[string]api.Amount {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)                                      // it fails only on a bad pointer
	mebibytes := uint64(info.Totalram) * uint64(info.Unit) >> 20 //nolint:unconvert // it has 32 bits on some machines
	return map[string]api.Amount{"cpus": {Value: float64(runtime.NumCPU())}, "mem": {Value: float64(mebibytes - min(1024, mebibytes/2))}}
}

// Inventory is Compose, but returns the same for as long as nothing has changed.
func (c *Chain) Inventory() *Inventory {
	version := c.monitor.Version(monitor.Cards)
	if last := c.last; last == nil || last.version != version || last.provisional || !last.Expires.IsZero() {
		c.last = c.Compose()
		c.last.version = version
	}
	return c.last
}

// Compose composes the latest result of each source and plug-in. It starts nothing:
// Advance does.
func (c *Chain) Compose() *Inventory { return c.compose(func(string, error, *Inventory) {}) }

// Trace calls visit with the inventory as each step leaves it, and why that step is failing.
func (c *Chain) Trace(visit func(step string, sofar api.Inventory, err error)) {
	c.compose(func(step string, err error, inv *Inventory) {
		visit(step, inv.input(inv.visibleTo(nil)).inventory, err)
	})
}

// Advance runs the plug-ins whose input has changed in this inventory, and learns its classes.
func (c *Chain) Advance(inv *Inventory) {
	for _, b := range inv.backlog {
		b.plugin.arrivals = b.arrivals
		if b.input != nil {
			b.plugin.setInput(b.input)
		}
	}
	for i := range inv.Cards {
		if _, known := c.shares[inv.Cards[i].Class]; !known && !inv.Cards[i].Dropped {
			c.shares[inv.Cards[i].Class] = 0
		}
	}
}

func (c *Chain) compose(afterStep func(step string, err error, sofar *Inventory)) *Inventory {
	listed, giveIDs := c.listed(), c.namer.Rules().Apply
	inv := &Inventory{Resources: c.defaults, now: time.Now()}
	inv.Cards = make([]device.Card, 0, len(listed)+1)
	afterStep("host", nil, inv)

	// A plug-in's first run is not worth making before the earlier steps have run.
	earlierHaveRun := true
	add := func(r *runner) {
		inv.addResult(r, giveIDs)
		if deadline := r.created.Add(firstWait); !r.tried && inv.now.Before(deadline) {
			earlierHaveRun = false
			inv.Expires = monitor.Earliest(inv.now, inv.Expires, deadline)
		}
		afterStep(r.Name, r.scanErr, inv)
	}
	for _, s := range c.sources {
		add(s.runner)
	}
	for _, p := range c.plugins {
		if !p.step.Independent {
			inv.applyEdits(p, earlierHaveRun, listed)
		}
		before, after := p.output.inventory, p.output.result
		inv.Resources = rebaseTable(inv.Resources, before.Resources, after.Resources)
		inv.Attributes = rebaseTable(inv.Attributes, before.Attributes, after.Attributes)
		inv.Env = rebaseTable(inv.Env, before.Env, after.Env)
		add(p.runner)
		inv.markInUse(after.InUse)
	}
	for _, r := range c.retired {
		cards := inv.addCards(r, giveIDs)
		for i := range cards {
			cards[i].Dropped = true
		}
	}
	inv.trim(listed)
	inv.label(c.labels)
	for i := range inv.Cards {
		inv.Cards[i].Shares = cmp.Or(inv.Cards[i].Shares, c.shares[inv.Cards[i].Class], 1)
	}
	inv.Set = device.NewSet(inv.Cards)
	return inv
}

// addCards adds a runner's cards, and returns them.
func (inv *Inventory) addCards(r *runner, giveIDs func([]device.Card)) []device.Card {
	first := len(inv.Cards)
	inv.Cards = r.appendCards(inv.Cards)
	added, reason := inv.Cards[first:], r.unknownReason()
	giveIDs(added)
	for i := range added {
		added[i].UnknownReason = reason
		if added[i].Arriving && reason == "" {
			added[i].UnknownReason = "its nodes are still arriving"
		}
	}
	return added
}

// addResult adds a runner's problems, and those of its cards that have valid ids.
func (inv *Inventory) addResult(r *runner, giveIDs func([]device.Card)) {
	problem := func(message string) {
		inv.Problems = append(inv.Problems, api.Problem{Source: r.Name, Message: message})
	}
	if err := r.fault(); err != nil {
		problem(err.Error())
	}
	for _, message := range r.problems {
		problem(message)
	}
	first := len(inv.Cards)
	added, valid := inv.addCards(r, giveIDs), 0
	for i := range added {
		if !api.ValidID(added[i].ID) {
			problem(fmt.Sprintf("%.80q cannot be a device id", added[i].ID))
			continue
		} else if valid < i {
			added[valid] = added[i]
		}
		valid++
	}
	inv.Cards = inv.Cards[:first+valid]
}

func (inv *Inventory) markInUse(uses map[string]api.OutsideUse) {
	if len(uses) == 0 {
		return
	}
	for i := range inv.Cards {
		if use, inUse := uses[inv.Cards[i].ID]; inUse {
			inv.Cards[i].Outside = &use
		}
	}
}

// applyEdits makes the changes that a plug-in made to the cards of earlier steps. It holds
// back each card that the plug-in has yet to see, since that may remove the card, or want
// it prepared.
func (inv *Inventory) applyEdits(p *plugin, earlierHaveRun bool, listed []api.Device) {
	visible := inv.visibleTo(p.input)
	next := backlog{plugin: p, arrivals: map[[2]string]time.Time{}}
	if earlierHaveRun || p.input != nil {
		next.input = inv.input(visible)
	}
	inv.backlog = append(inv.backlog, next)

	wait, failing := briefWait, p.tried && p.fault() != nil
	if !p.tried {
		wait = firstWait
	}
	for _, c := range visible {
		interested := p.interests[c.Class] || slices.Contains(p.step.Classes, c.Class)
		seen, key := p.output.has(c), [2]string{c.ID, c.Instance}
		if p.output.touches(c.ID) {
			p.edit(c)
			c.UnknownReason = cmp.Or(c.UnknownReason, p.unknownReason())
		}
		if seen {
			continue
		}
		next.arrivals[key] = cmp.Or(p.arrivals[key], inv.now)
		deadline := next.arrivals[key].Add(wait)
		soon := !failing && inv.now.Before(deadline)
		if soon {
			inv.Expires = monitor.Earliest(inv.now, inv.Expires, deadline)
		}
		if soon || interested {
			_, isListed := slices.BinarySearchFunc(listed, c.ID, func(d api.Device, id string) int { return cmp.Compare(d.ID, id) })
			c.Waiting, inv.provisional = true, true
			c.Hidden = soon && !isListed
			c.UnknownReason = cmp.Or(c.UnknownReason, p.Name+" has not seen it yet")
		}
	}
}

// visibleTo returns the cards that the next step is shown, sorted by id. They exclude
// those whose ids collide, which its output could not tell apart. They also exclude
// those that wait for an earlier step, unless its last input had them: it might take
// their going for an unplug. last may be nil.
func (inv *Inventory) visibleTo(last *input) (visible []*device.Card) {
	byID := map[string][]*device.Card{}
	for i := range inv.Cards {
		if c := &inv.Cards[i]; !c.Dropped {
			byID[c.ID] = append(byID[c.ID], c)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if c := byID[id][0]; len(byID[id]) == 1 && (!c.Waiting || last.has(c)) {
			visible = append(visible, c)
		}
	}
	return visible
}

func (inv *Inventory) input(cards []*device.Card) *input {
	in := &input{api.Inventory{Resources: inv.Resources, Attributes: inv.Attributes, Env: inv.Env}, map[string]string{}}
	for _, c := range cards {
		in.inventory.Devices = append(in.inventory.Devices, c.Item)
		in.instances[c.ID] = c.Instance
	}
	in.inventory = in.inventory.Clone()
	return in
}

// trim leaves out the cards beyond the host's limit. Those that are listed stay,
// since their going would be an unplug. Cards that share an id stay or go together.
func (inv *Inventory) trim(listed []api.Device) {
	found := len(inv.Cards)
	if found <= api.MaxDevices {
		return
	}
	inv.provisional = true
	wasListed, kept := make(map[string]bool, len(listed)), make(map[string]bool, api.MaxDevices)
	for _, d := range listed {
		wasListed[d.ID] = true
	}
	for _, c := range inv.Cards {
		if wasListed[c.ID] {
			kept[c.ID] = true
		}
	}
	for i := 0; i < found && len(kept) < api.MaxDevices; i++ {
		kept[inv.Cards[i].ID] = true
	}
	inv.Cards = slices.DeleteFunc(inv.Cards, func(c device.Card) bool { return !kept[c.ID] })
	if len(inv.Cards) < found {
		message := fmt.Sprintf("%d devices were found, and the limit is %d; the rest are left out", found, api.MaxDevices)
		inv.Problems = append(inv.Problems, api.Problem{Source: "host", Message: message})
	}
}
