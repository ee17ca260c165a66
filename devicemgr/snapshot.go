package devicemgr

import (
	"cmp"
	"errors"
	"fmt"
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
	claims       *claims.Index
	reservations *reservations.State
	upkeep       *upkeep.Manager
	gate         gate.Gate
	// listed are the cards to report, sorted by id.
	listed []*device.Card
	// collisions describes each id that several of them have. The first stands for them all.
	collisions map[string]string
	// header is the report without its devices.
	header api.Report
}

// snapshotOf changes nothing. The gates are as they are for those wants, if any.
func (r *Registry) snapshotOf(inventory *discovery.Inventory, wants []Want) *snapshot {
	cards := inventory.Cards
	s := &snapshot{claims: r.claims.Index(cards), upkeep: r.upkeep, collisions: map[string]string{}}
	var formerIDs map[string][]string
	if r.anyReferencedIDs() {
		formerIDs = r.namer.Rules().FormerIDs(cards)
	}
	s.reservations = r.reservations.State(cards, formerIDs, s.claims.Tenants, r.gates.lender())

	host := api.Inventory{Resources: inventory.Resources, Attributes: inventory.Attributes}.Clone()
	s.header = api.Report{
		Version: api.Version, Full: true, Removed: []string{},
		Resources: host.Resources, Attributes: host.Attributes, Problems: append([]api.Problem{}, inventory.Problems...),
	}
	s.list(cards)
	s.addProblems("ledger", r.ledger.Problems()...)
	s.addProblems("ledger", r.reaper.Problems()...)
	s.addProblems("ids", r.namer.Problems(cards)...)
	s.addProblems("reservations", s.reservations.Problems...)
	for source, message := range r.problems {
		s.header.Problems = append(s.header.Problems, api.Problem{Source: source, Message: message})
	}
	r.addGates(s, formerIDs, wants)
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

// list lists a card that a step has dropped, or has yet to see, only if it is held and
// no other has its id.
func (s *snapshot) list(cards []device.Card) {
	s.listed = make([]*device.Card, 0, len(cards))
	for i := range cards {
		if c := &cards[i]; !c.Dropped && !c.Hidden {
			s.listed = append(s.listed, c)
		}
	}
	slices.SortStableFunc(s.listed, func(a, b *device.Card) int { // which is quick for what a source has sorted
		if a.ID == b.ID {
			return strings.Compare(a.String(), b.String())
		}
		return strings.Compare(a.ID, b.ID)
	})
	for i := range cards {
		if c := &cards[i]; s.claims.IsHeld(c.ID) {
			if at, isListed := s.search(c.ID); !isListed {
				s.listed = slices.Insert(s.listed, at, c)
			}
		}
	}
	for i := 1; i < len(s.listed); i++ {
		if id := s.listed[i].ID; id == s.listed[i-1].ID && s.collisions[id] == "" {
			s.addCollision(id, s.listed[i-1:])
		}
	}
}

// addCollision takes the listed cards from the first that has the id.
func (s *snapshot) addCollision(id string, cards []*device.Card) {
	var all []string
	for i := 0; i < len(cards) && cards[i].ID == id; i++ {
		all = append(all, cards[i].String())
	}
	s.collisions[id] = fmt.Sprintf("%d devices have the id %s: %s", len(all), id, strings.Join(all, " and "))
	s.addProblems("ids", errors.New(s.collisions[id]))
}

func (s *snapshot) search(id string) (index int, isListed bool) {
	return slices.BinarySearchFunc(s.listed, id, func(c *device.Card, id string) int { return strings.Compare(c.ID, id) })
}

// card returns that of an id in the report.
func (s *snapshot) card(id string) *device.Card {
	i, _ := s.search(id)
	return s.listed[i]
}

func (s *snapshot) report() api.Report {
	report := s.header
	report.Reservations, report.Borrowers, report.Reclaims = s.reservations.Reservations, s.reservations.Borrowers, s.reservations.Reclaims
	devices := make([]api.Device, 0, len(s.listed))
	for i, c := range s.listed {
		if i == 0 || c.ID != s.listed[i-1].ID {
			devices = s.appendDevice(devices, c)
		}
	}
	report.Devices = api.DevicesFor(devices, report.Reservations, api.Claimant{})
	for _, d := range s.upkeep.Missing(s.claims.IsHeld) {
		if _, isListed := s.search(d.ID); !isListed {
			d.Holders, d.Since = s.claims.Holders(d.ID), s.claims.Since(d.ID)
			report.Missing = append(report.Missing, d)
		}
	}
	return report
}

// appendDevice describes a card, and has the gates give its state.
func (s *snapshot) appendDevice(devices []api.Device, c *device.Card) []api.Device {
	devices = append(devices, api.Device{
		ID: c.ID, Name: c.GivenName, Class: c.Class, Nodes: c.Nodes, Attributes: c.Attributes, Topology: c.Topology,
		Shares: s.claims.Shares(c), Holders: s.claims.Holders(c.ID), Since: s.claims.Since(c.ID),
	})
	d := &devices[len(devices)-1]
	if d.Attributes == nil {
		d.Attributes = map[string]string{}
	}
	s.upkeep.Describe(d)
	d.State, d.Reason = s.gate(d, c)
	return devices
}

// health is the gate for what discovery says of a card.
func (s *snapshot) health(_ *api.Device, c *device.Card) (api.State, string) {
	if reason := cmp.Or(s.collisions[c.ID], c.Unhealthy); reason != "" {
		return api.Unhealthy, reason
	} else if c.UnknownReason != "" {
		return api.Unknown, c.UnknownReason
	}
	return api.Free, ""
}
