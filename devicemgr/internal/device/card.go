// Package device has what every part of the registry speaks of: cards and their nodes.
package device

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// Origin is the source or plug-in that added a card. Compare it by address.
type Origin struct {
	// Name is "class NAME" or "plug-in NAME". Class is "" for a plug-in.
	Name, Class string
}

// Card is a device on its way through the chain. Its maps and slices are shared
// with the step that made them, and so are replaced rather than changed.
type Card struct {
	// Item is what plug-ins see, with the id that naming has given the card.
	api.Item
	Origin *Origin
	// Base is the id that its origin gave it, and Name its id but for twins.
	// Fingerprint is from its identity, and may be "".
	Base, Name, Fingerprint string
	Port, Instance          string
	// DevNodes are those of Item.Nodes that exist.
	DevNodes []Node
	// Pins are the nodes that later steps have given it.
	Pins []Pin
	// Preparers and Releasers name the steps to call, in order.
	Preparers, Releasers []string
	// UnknownReason, if set, is why its description cannot be relied on.
	UnknownReason string

	// Anchored is true if its instance is that of its first pin.
	Anchored bool
	// Absent is true if its first node is missing.
	Absent bool
	// Dropped is true if a later step has removed it. A task that holds it runs on.
	Dropped bool
	// Waiting is true while a step has yet to see it. If it is also Hidden, the wait
	// should be brief, and the card is not worth reporting meanwhile.
	Waiting, Hidden bool
}

// Keys name what only one holder of the card may have.
func (c *Card) Keys() []string { return Keys(c.Instance, c.DevNodes) }

func (c *Card) String() string {
	return fmt.Sprintf("%s from %s", cmp.Or(strings.Join(c.Nodes, ","), "one of class "+c.Class), c.Origin.Name)
}
