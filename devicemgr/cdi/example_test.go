package cdi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/cdi"
)

func ExamplePlugin_Discover() {
	found, err := new(cdi.Plugin).Discover(context.Background(), api.Inventory{})
	if err != nil {
		log.Fatal(err)
	}
	for _, device := range found.Devices {
		fmt.Println(device.Attributes["cdi.name"], device.Class, device.Nodes)
	}
}
