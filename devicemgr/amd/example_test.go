package amd_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/amd"
)

func ExamplePlugin_Discover() {
	found, err := new(amd.Plugin).Discover(context.Background(), api.Inventory{})
	if err != nil {
		log.Fatal(err)
	}
	for _, device := range found.Devices {
		fmt.Println(device.ID, device.Attributes["arch"], device.Nodes)
	}
}
