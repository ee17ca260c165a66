package devicemgr

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// Grant is what the holder of a device may open now.
type Grant struct {
	ID    string
	Nodes []Node
	// Away is true while the device is unplugged. It comes back only if
	// ReplugWait, which is from its request, is not zero. Keeping to that time
	// is up to the holder.
	Away       bool
	ReplugWait time.Duration
}

// Changed is signalled when Sync has something to do.
func (c *Claim) Changed() <-chan struct{} { return c.changed }

// Sync brings the claim in line with the hardware, calls apply with the grants
// that are to be enforced, and returns them. Call it before the task starts and
// whenever Changed is signalled, from one goroutine at a time.
//
// A node leaves the ledger only after apply has revoked it, and enters the
// ledger before apply grants it. Revoking waits for nobody.
func (c *Claim) Sync(ctx context.Context, apply func([]Grant) error) ([]Grant, error) {
	r := c.registry
	r.mu.Lock()
	kept := c.shrunk(r.survey())
	r.mu.Unlock()
	if err := apply(grants(kept)); err != nil {
		return nil, err
	}

	var more bool
	r.update(func() {
		if !sameHeld(c.held, kept) {
			for i := range kept {
				kept[i].extra, kept[i].prepared = c.held[i].extra, c.held[i].prepared // Prepare may have run meanwhile
			}
			c.held = kept
			_ = r.save() // reported, and tried again
		}
		more = !sameHeld(kept, c.grown(r.survey()))
	})
	if !more {
		return grants(kept), nil
	}

	var grown []held
	err := r.transact(ctx, func() error {
		if grown = c.grown(r.survey()); sameHeld(kept, grown) {
			return nil
		}
		return c.replace(grown)
	})
	switch {
	case errors.Is(err, ledger.ErrBusy):
		poke(c.changed)
		return grants(kept), nil
	case err != nil:
		return nil, err
	case sameHeld(kept, grown):
		return grants(kept), nil
	default:
		return grants(grown), apply(grants(grown))
	}
}

// held is one device of a claim.
type held struct {
	// card is as it was claimed, but with the instance and the nodes that are
	// granted now. It keeps the instance while it is away, since the task may
	// have it open, and a renamed link would offer it under another id.
	card card
	// extra are the nodes that Prepare has added.
	extra []pin
	// prepared is true once its prepare steps have succeeded.
	prepared bool
	wait     time.Duration
	away     bool
}

// present finds the very card that h holds or, if h waits for a replug, the one
// that now has its id. It has the nodes that h should have.
func (h held) present(s *survey, pinned *nodeWatch) (card, bool) {
	var successors []card
	for i := range s.all {
		// Every update comes here for each claim, so most cards are passed over uncopied.
		if c := &s.all[i]; c.feed != h.card.feed || c.base != h.card.base && c.ID != h.card.ID && c.instance != h.card.instance {
			continue
		}
		c := s.all[i]
		// What a later step says now does not change which card the task has.
		anchorHolds := h.card.anchored && len(h.card.pins) > 0 && pinned.holds(h.card.pins[0])
		if sameName(&c, &h.card) && (anchorHolds || c.anchored && h.card.instance == "") {
			c.instance, c.absent = h.card.instance, false
		}
		switch {
		case c.absent:
		case sameCard(c, h.card):
			c.nodes = keepNames(withPins(c.nodes, slices.Concat(h.card.pins, h.extra), pinned), h.card.nodes)
			return c, !h.away || h.wait > 0
		case h.wait > 0 && c.ID == h.card.ID && c.fingerprint == h.card.fingerprint && c.anchored == h.card.anchored && !c.waiting:
			c.nodes = keepNames(withPins(c.nodes, sharedOf(h.extra), pinned), nil)
			successors = append(successors, c)
		}
	}
	if len(successors) != 1 {
		return card{}, false
	}
	return successors[0], true
}

func withPins(nodes []Node, pins []pin, pinned *nodeWatch) []Node {
	for _, p := range pins {
		if pinned.holds(p) && !slices.ContainsFunc(nodes, func(n Node) bool { return n.Path == p.Path }) {
			nodes = append(slices.Clip(nodes), p.Node)
		}
	}
	return nodes
}

// sharedOf are the pins that outlive a replug.
func sharedOf(pins []pin) []pin {
	return slices.DeleteFunc(slices.Clone(pins), func(p pin) bool { return !p.Shared })
}

// sameCard holds through a change of id if the port vouches for the card, as
// when its serial number cannot be read for a moment.
func sameCard(a, b card) bool {
	if a.instance == "" {
		return b.instance == "" && sameName(&a, &b) && a.port == b.port
	}
	return a.instance == b.instance && (sameName(&a, &b) || a.port != "" && a.port == b.port)
}

// keepNames keeps a task's path from moving to another node of its card when a
// source renumbers them, because an earlier one has gone.
func keepNames(nodes, granted []Node) []Node {
	named := make([]Node, len(nodes))
	for i, n := range nodes {
		if j := slices.IndexFunc(granted, func(g Node) bool { return g.Path == n.Path && g.Major == n.Major && g.Minor == n.Minor }); j >= 0 {
			named[i] = granted[j]
		}
	}
	for i, n := range nodes {
		if named[i].Name == "" {
			named[i] = apart(n, named)
		}
	}
	return named
}

// shrunk is the claim without the nodes that have gone.
func (c *Claim) shrunk(s *survey) []held {
	kept := slices.Clone(c.held)
	for i := range kept {
		h := &kept[i]
		now, ok := h.present(s, &c.registry.pinned)
		h.away = h.away || !ok || now.instance != h.card.instance
		h.card.nodes = slices.DeleteFunc(slices.Clone(h.card.nodes), func(n Node) bool {
			return h.away || !slices.Contains(now.nodes, n)
		})
	}
	return kept
}

// grown is the claim with the nodes that have come, where nobody else has them.
func (c *Claim) grown(s *survey) []held {
	all := slices.Clone(c.held)
	for i := range all {
		h := &all[i]
		now, ok := h.present(s, &c.registry.pinned)
		if !ok || s.blind != "" {
			continue
		}
		// What has gone since the last revocation must be revoked first.
		stale := !h.away && now.instance != h.card.instance ||
			slices.ContainsFunc(h.card.nodes, func(n Node) bool { return !slices.Contains(now.nodes, n) })
		if _, taken := s.rival(now.keys(), h.card.ID, c); taken || stale {
			continue
		}
		if now.instance != h.card.instance {
			h.card.pins, h.extra = now.pins, sharedOf(h.extra)
		}
		h.card.instance, h.card.port, h.card.nodes, h.away = now.instance, now.port, now.nodes, false
	}
	return all
}

func (c *Claim) outdated(s *survey) bool {
	return !sameHeld(c.held, c.shrunk(s)) || !sameHeld(c.held, c.grown(s))
}

func sameHeld(a, b []held) bool {
	return slices.EqualFunc(a, b, func(a, b held) bool {
		return a.away == b.away && slices.Equal(a.card.nodes, b.card.nodes)
	})
}

func grants(all []held) []Grant {
	list := make([]Grant, len(all))
	for i, h := range all {
		list[i] = Grant{ID: h.card.ID, Nodes: slices.Clone(h.card.nodes), Away: h.away, ReplugWait: h.wait}
	}
	return list
}
