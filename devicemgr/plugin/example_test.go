package plugin_test

import (
	"context"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

// rack adds an attribute, and keeps all that was found before it.
type rack string

func (r rack) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	inv.Attributes["rack"] = string(r)
	return inv, nil
}

// This is the main function of a program that the config lists as "exec: PATH".
func ExampleServe() {
	plugin.Serve(rack("r1"))
}
