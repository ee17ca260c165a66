package claims

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// Held is one device of a claim.
type Held struct {
	// Card is as it was claimed, but with the instance and the nodes that are
	// granted now. It keeps the instance while it is away, since the task may
	// have it open, and a renamed link would offer it under another id.
	Card       device.Card
	ReplugWait time.Duration
	Away       bool
	// Returned is true once it has been away and come back.
	Returned bool
	// Switched is true while its power is off, and for a while after.
	Switched bool
	// preparing is true until the first whole Sync after its prepare steps.
	preparing bool
	// extra are the nodes that Prepare has added.
	extra []device.Pin
	// prepared is true once its prepare steps have succeeded.
	prepared bool
}

// prepareWait is how long a device may be away during its prepare steps, which may
// power-cycle it. A step must not run on for long, since its path may lead to another card.
const prepareWait = 30 * time.Second

// Wait is how long the device may be away now.
func (h *Held) Wait() time.Duration {
	switch {
	case h.Switched:
		return math.MaxInt64
	case h.preparing:
		return max(h.ReplugWait, prepareWait)
	default:
		return h.ReplugWait
	}
}

// lastingExtra are the added nodes that outlive a replug. A step that has power-cycled its
// card has named those that the card has now.
func (h *Held) lastingExtra() []device.Pin {
	return slices.DeleteFunc(slices.Clone(h.extra), func(p device.Pin) bool { return !p.Shared && !h.preparing })
}

// Sync is devicemgr.Claim.Sync. It revokes what has gone, and then grants what has come.
func (c *Claim) Sync(ctx context.Context, apply func([]Held) error) ([]Held, error) {
	t := c.table
	t.monitor.Lock()
	kept := c.shrunk(t.currentIndex())
	justPrepared := c.ready && slices.ContainsFunc(kept, func(h Held) bool { return h.preparing })
	t.monitor.Unlock()
	if err := apply(kept); err != nil {
		return nil, err
	}

	held, err := c.grow(ctx, kept, apply)
	if errors.Is(err, ledger.ErrBusy) {
		wake.Signal(c.Changed)
		return kept, nil
	}
	// After a Sync that was cut short, the next must still accept a card that a step has power-cycled.
	if err == nil && justPrepared {
		t.monitor.UpdateOnly(monitor.Claims, c.endPreparing)
	}
	return held, err
}

// grow records kept, which has been applied, and then grants what has come.
func (c *Claim) grow(ctx context.Context, kept []Held, apply func([]Held) error) ([]Held, error) {
	t := c.table
	var canGrow bool
	t.monitor.UpdateOnly(monitor.Claims, func() {
		if !sameGrants(c.held, kept) {
			for i := range kept {
				kept[i].extra, kept[i].prepared = c.held[i].extra, c.held[i].prepared // Prepare may have run meanwhile
			}
			c.held = slices.Clone(kept)
			t.save(c)
		}
		canGrow = !sameGrants(kept, c.grown(t.currentIndex()))
	})
	if !canGrow {
		return kept, nil
	}

	var grown []Held
	err := t.ledger.Transact(ctx, func() error {
		grown = c.grown(t.currentIndex())
		if sameGrants(kept, grown) {
			return nil
		}
		return c.replace(slices.Clone(grown))
	})
	switch {
	case err != nil:
		return nil, err
	case sameGrants(kept, grown):
		return kept, nil
	default:
		return grown, apply(grown)
	}
}

func (c *Claim) endPreparing() {
	for i := range c.held {
		c.held[i].preparing = false
	}
}

// shrunk is the claim without the nodes that have gone. The caller holds the lock.
func (c *Claim) shrunk(index *Index) []Held {
	kept := slices.Clone(c.held)
	for i := range kept {
		h := &kept[i]
		h.Switched = c.table.replugs.IsSwitched(h.Card.ID)
		now, ok := h.locate(index.inventory.Set, c.table.pins)
		h.Away = h.Away || !ok || now.Instance != h.Card.Instance
		h.Card.DevNodes = slices.DeleteFunc(slices.Clone(h.Card.DevNodes), func(n device.Node) bool {
			return h.Away || !slices.Contains(now.DevNodes, n)
		})
	}
	return kept
}

// grown is the claim with the nodes that have come, where nobody else has them. The
// caller holds the lock.
func (c *Claim) grown(index *Index) []Held {
	all := slices.Clone(c.held)
	for i := range all {
		h := &all[i]
		now, ok := h.locate(index.inventory.Set, c.table.pins)
		if !ok || c.table.ledger.Fault() != "" {
			continue
		}
		// What has gone since the last revocation must be revoked first.
		stale := !h.Away && now.Instance != h.Card.Instance ||
			slices.ContainsFunc(h.Card.DevNodes, func(n device.Node) bool { return !slices.Contains(now.DevNodes, n) })
		if _, taken := index.rival(now.Needs(), h.Card.ID, c); taken || stale || h.Away && c.table.replugs.IsTaken(&now) {
			continue
		}
		if now.Instance != h.Card.Instance {
			h.Card.Pins, h.extra = now.Pins, h.lastingExtra()
		}
		h.Card.Instance, h.Card.Port, h.Card.DevNodes = now.Instance, now.Port, now.DevNodes
		h.Returned = h.Returned || h.Away
		h.Away = false
	}
	return all
}

// locate finds the very card that is held or, if the task waits for a replug, the one
// that now has its id. The result has the nodes that the task should have.
func (h *Held) locate(cards device.Set, pins *device.Watch) (device.Card, bool) {
	var successors []device.Card
	held := &h.Card
	candidates := cards.WithID(held.ID)
	if !slices.ContainsFunc(candidates, func(c *device.Card) bool { return c.Origin == held.Origin && !c.Absent && sameCard(c, held) }) {
		candidates = cards.ByID // it may have another id now
	}
	for _, candidate := range candidates {
		if c := candidate; c.Origin != held.Origin || c.Base != held.Base && c.ID != held.ID && c.Instance != held.Instance {
			continue
		}
		c := *candidate
		// What a later step says now does not change which card the task has.
		anchorIntact := held.Anchored && len(held.Pins) > 0 && pins.Intact(held.Pins[0])
		if sameName(&c, held) && (anchorIntact || c.Anchored && held.Instance == "") {
			c.Instance = held.Instance
			c.Absent = false
		}
		switch {
		case c.Absent:
		case sameCard(&c, held):
			c.DevNodes = keepNames(withPins(c.DevNodes, slices.Concat(held.Pins, h.extra), pins), held.DevNodes)
			return c, !h.Away || h.Wait() > 0
		case h.Wait() > 0 && c.ID == held.ID && c.Fingerprint == held.Fingerprint && c.Anchored == held.Anchored && !c.Waiting:
			c.DevNodes = keepNames(withPins(c.DevNodes, h.lastingExtra(), pins), nil)
			successors = append(successors, c)
		}
	}
	if len(successors) != 1 {
		return device.Card{}, false
	}
	return successors[0], true
}

// sameName reports whether two cards are one as far as their sources' names go.
func sameName(a, b *device.Card) bool { return a.Base == b.Base && a.Fingerprint == b.Fingerprint }

// sameCard stays true through a change of id if the port vouches for the card, as
// when its serial number cannot be read for a moment.
func sameCard(a, b *device.Card) bool {
	if a.Instance == "" {
		return b.Instance == "" && sameName(a, b) && a.Port == b.Port
	}
	return a.Instance == b.Instance && (sameName(a, b) || a.Port != "" && a.Port == b.Port)
}

func withPins(nodes []device.Node, pins []device.Pin, watch *device.Watch) []device.Node {
	for _, p := range pins {
		if watch.Intact(p) && !slices.ContainsFunc(nodes, func(n device.Node) bool { return n.Path == p.Path }) {
			nodes = append(slices.Clip(nodes), p.Node)
		}
	}
	return nodes
}

// keepNames keeps a task's path from moving to another node of its card when a
// source renumbers them, because an earlier one has gone.
func keepNames(nodes, granted []device.Node) []device.Node {
	named := make([]device.Node, len(nodes))
	for i, n := range nodes {
		if j := slices.IndexFunc(granted, func(g device.Node) bool { return g.Path == n.Path && g.Major == n.Major && g.Minor == n.Minor }); j >= 0 {
			named[i] = granted[j]
			named[i].Instance = n.Instance
		}
	}
	for i, n := range nodes {
		if named[i].Name == "" {
			named[i] = n.UniqueAmong(named)
		}
	}
	return named
}

func sameGrants(a, b []Held) bool {
	return slices.EqualFunc(a, b, func(a, b Held) bool {
		return a.Away == b.Away && a.Switched == b.Switched && slices.Equal(a.Card.DevNodes, b.Card.DevNodes)
	})
}
