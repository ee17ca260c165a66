// Package device has what every part of the registry speaks of: cards and their nodes.
package device

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// Origin is the source or plug-in that added a card. Compare it by address.
type Origin struct {
	// Name is "class NAME" or "plug-in NAME". Class is "" for a plug-in.
	Name, Class string
}

// Label is devicemgr.Label, and converts to it.
type Label struct {
	Name       string
	Attributes map[string]string
}

// Over returns a copy of the attributes, with the label's on top.
func (l Label) Over(attributes map[string]string) map[string]string {
	all := make(map[string]string, len(attributes)+len(l.Attributes))
	maps.Copy(all, attributes)
	maps.Copy(all, l.Attributes)
	return all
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
	// GivenName is the operator's name for it, or "".
	GivenName string
	// Parts, KitPorts and Arriving are as in devicemgr.Device.
	Parts, KitPorts []string
	Arriving        bool
	// DevNodes are those of Item.Nodes that exist.
	DevNodes []Node
	// Pins are the nodes that later steps have given it.
	Pins []Pin
	// Preparers and Releasers name the steps to call, in order.
	Preparers, Releasers []string
	// UnknownReason, if set, is why its description cannot be relied on.
	UnknownReason string
	// Outside is nil unless someone uses it outside Hotbay.
	Outside *api.OutsideUse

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
func (c *Card) Keys() []string {
	keys := Keys(c.Instance, c.DevNodes)
	for _, port := range c.KitPorts {
		keys = append(keys, kitKey+port)
	}
	return keys
}

// Needs are the keys that must be free: its own, and those of any kit that it is in. So a
// kit's board is closed to other classes from the moment that it enumerates.
func (c *Card) Needs() []string {
	keys := c.Keys()
	for port := c.Port; port != ""; port = port[:max(strings.LastIndexByte(port, '.'), 0)] {
		keys = append(keys, kitKey+port)
	}
	return keys
}

const kitKey = "kit "

// IsOnOrBehind reports whether a USB port is the outer one, or one of a hub on that.
func IsOnOrBehind(port, outer string) bool {
	return outer != "" && strings.HasPrefix(port+".", outer+".")
}

func (c *Card) String() string {
	return fmt.Sprintf("%s from %s", cmp.Or(strings.Join(c.Nodes, ","), "one of class "+c.Class), c.Origin.Name)
}
