package cdi_test

import (
	"context"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/cdi"
)

const spec = `cdiVersion: 0.5.0
kind: vendor.com/fpga
devices: [{name: a, containerEdits: {deviceNodes: [{path: /dev/fpga0}]}}]
`

// The zero Plugin reads the host's own specs.
func ExamplePlugin_Discover() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(dir+"/fpga.yaml", []byte(spec), 0o644); err != nil {
		panic(err)
	}

	plugin := cdi.Plugin{Dirs: []string{dir}}
	found, err := plugin.Discover(context.Background(), api.Inventory{})
	if err != nil {
		panic(err)
	}
	for _, device := range found.Devices {
		fmt.Println(device.Attributes["cdi.name"], device.Class, device.Nodes)
	}
	// Output: vendor.com/fpga=a vendor.com_fpga [/dev/fpga0]
}
