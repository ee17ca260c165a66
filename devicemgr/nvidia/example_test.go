package nvidia_test

import (
	"context"
	"fmt"
	"log"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/nvidia"
)

func ExamplePlugin_Discover() {
	found, err := new(nvidia.Plugin).Discover(context.Background(), api.Inventory{})
	if err != nil {
		log.Fatal(err)
	}
	for _, device := range found.Devices {
		fmt.Println(device.Class, device.ID, device.Attributes["model"])
	}
}
