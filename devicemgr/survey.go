package devicemgr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// survey is the host at one moment: what is plugged in, and what is held. The
// state of every device is a pure function of it.
type survey struct {
	found composition
	// all includes the cards that are not listed.
	all []card
	// cards are those that are listed. An id has several only if they collide.
	cards map[string][]card
	// ids are its keys, sorted.
	ids []string
	// byID and byKey index the same holds, by device id and by exclusive key.
	byID, byKey map[string][]hold
	// otherIDs are the result of naming.otherIDs.
	otherIDs  map[string][]string
	cordons   cordons
	embargoes embargoes
	slurm     slurm
	keeping   keeping
	tenants   []tenant
	estate
	// stall, if set, is why the cordons and reservations may be out of date.
	stall error
	// blind, if set, is why some claims on the host cannot be known.
	blind    string
	problems []api.Problem
}

// hold is one device of a claim in the ledger.
type hold struct {
	ledger.Device
	holder api.Holder
	// own is nil for another registry's claim.
	own *Claim
	// These say that the holder cannot be killed, and that it may be dead.
	stuck, doubt string
}

// embargoes are the effect of [Registry.Withhold], by reason.
type embargoes map[string]func(api.Device) bool

// on returns the first reason to withhold a device, or "".
func (e embargoes) on(d api.Device) (first string) {
	for reason, match := range e {
		if (first == "" || reason < first) && match(d) {
			first = reason
		}
	}
	return first
}

// slurm is the effect of [Registry.SetSlurm].
type slurm struct {
	load          *api.SlurmLoad
	verdict, jobs api.StateFunc
}

// loan is nil unless Slurm lends.
func (s slurm) loan() *api.SlurmLoan {
	if s.load == nil || s.load.Node == nil {
		return nil
	}
	return s.load.Node.Loan
}

func newSurvey(found composition, cordons cordons, embargoes embargoes) *survey {
	s := &survey{
		found: found, all: found.cards, cordons: cordons, embargoes: embargoes, problems: found.problems,
		cards: make(map[string][]card, len(found.cards)), ids: make([]string, 0, len(found.cards)),
		byID: map[string][]hold{}, byKey: map[string][]hold{},
	}
	if cordons.err != nil {
		s.addProblem("cordons", cordons.err.Error())
	}
	return s
}

func (s *survey) addProblem(source, message string) {
	s.problems = append(s.problems, api.Problem{Source: source, Message: message})
}

func (s *survey) addClaim(claim ledger.Claim, own *Claim, doubt string) {
	if claim.Tenancy != nil {
		s.tenants = append(s.tenants, tenantOf(claim))
	}
	for _, d := range claim.Devices {
		if d.Releasing {
			c, _ := s.find(d.ID)
			d.Keys = c.keys()
			for _, lookalike := range s.meantByOldRelease(d) {
				d.Keys = append(d.Keys, lookalike.keys()...)
			}
		}
		h := hold{Device: d, holder: claim.Holder, own: own, stuck: claim.Stuck, doubt: doubt}
		s.byID[d.ID] = append(s.byID[d.ID], h)
		for _, key := range d.Keys {
			s.byKey[key] = append(s.byKey[key], h)
		}
	}
}

// listCards must follow every addClaim. A card that a step has dropped, or has
// yet to see, is listed only if it is held and no other has its id.
func (s *survey) listCards() {
	for i := range s.all {
		switch c := &s.all[i]; {
		case c.dropped || c.quiet:
		case s.cards[c.ID] == nil:
			s.cards[c.ID], s.ids = s.all[i:i+1:i+1], append(s.ids, c.ID)
		default:
			s.cards[c.ID] = append(s.cards[c.ID], *c)
		}
	}
	for i := range s.all {
		if id := s.all[i].ID; len(s.byID[id]) > 0 && len(s.cards[id]) == 0 {
			s.cards[id], s.ids = s.all[i:i+1:i+1], append(s.ids, id)
		}
	}
	slices.Sort(s.ids) // which is quick for what a source has sorted
}

// find returns the one card of that id that is plugged in, listed or not.
func (s *survey) find(id string) (card, bool) {
	var found []card
	for i := range s.all {
		if c := &s.all[i]; c.ID == id && !c.absent && !slices.ContainsFunc(found, func(other card) bool { return other.instance == c.instance }) {
			found = append(found, *c)
		}
	}
	if len(found) != 1 {
		return card{}, false
	}
	return found[0], true
}

// meantByOldRelease returns the cards with another id that a claim may be on, if
// it is from a release that knows no lookalikes.
func (s *survey) meantByOldRelease(d ledger.Device) (cards []card) {
	for i := range s.all {
		if c := &s.all[i]; d.Card == "" && !c.absent && slices.Contains(c.oldIDs(), d.ID) {
			cards = append(cards, *c)
		}
	}
	return cards
}

// rival finds a claim other than self that holds one of the keys under another id.
func (s *survey) rival(keys []string, id string, self *Claim) (hold, bool) {
	for _, key := range keys {
		for _, h := range s.byKey[key] {
			if h.ID != id && (self == nil || h.own != self) {
				return h, true
			}
		}
	}
	return hold{}, false
}

// rivalOf makes no keys on an idle host.
func (s *survey) rivalOf(c *card) (hold, bool) {
	if len(s.byKey) == 0 {
		return hold{}, false
	}
	return s.rival(c.keys(), c.ID, nil)
}

func (s *survey) report() api.Report {
	host := api.Inventory{Resources: s.found.resources, Attributes: s.found.attributes}.Clone()
	report := api.Report{
		Version: api.Version, Full: true, Removed: []string{}, Devices: make([]api.Device, 0, len(s.cards)),
		Resources: host.Resources, Attributes: host.Attributes, Problems: append([]api.Problem{}, s.problems...), Slurm: s.slurm.load,
		Reservations: s.reservations, Borrowers: s.borrowers, Reclaims: s.reclaims,
	}
	for _, id := range s.ids {
		report.Devices = append(report.Devices, s.describe(id))
		if len(s.cards[id]) > 1 {
			report.Problems = append(report.Problems, api.Problem{Source: "ids", Message: s.collision(id)})
		}
	}
	report.Devices = api.DevicesFor(report.Devices, s.reservations, api.Claimant{})
	slices.SortFunc(report.Problems, func(a, b api.Problem) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Message, b.Message))
	})
	return report
}

func (s *survey) describe(id string) api.Device {
	all := s.cards[id]
	c := &all[0]
	if len(all) > 1 {
		c = new(slices.MinFunc(all, func(a, b card) int { return strings.Compare(a.String(), b.String()) }))
	}
	d := api.Device{ID: id, Class: c.Class, Nodes: c.Nodes, Attributes: c.Attributes, Topology: c.Topology, Shares: c.Shares, Holders: s.holders(id)}
	if d.Attributes == nil {
		d.Attributes = map[string]string{}
	}
	// A task that was promised less company keeps that promise.
	for _, h := range s.byID[id] {
		d.Shares = min(d.Shares, max(h.Shares, 1))
	}
	d.State, d.Reason = s.state(d, c)
	return d
}

func (s *survey) holders(id string) []api.Holder {
	holders := []api.Holder{}
	for _, h := range s.byID[id] {
		h.holder.Offered = h.Offered
		holders = append(holders, h.holder)
	}
	slices.SortFunc(holders, func(a, b api.Holder) int {
		return cmp.Or(strings.Compare(a.Task, b.Task), strings.Compare(a.Framework, b.Framework), strings.Compare(a.Executor, b.Executor))
	})
	return holders
}

// state gives the first reason, in this order, why a device is not free.
func (s *survey) state(d api.Device, c *card) (api.State, string) {
	note, cordoned := s.cordonOn(d.ID)
	for _, h := range s.byID[d.ID] {
		if state, reason := h.state("held by task " + h.holder.Task); state != api.Claimed || h.Releasing && !cordoned {
			return state, reason
		}
	}
	if cordoned {
		return api.Cordoned, note
	}
	if len(d.Holders) >= d.Shares || c.dropped {
		var tasks []string
		for _, h := range d.Holders {
			tasks = append(tasks, h.Task)
		}
		return api.Claimed, "held by task " + strings.Join(tasks, " and task ")
	}
	if h, taken := s.rivalOf(c); taken {
		return h.state(fmt.Sprintf("its card or device number is held by task %s, as %s", h.holder.Task, h.ID))
	}
	if id, cordoned := s.cordonedAlias(c); cordoned {
		return api.Cordoned, "it is the same card as " + id
	}
	switch {
	case len(s.cards[d.ID]) > 1:
		return api.Unhealthy, s.collision(d.ID)
	case c.Unhealthy != "":
		return api.Unhealthy, c.Unhealthy
	case c.doubt != "":
		return api.Unknown, c.doubt
	case s.embargoes.on(d) != "":
		return api.Unknown, s.embargoes.on(d)
	case s.stall != nil:
		return api.Unknown, s.stall.Error()
	case s.cordons.err != nil:
		return api.Unknown, "the cordons cannot be read"
	case s.blind != "":
		return api.Unknown, s.blind
	case s.slurm.verdict != nil:
		if state, reason := s.slurm.verdict(d); state != api.Free {
			return state, reason
		}
	}
	return s.keeping.state(d)
}

func (h hold) state(held string) (api.State, string) {
	switch {
	case h.Failure != "":
		return api.Unhealthy, fmt.Sprintf("its release after task %s failed: %s", h.holder.Task, h.Failure)
	case h.doubt != "":
		return api.Unknown, held + "; " + h.doubt
	case h.stuck != "":
		return api.Unhealthy, held + "; " + h.stuck
	case h.Releasing:
		return api.Claimed, "being released after task " + h.holder.Task
	default:
		return api.Claimed, held
	}
}

// cordonOn also finds a cordon from when the card may have had another id.
func (s *survey) cordonOn(id string) (reason string, cordoned bool) {
	if reason, cordoned := s.cordons.reasons[id]; cordoned {
		return reason, true
	}
	for _, other := range s.otherIDs[id] {
		if reason, cordoned := s.cordons.reasons[other]; cordoned {
			return fmt.Sprintf("it may be the card that is cordoned as %s: %s", other, reason), true
		}
	}
	return "", false
}

func (s *survey) cordonedAlias(c *card) (string, bool) {
	if len(s.cordons.reasons) == 0 {
		return "", false
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(s.cordons.reasons)), maps.Keys(s.otherIDs))
	slices.Sort(ids)
	for _, id := range ids {
		if _, cordoned := s.cordonOn(id); !cordoned {
			continue
		}
		for _, other := range s.cards[id] {
			if slices.ContainsFunc(other.keys(), func(key string) bool { return slices.Contains(c.keys(), key) }) {
				return id, true
			}
		}
	}
	return "", false
}

func (s *survey) collision(id string) string {
	var all []string
	for _, c := range s.cards[id] {
		all = append(all, c.String())
	}
	slices.Sort(all)
	return fmt.Sprintf("%d devices have the id %s: %s", len(all), id, strings.Join(all, " and "))
}
