package gate

import (
	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
)

// Outside withholds the cards that someone uses outside Hotbay, under all their ids.
func Outside(uses device.OutsideUses) Gate {
	if len(uses) == 0 {
		return nil
	}
	return func(_ *api.Device, c *device.Card) (api.State, string) {
		if use := uses.Of(c.ID, c.Keys()); use != nil {
			return api.InUse, device.DescribeUse(use)
		}
		return api.Free, ""
	}
}
