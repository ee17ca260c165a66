// Spare-cpu is an exec plug-in in Go. It keeps one CPU back for the drivers of
// whatever devices the earlier steps have found, and counts those.
//
//	plugins:
//	  - exec: /etc/hotbay/spare-cpu
package main

import (
	"context"
	"strconv"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

type spareCPU struct{}

func (spareCPU) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	inv.Attributes["devices"] = strconv.Itoa(len(inv.Devices))
	if cpus := inv.Resources["cpus"].Value; len(inv.Devices) > 0 && cpus > 1 {
		inv.Resources["cpus"] = api.Amount{Value: cpus - 1}
	}
	return inv, nil
}

func main() { plugin.Serve(spareCPU{}) }
