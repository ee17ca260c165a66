package devicemgr

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/claims"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/gate"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
	"github.com/hotbay/hotbay/devicemgr/internal/upkeep"
)

// snapshot is the host at one moment: what is plugged in, what is held, and whose it is.
// Every report and every decision is a pure function of one. Use it under the lock.
type snapshot struct {
	hardware     *hardware
	claims       *claims.Index
	reservations *reservations.State
	upkeep       *upkeep.Manager
	gate         gate.Gate
	conditions   conditions
	// listed are the cards to report, sorted by id.
	listed []*device.Card
	// header is the report without its devices.
	header api.Report
	// devices have one entry for each id that is listed. Snapshots and reports share them.
	devices []api.Device
	// isPatched is true if one of them is known to differ from that in the last report.
	isPatched bool
}

// builder makes snapshots of a registry's parts, and of what its user has set.
type builder struct {
	*parts
	gates gateSettings
	// problems are those of SetProblem, by source.
	problems map[string]string
	// last is the one that has been published.
	last *snapshot
}

// snapshotOf changes nothing. The gates are as they are for those wants, if any. It reuses
// from the latest report's snapshot all that is still the same.
func (b *builder) snapshotOf(inventory *discovery.Inventory, wants []Want) *snapshot {
	last := b.last
	h := last.hardware
	if h == nil || h.inventory != inventory {
		h = b.hardwareOf(inventory)
	}
	s := b.newSnapshot(h, b.claims.Index(inventory), wants)
	s.devices = s.deriveSince(last)
	b.audit(s, wants)
	return s
}

func (b *builder) snapshot(wants []Want) *snapshot { return b.snapshotOf(b.chain.Inventory(), wants) }

// newSnapshot lacks the devices.
func (b *builder) newSnapshot(h *hardware, index *claims.Index, wants []Want) *snapshot {
	s := &snapshot{hardware: h, claims: index, upkeep: b.upkeep, listed: h.listedWith(index.IsHeld)}
	s.reservations = b.reservations.State(h.reservable, index.Tenants, b.gates.lender())

	host := api.Inventory{Resources: h.inventory.Resources, Attributes: h.inventory.Attributes}.Clone()
	s.header = api.Report{
		Version: api.Version, Full: true, Removed: []string{},
		Resources: host.Resources, Attributes: host.Attributes, Problems: append([]api.Problem{}, h.inventory.Problems...),
	}
	for collision := range maps.Values(h.collisions) {
		s.addProblems("ids", errors.New(collision))
	}
	s.addProblems("ledger", b.ledger.Problems()...)
	s.addProblems("ledger", b.reaper.Problems()...)
	s.addProblems("ids", h.nameProblems...)
	s.addProblems("reservations", s.reservations.Problems...)
	for source, message := range b.problems {
		s.header.Problems = append(s.header.Problems, api.Problem{Source: source, Message: message})
	}
	b.addGates(s, wants)
	slices.SortFunc(s.header.Problems, func(a, b api.Problem) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Message, b.Message))
	})
	return s
}

// addProblems skips errors that are nil.
func (s *snapshot) addProblems(source string, errs ...error) {
	for _, err := range errs {
		if err != nil {
			s.header.Problems = append(s.header.Problems, api.Problem{Source: source, Message: err.Error()})
		}
	}
}

// card returns that of an id in the report.
func (s *snapshot) card(id string) *device.Card {
	i, _ := device.Search(s.listed, id)
	return s.listed[i]
}

// report shares its devices, so clone them before any change.
func (s *snapshot) report() api.Report {
	report := s.header
	report.Reservations, report.Borrowers, report.Reclaims = s.reservations.Reservations, s.reservations.Borrowers, s.reservations.Reclaims
	report.Devices = s.devices
	for _, d := range s.upkeep.Missing(s.claims.IsHeld) {
		if _, isListed := device.Search(s.listed, d.ID); !isListed {
			d.Holders, d.Since = s.claims.Holders(d.ID), s.claims.Since(d.ID)
			report.Missing = append(report.Missing, d)
		}
	}
	return report
}

// describe is a card as the gates leave it, before the reservations.
func (s *snapshot) describe(c *device.Card) api.Device {
	d := api.Device{
		ID: c.ID, Name: c.GivenName, Class: c.Class, Nodes: c.Nodes, Attributes: c.Attributes, Topology: c.Topology,
		Shares: s.claims.Shares(c), Holders: s.claims.Holders(c.ID), Since: s.claims.Since(c.ID),
	}
	if d.Attributes == nil {
		d.Attributes = map[string]string{}
	}
	s.upkeep.Describe(&d)
	d.State, d.Reason = s.gate(&d, c)
	return d
}

// health is the gate for what discovery says of a card.
func (s *snapshot) health(_ *api.Device, c *device.Card) (api.State, string) {
	if reason := cmp.Or(s.hardware.collisions[c.ID], c.Unhealthy, s.hardware.faultOf(c)); reason != "" {
		return api.Unhealthy, reason
	} else if c.UnknownReason != "" {
		return api.Unknown, c.UnknownReason
	}
	return api.Free, ""
}
