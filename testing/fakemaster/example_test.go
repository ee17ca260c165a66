package fakemaster_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func Example() {
	master, err := fakemaster.Start(fakemaster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer master.Close()
	_, _ = master.AddAgent(fakemaster.Agent{Hostname: "node1", WorkDir: os.TempDir()})

	client, _ := scheduler.NewClient(scheduler.Options{Master: master.Address()})
	subscription, err := client.Subscribe(context.Background(), mesos.FrameworkInfo{Name: "example"})
	for event := (scheduler.Event{}); err == nil; event, err = subscription.Next() {
		for _, offer := range event.Offers.Offers {
			fmt.Println(offer.Hostname, mesos.Total(offer.Resources, "cpus"))
			subscription.Close()
		}
	}
	// Output: node1 8
}
