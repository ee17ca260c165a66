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
	kept := c.shrunk(r.host.Twins)
	r.mu.Unlock()
	if err := apply(grants(kept)); err != nil {
		return nil, err
	}

	var more bool
	r.update(func() {
		if !sameHeld(c.held, kept) {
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
		c.held = grown
		err := r.save()
		if err != nil {
			c.held = kept
		}
		return err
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
	id string
	// card has only the nodes that are granted.
	card card
	wait time.Duration
	away bool
}

// keys still names the instance while it is away, since the task may have it
// open, and a renamed link would offer it under another id.
func (h held) keys() []string { return exclusiveKeys(h.card.Instance, h.card.Nodes) }

// present finds the very card that h holds or, if h waits for a replug, the one
// that now has its id.
func (h held) present(twins ledger.Twins) (Device, bool) {
	var successors []Device
	for _, d := range h.card.feed.inventory.Devices {
		if sameCard(d, h.card.Device) {
			d.Nodes = keepNames(d.Nodes, h.card.Nodes)
			return d, !h.away || h.wait > 0
		}
		if h.wait > 0 && idOf(d, twins) == h.id {
			successors = append(successors, d)
		}
	}
	if len(successors) != 1 {
		return Device{}, false
	}
	return successors[0], true
}

// sameCard holds through a change of id if the port vouches for the card, as
// when its serial number cannot be read for a moment.
func sameCard(a, b Device) bool {
	if a.Instance == "" {
		return b.Instance == "" && a.ID == b.ID && a.Port == b.Port
	}
	return a.Instance == b.Instance && (a.ID == b.ID || a.Port != "" && a.Port == b.Port)
}

// keepNames keeps a task's path from moving to another node of its card when a
// source renumbers them, because an earlier one has gone.
func keepNames(nodes, granted []Node) []Node {
	nodes = slices.Clone(nodes)
	var fresh []int
	taken := map[string]bool{}
	for i, n := range nodes {
		if j := slices.IndexFunc(granted, func(g Node) bool { return g.Path == n.Path && g.Major == n.Major && g.Minor == n.Minor }); j >= 0 {
			nodes[i].Name, taken[granted[j].Name] = granted[j].Name, true
		} else {
			fresh = append(fresh, i)
		}
	}
	for _, i := range fresh {
		for taken[nodes[i].Name] {
			nodes[i].Name += "_"
		}
		taken[nodes[i].Name] = true
	}
	return nodes
}

// shrunk is the claim without the nodes that have gone.
func (c *Claim) shrunk(twins ledger.Twins) []held {
	kept := slices.Clone(c.held)
	for i := range kept {
		h := &kept[i]
		now, ok := h.present(twins)
		h.away = h.away || !ok || now.Instance != h.card.Instance
		h.card.Nodes = slices.DeleteFunc(slices.Clone(h.card.Nodes), func(n Node) bool {
			return h.away || !slices.Contains(now.Nodes, n)
		})
	}
	return kept
}

// grown is the claim with the nodes that have come, where nobody else has them.
func (c *Claim) grown(s *survey) []held {
	all := slices.Clone(c.held)
	for i, h := range all {
		now, ok := h.present(s.twins)
		if !ok || s.blind != "" {
			continue
		}
		// What has gone since the last revocation must be revoked first.
		stale := !h.away && now.Instance != h.card.Instance ||
			slices.ContainsFunc(h.card.Nodes, func(n Node) bool { return !slices.Contains(now.Nodes, n) })
		if _, taken := s.rival(exclusiveKeys(now.Instance, now.Nodes), c); !taken && !stale {
			all[i].card.Device, all[i].away = now, false
		}
	}
	return all
}

func (c *Claim) outdated(s *survey) bool {
	return !sameHeld(c.held, c.shrunk(s.twins)) || !sameHeld(c.held, c.grown(s))
}

func sameHeld(a, b []held) bool {
	return slices.EqualFunc(a, b, func(a, b held) bool {
		return a.away == b.away && slices.Equal(a.card.Nodes, b.card.Nodes)
	})
}

func grants(all []held) []Grant {
	list := make([]Grant, len(all))
	for i, h := range all {
		list[i] = Grant{ID: h.id, Nodes: slices.Clone(h.card.Nodes), Away: h.away, ReplugWait: h.wait}
	}
	return list
}
