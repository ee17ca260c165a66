package nvidia_test

import (
	"context"
	"fmt"
	"os"
	"testing/fstest"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
)

// A folder and a script stand in for the host here. The zero Plugin reads the real one.
func ExamplePlugin_Discover() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	err = os.CopyFS(dir, fstest.MapFS{
		"proc/driver/nvidia/gpus/0000:1a:00.0/information": {Data: []byte("Model: NVIDIA A100\nGPU UUID: GPU-1234\nDevice Minor: 0\n")},
		"nvidia-smi": {Mode: 0o755, Data: []byte(`#!/bin/sh
echo '<nvidia_smi_log><gpu><pci><pci_bus_id>0000:1a:00.0</pci_bus_id></pci></gpu></nvidia_smi_log>'`)},
	})
	if err != nil {
		panic(err)
	}

	plugin := nvidia.Plugin{Root: dir, SMI: dir + "/nvidia-smi"}
	found, err := plugin.Discover(context.Background(), api.Inventory{})
	if err != nil {
		panic(err)
	}
	for _, device := range found.Devices {
		fmt.Println(device.Class, device.ID, device.Attributes["model"])
	}
	// Output: gpu GPU-1234 NVIDIA A100
}
