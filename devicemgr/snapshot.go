package devicemgr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/claims"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/gate"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
)

// snapshot is the host at one moment: what is plugged in, what is held, and whose it is.
// Every report and every decision is a pure function of one. Use it under the lock.
type snapshot struct {
	claims       *claims.Index
	reservations *reservations.State
	gate         gate.Gate
	// listed are the cards to report. An id has several only if they collide.
	listed map[string][]device.Card
	// ids are its keys, sorted.
	ids []string
	// header is the report without its devices.
	header api.Report
}

// snapshotOf changes nothing. The gates are as they are for those wants, if any.
func (r *Registry) snapshotOf(inventory *discovery.Inventory, wants []Want) *snapshot {
	cards := inventory.Cards
	s := &snapshot{claims: r.claims.Index(cards)}
	s.list(cards)
	var formerIDs map[string][]string
	if r.anyReferencedIDs() {
		formerIDs = r.namer.Rules().FormerIDs(cards)
	}
	s.reservations = r.reservations.State(cards, formerIDs, s.claims.Tenants, r.gates.lender())

	host := api.Inventory{Resources: inventory.Resources, Attributes: inventory.Attributes}.Clone()
	s.header = api.Report{
		Version: api.Version, Full: true, Removed: []string{},
		Resources: host.Resources, Attributes: host.Attributes, Problems: slices.Clone(inventory.Problems),
	}
	s.addProblems("ledger", r.ledger.Problems()...)
	s.addProblems("ledger", r.reaper.Problems()...)
	s.addProblems("ids", r.namer.Problems(cards)...)
	s.addProblems("reservations", s.reservations.Problems...)
	for source, message := range r.problems {
		s.header.Problems = append(s.header.Problems, api.Problem{Source: source, Message: message})
	}
	r.addGates(s, formerIDs, wants)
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

// list lists a card that a step has dropped, or has yet to see, only if it is held and
// no other has its id.
func (s *snapshot) list(cards []device.Card) {
	s.listed, s.ids = make(map[string][]device.Card, len(cards)), make([]string, 0, len(cards))
	for i := range cards {
		switch c := &cards[i]; {
		case c.Dropped || c.Hidden:
		case s.listed[c.ID] == nil:
			s.listed[c.ID], s.ids = cards[i:i+1:i+1], append(s.ids, c.ID)
		default:
			s.listed[c.ID] = append(s.listed[c.ID], *c)
		}
	}
	for i := range cards {
		if id := cards[i].ID; s.claims.IsHeld(id) && s.listed[id] == nil {
			s.listed[id], s.ids = cards[i:i+1:i+1], append(s.ids, id)
		}
	}
	slices.Sort(s.ids) // which is quick for what a source has sorted
}

func (s *snapshot) report() api.Report {
	report := s.header
	report.Reservations, report.Borrowers, report.Reclaims = s.reservations.Reservations, s.reservations.Borrowers, s.reservations.Reclaims
	report.Problems = append([]api.Problem{}, report.Problems...)
	report.Devices = make([]api.Device, len(s.ids))
	for i, id := range s.ids {
		s.describe(&report.Devices[i], id)
		if len(s.listed[id]) > 1 {
			report.Problems = append(report.Problems, api.Problem{Source: "ids", Message: s.collision(id)})
		}
	}
	report.Devices = api.DevicesFor(report.Devices, report.Reservations, api.Claimant{})
	slices.SortFunc(report.Problems, func(a, b api.Problem) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Message, b.Message))
	})
	return report
}

// describe fills in a listed device, and has the gates give its state.
func (s *snapshot) describe(d *api.Device, id string) {
	all := s.listed[id]
	c := &all[0]
	if len(all) > 1 {
		c = new(slices.MinFunc(all, func(a, b device.Card) int { return strings.Compare(a.String(), b.String()) }))
	}
	*d = api.Device{
		ID: id, Class: c.Class, Nodes: c.Nodes, Attributes: c.Attributes, Topology: c.Topology,
		Shares: s.claims.Shares(c), Holders: s.claims.Holders(id),
	}
	if d.Attributes == nil {
		d.Attributes = map[string]string{}
	}
	d.State, d.Reason = s.gate(d, c)
}

// health is the gate for what discovery says of a card.
func (s *snapshot) health(d *api.Device, c *device.Card) (api.State, string) {
	switch {
	case len(s.listed[d.ID]) > 1:
		return api.Unhealthy, s.collision(d.ID)
	case c.Unhealthy != "":
		return api.Unhealthy, c.Unhealthy
	case c.UnknownReason != "":
		return api.Unknown, c.UnknownReason
	default:
		return api.Free, ""
	}
}

func (s *snapshot) collision(id string) string {
	var all []string
	for _, c := range s.listed[id] {
		all = append(all, c.String())
	}
	slices.Sort(all)
	return fmt.Sprintf("%d devices have the id %s: %s", len(all), id, strings.Join(all, " and "))
}
