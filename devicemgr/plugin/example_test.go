package plugin_test

import (
	"context"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

// rack adds an attribute, and keeps all that was found before it.
type rack string

func (r rack) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	inv.Attributes["rack"] = string(r)
	return inv, nil
}

// The call to Serve is the main function of a program that the config lists as "exec: PATH".
func ExampleServe() {
	// Hotbay writes the inventory to the program's standard input.
	stdin, hotbay, err := os.Pipe()
	if err != nil {
		panic(err)
	}
	defer func(before *os.File) { os.Stdin = before }(os.Stdin)
	os.Stdin = stdin
	fmt.Fprintln(hotbay, `{"version":1}`)

	plugin.Serve(rack("r1"))
	// Output: {"version":1,"devices":[],"resources":{},"attributes":{"rack":"r1"},"env":{}}
}
