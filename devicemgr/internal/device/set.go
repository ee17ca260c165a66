package device

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Set is the cards of one moment. Neither it nor they are modified. The zero Set is empty.
type Set struct {
	// Cards are in the order of the chain, and ByID has the same by id.
	Cards []Card
	ByID  []*Card
}

// NewSet keeps the slice.
func NewSet(cards []Card) Set {
	s := Set{Cards: cards, ByID: make([]*Card, len(cards))}
	for i := range cards {
		s.ByID[i] = &cards[i]
	}
	if byID := func(a, b *Card) int { return strings.Compare(a.ID, b.ID) }; !slices.IsSortedFunc(s.ByID, byID) {
		slices.SortStableFunc(s.ByID, byID)
	}
	return s
}

// WithID returns the cards that have an id, in the order of the chain.
func (s Set) WithID(id string) []*Card {
	first, _ := Search(s.ByID, id)
	end := first
	for end < len(s.ByID) && s.ByID[end].ID == id {
		end++
	}
	return s.ByID[first:end]
}

// Search finds the first card with an id among some that are sorted, or where it would be.
func Search(cards []*Card, id string) (index int, found bool) {
	return slices.BinarySearchFunc(cards, id, func(c *Card, id string) int { return strings.Compare(c.ID, id) })
}

// LooksLike reports whether two cards are the same to every gate, and in a report.
func (c *Card) LooksLike(o *Card) bool {
	return c == o || c.ID == o.ID && c.GivenName == o.GivenName && c.Class == o.Class && c.Shares == o.Shares &&
		c.Instance == o.Instance && c.Port == o.Port && c.Dropped == o.Dropped &&
		c.Unhealthy == o.Unhealthy && c.UnknownReason == o.UnknownReason &&
		slices.Equal(c.Nodes, o.Nodes) && slices.Equal(c.DevNodes, o.DevNodes) && slices.Equal(c.KitPorts, o.KitPorts) &&
		c.Topology.NUMANode == o.Topology.NUMANode && c.Topology.Group == o.Topology.Group &&
		maps.Equal(c.Topology.Links, o.Topology.Links) && sameAttributes(c.Attributes, o.Attributes)
}

// sameAttributes is quick for a source's, which keeps a card's map from scan to scan.
func sameAttributes(a, b map[string]string) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() || maps.Equal(a, b)
}
