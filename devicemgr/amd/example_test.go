package amd_test

import (
	"context"
	"fmt"
	"os"
	"testing/fstest"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/amd"
)

// A folder stands in for the host here. The zero Plugin reads the real one.
func ExamplePlugin_Discover() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	err = os.CopyFS(dir, fstest.MapFS{
		"sys/class/kfd/kfd/topology/nodes/1/properties": {Data: []byte("simd_count 416\nunique_id 42\ngfx_target_version 90010\n")},
	})
	if err != nil {
		panic(err)
	}

	plugin := amd.Plugin{Root: dir}
	found, err := plugin.Discover(context.Background(), api.Inventory{})
	if err != nil {
		panic(err)
	}
	for _, device := range found.Devices {
		fmt.Println(device.Class, device.ID, device.Attributes["arch"])
	}
	// Output: gpu amd-000000000000002a gfx90a
}
