package device

import (
	"fmt"

	"github.com/hotbay/hotbay/api"
)

// OutsideUses are the uses outside Hotbay, by their cards' ids and keys.
type OutsideUses map[string]*api.OutsideUse

// FindOutsideUses is nil if there is none.
func FindOutsideUses(cards []Card) (uses OutsideUses) {
	for i := range cards {
		c := &cards[i]
		if c.Outside == nil {
			continue
		} else if uses == nil {
			uses = OutsideUses{}
		}
		for _, key := range append(c.Keys(), c.ID) { // a key has a space, and an id has none
			uses[key] = c.Outside
		}
	}
	return uses
}

// Of returns the use of the card with that id or with one of those keys, or nil.
func (u OutsideUses) Of(id string, keys []string) *api.OutsideUse {
	use := u[id]
	for i := 0; use == nil && i < len(keys); i++ {
		use = u[keys[i]]
	}
	return use
}

// DescribeUse is for a device's reason.
func DescribeUse(use *api.OutsideUse) string {
	return fmt.Sprintf("used outside Hotbay by %.200s", use.By)
}
