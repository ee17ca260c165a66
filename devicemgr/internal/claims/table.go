// Package claims knows who holds each device. A [Table] has one registry's claims and
// keeps them in the ledger, an [Index] adds those of the other registries, and a
// [Reaper] takes over from registries that have died.
package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
)

// Table is one registry's claims. Its callers hold the lock, unless a method says otherwise.
type Table struct {
	monitor *monitor.Monitor
	ledger  *ledger.Replica
	chain   *discovery.Chain
	replugs Replugs

	claims  []*Claim
	endings endings
	// pins watches the pins of every claim.
	pins *device.Watch
	// index is the latest, and indexed the version of the ledger that it is of.
	index   *Index
	indexed uint64
}

// Replugs are what the rest of the registry has to say when a held card goes and comes back.
// They are called under the lock.
type Replugs struct {
	// IsSwitched reports whether a device may be away because its power has been switched.
	IsSwitched func(id string) bool
	// IsTaken reports whether a card has come back as one that another system has given out.
	IsTaken func(*device.Card) bool
}

// NewTable returns a table with no claims on the chain's cards.
func NewTable(m *monitor.Monitor, replica *ledger.Replica, chain *discovery.Chain, replugs Replugs) *Table {
	t := &Table{monitor: m, ledger: replica, chain: chain, replugs: replugs, pins: device.NewWatch(), index: new(Index)}
	m.Go(func() { t.pins.Run(m.Context, m, func() {}) })
	return t
}

// Claim is what one task holds. Its methods take the lock, unless they say otherwise.
type Claim struct {
	// Changed is signalled when Sync has something to do.
	Changed chan struct{}
	// OnEvict is called under the lock, whenever the time that the task has left shrinks.
	OnEvict func(reservations.Eviction)

	// Abandoned has Prepare start no further step.
	Abandoned atomic.Bool

	table  *Table
	holder api.Holder
	// offered are the classes that the task has among its resources.
	offered []string

	// The lock guards these. saved is what the ledger and the index know of the rest.
	saved *ledger.Record
	// intactWith is what isIntact had read when it was last true.
	intactWith intactInputs
	held       []Held
	since      time.Time
	// ready is true once Prepare has succeeded.
	ready bool
	// owed replaces held once the task is gone: see Release.
	owed  []ledger.Device
	stuck string
	// tenancy lasts until the first try at a release is over. deadline is from its eviction.
	tenancy  *ledger.Tenancy
	deadline time.Time
}

// New returns a claim on nothing, which is not in the table. It needs no lock.
func (t *Table) New(holder api.Holder, offered []string) *Claim {
	return &Claim{table: t, holder: holder, offered: offered, Changed: make(chan struct{}, 1)}
}

// Fill says what a new claim is to hold. tenancy is nil unless the task is best-effort.
// The caller holds the lock.
func (c *Claim) Fill(held []Held, tenancy *ledger.Tenancy) {
	for i := range held {
		held[i].preparing = len(held[i].Card.Preparers) > 0
	}
	c.held, c.tenancy, c.since = held, tenancy, time.Now().Truncate(time.Millisecond).UTC()
}

// Held returns the claim's devices, as of the latest Sync.
func (c *Claim) Held() []Held {
	c.table.monitor.Lock()
	defer c.table.monitor.Unlock()
	return slices.Clone(c.held)
}

// Add records all the claims that are not empty, or none. It runs in a transaction.
func (t *Table) Add(claims []*Claim) error {
	all := slices.Clip(t.claims)
	for _, c := range claims {
		if len(c.held)+len(c.owed) > 0 || c.tenancy != nil {
			c.saved = c.record()
			all = append(all, c)
		}
	}
	if len(all) == len(t.claims) {
		return nil
	}
	err := t.ledger.Commit(recordsOf(all))
	if err == nil {
		t.claims = all
	}
	return err
}

// save follows every change to a claim that is not made by Add or replace.
func (t *Table) save(changed ...*Claim) {
	for _, c := range changed {
		c.saved = c.record()
	}
	t.ledger.Save(recordsOf(t.claims))
}

// replace records what the claim holds, or else leaves it as it was. The caller holds the lock.
func (c *Claim) replace(held []Held) error {
	heldBefore, savedBefore := c.held, c.saved
	c.held = held
	c.saved = c.record()
	err := c.table.ledger.Commit(recordsOf(c.table.claims))
	if err != nil {
		c.held, c.saved = heldBefore, savedBefore
	}
	return err
}

func recordsOf(claims []*Claim) []*ledger.Record {
	records := make([]*ledger.Record, len(claims))
	for i, c := range claims {
		records[i] = c.saved
	}
	return records
}

func (c *Claim) record() *ledger.Record {
	record := ledger.Claim{Holder: c.holder, Since: c.since, Stuck: c.stuck, Devices: slices.Clone(c.owed)}
	if c.tenancy != nil {
		record.Tenancy = new(*c.tenancy)
	}
	for i := range c.held {
		card, prepared := &c.held[i].Card, c.held[i].prepared
		d := ledger.Device{
			ID: card.ID, Port: card.Port, Card: card.Fingerprint, OldIDs: naming.LegacyIDs(card),
			Keys: card.Keys(), Shares: card.Shares, Release: card.Releasers,
			Preparing: len(card.Preparers) > 0 && !prepared, Prepared: prepared, Offered: slices.Contains(c.offered, card.Class),
		}
		if c.tenancy != nil {
			d.Class = card.Class
			for _, n := range card.DevNodes {
				d.Nodes = append(d.Nodes, n.Path)
			}
		}
		record.Devices = append(record.Devices, d)
	}
	return ledger.NewRecord(record)
}

// Quarantine is devicemgr.Claim.Quarantine.
func (c *Claim) Quarantine(reason string) {
	c.table.monitor.Update(func() {
		c.stuck = reason
		c.table.save(c)
	})
}

// HoldsFrom reports whether the claim has a card of that origin. The caller holds the lock.
func (c *Claim) HoldsFrom(origin *device.Origin) bool {
	return slices.ContainsFunc(c.held, func(h Held) bool { return h.Card.Origin == origin })
}

// HoldsFrom reports whether any claim has a card of that origin.
func (t *Table) HoldsFrom(origin *device.Origin) bool {
	return slices.ContainsFunc(t.claims, func(c *Claim) bool { return c.HoldsFrom(origin) })
}

// Released is devicemgr.Registry.Released. It takes the lock.
func (t *Table) Released(ctx context.Context, ids []string) error {
	// Without the ledger's lock, a claim could be missed on its way from the dead to an heir.
	return t.ledger.Transact(ctx, func() error {
		if reason := t.ledger.Incomplete(); reason != "" {
			return errors.New(reason)
		}
		index := t.NewIndex(new(discovery.Inventory))
		for _, id := range ids {
			if holds := index.byID[id]; len(holds) > 0 {
				_, reason := holds[0].state()
				return fmt.Errorf("%s: %s", id, reason)
			}
		}
		return nil
	})
}
