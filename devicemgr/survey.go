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
	twins ledger.Twins
	// cards has more than one entry for an id only when ids collide.
	cards map[string][]card
	// byID and byKey index the same holds, by device id and by exclusive key.
	byID, byKey map[string][]hold
	// blind, if set, is why some claims on the host cannot be known.
	blind    string
	problems []api.Problem
}

// card is a device with the feed that found it.
type card struct {
	Device
	feed *feed
}

// hold is one device of a claim in the ledger.
type hold struct {
	ledger.Device
	holder api.Holder
	// own is nil for another registry's claim.
	own *Claim
	// At most one of these is set: the holder cannot be killed, or may be dead.
	stuck, doubt string
}

func newSurvey(twins ledger.Twins) *survey {
	return &survey{twins: twins, cards: map[string][]card{}, byID: map[string][]hold{}, byKey: map[string][]hold{}}
}

func (s *survey) addProblem(source, message string) {
	s.problems = append(s.problems, api.Problem{Source: source, Message: message})
}

func (s *survey) addClaim(claim ledger.Claim, own *Claim, doubt string) {
	for _, d := range claim.Devices {
		h := hold{Device: d, holder: claim.Holder, own: own, stuck: claim.Stuck, doubt: doubt}
		s.byID[d.ID] = append(s.byID[d.ID], h)
		for _, key := range d.Keys {
			s.byKey[key] = append(s.byKey[key], h)
		}
	}
}

func (s *survey) addFeed(f *feed) {
	source := "class " + f.class
	if err := f.fault(); err != nil {
		s.addProblem(source, err.Error())
	}
	for _, message := range f.inventory.Problems {
		s.addProblem(source, message)
	}
	for _, d := range f.inventory.Devices {
		if id := idOf(d, s.twins); api.ValidID(id) {
			s.cards[id] = append(s.cards[id], card{d, f})
		} else {
			s.addProblem(source, fmt.Sprintf("%.80q cannot be a device id", id))
		}
	}
}

// addRetired lists what is still held of a class that the config has dropped.
// It must follow every addClaim and addFeed.
func (s *survey) addRetired(f *feed) {
	for _, d := range f.inventory.Devices {
		if id := idOf(d, s.twins); len(s.byID[id]) > 0 && len(s.cards[id]) == 0 {
			s.cards[id] = []card{{d, f}}
		}
	}
}

// rival finds a claim other than self that holds one of the keys.
func (s *survey) rival(keys []string, self *Claim) (hold, bool) {
	for _, key := range keys {
		for _, h := range s.byKey[key] {
			if self == nil || h.own != self {
				return h, true
			}
		}
	}
	return hold{}, false
}

func (s *survey) report() api.Report {
	report := api.Report{Version: api.Version, Full: true, Removed: []string{}, Devices: []api.Device{}}
	report.Problems = append([]api.Problem{}, s.problems...)
	for _, id := range slices.Sorted(maps.Keys(s.cards)) {
		report.Devices = append(report.Devices, s.describe(id))
		if len(s.cards[id]) > 1 {
			report.Problems = append(report.Problems, api.Problem{Source: "ids", Message: s.collision(id)})
		}
	}
	slices.SortFunc(report.Problems, func(a, b api.Problem) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Message, b.Message))
	})
	return report
}

func (s *survey) describe(id string) api.Device {
	c := slices.MinFunc(s.cards[id], func(a, b card) int { return strings.Compare(a.String(), b.String()) })
	d := api.Device{ID: id, Class: c.feed.class, Nodes: c.paths(), Attributes: map[string]string{}, Shares: 1, Holders: s.holders(id)}
	maps.Copy(d.Attributes, c.Attributes)
	d.State, d.Reason = s.state(id, c)
	return d
}

func (s *survey) holders(id string) []api.Holder {
	holders := []api.Holder{}
	for _, h := range s.byID[id] {
		holders = append(holders, h.holder)
	}
	return holders
}

func (s *survey) state(id string, c card) (api.State, string) {
	if holds := s.byID[id]; len(holds) > 0 {
		return holds[0].state("held by task " + holds[0].holder.Task)
	}
	if h, taken := s.rival(exclusiveKeys(c.Instance, c.Nodes), nil); taken {
		return h.state(fmt.Sprintf("its card or device number is held by task %s, as %s", h.holder.Task, h.ID))
	}
	switch {
	case len(s.cards[id]) > 1:
		return api.Unhealthy, s.collision(id)
	case c.Unhealthy != "":
		return api.Unhealthy, c.Unhealthy
	case c.feed.fault() != nil:
		return api.Unknown, fmt.Sprintf("class %s: %v", c.feed.class, c.feed.fault())
	case s.blind != "":
		return api.Unknown, s.blind
	default:
		return api.Free, ""
	}
}

func (h hold) state(held string) (api.State, string) {
	switch {
	case h.doubt != "":
		return api.Unknown, held + "; " + h.doubt
	case h.stuck != "":
		return api.Unhealthy, held + "; " + h.stuck
	default:
		return api.Claimed, held
	}
}

func (s *survey) collision(id string) string {
	var all []string
	for _, c := range s.cards[id] {
		all = append(all, c.String())
	}
	slices.Sort(all)
	return fmt.Sprintf("%d devices have the id %s: %s", len(all), id, strings.Join(all, " and "))
}

func (c card) String() string {
	return fmt.Sprintf("%s in class %s", strings.Join(c.paths(), ","), c.feed.class)
}

func (c card) paths() []string {
	paths := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		paths[i] = n.Path
	}
	return paths
}

// choose is [api.Match], except that it never picks two ids for one card.
func (s *survey) choose(requests []api.Request) ([][]string, error) {
	devices := s.report().Devices
	for {
		picks, err := api.Match(devices, requests)
		if err != nil {
			return nil, err
		}
		// Of two aliases, one that was asked for by name has to stay.
		var named, counted []string
		for i, request := range requests {
			if len(request.IDs) > 0 {
				named = append(named, picks[i]...)
			} else {
				counted = append(counted, picks[i]...)
			}
		}
		first, alias := s.findAlias(append(named, counted...))
		if alias == "" {
			return picks, nil
		}
		d := &devices[slices.IndexFunc(devices, func(d api.Device) bool { return d.ID == alias })]
		d.State, d.Reason = api.Claimed, "it is the same card as "+first
	}
}

func (s *survey) findAlias(ids []string) (first, alias string) {
	owners := map[string]string{}
	for _, id := range ids {
		c := s.cards[id][0]
		for _, key := range exclusiveKeys(c.Instance, c.Nodes) {
			if owner, taken := owners[key]; taken && owner != id {
				return owner, id
			}
			owners[key] = id
		}
	}
	return "", ""
}
