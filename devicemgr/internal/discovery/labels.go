package discovery

import (
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
)

// label has the last word on attributes. A name that is another card's id is left out,
// since a request could mean either.
func (inv *Inventory) label(labels map[string]device.Label) {
	if len(labels) == 0 {
		return
	}
	ids := make([]string, len(inv.Cards))
	for i := range inv.Cards {
		ids[i] = inv.Cards[i].ID
	}
	slices.Sort(ids)
	for i := range inv.Cards {
		c := &inv.Cards[i]
		label, has := labels[c.ID]
		if !has {
			continue
		}
		c.Attributes = label.Over(c.Attributes)
		if _, taken := slices.BinarySearch(ids, label.Name); taken && label.Name != c.ID {
			inv.Problems = append(inv.Problems, api.Problem{Source: "ids", Message: fmt.Sprintf("%s cannot have the name %s, which is another device's id", c.ID, label.Name)})
		} else {
			c.GivenName = label.Name
		}
	}
}
