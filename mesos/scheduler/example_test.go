package scheduler_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// stubMaster sends two events, and then closes the stream.
func stubMaster(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/version" {
		fmt.Fprint(w, `{"version":"1.11.0"}`)
		return
	}
	_ = mesos.WriteRecord(w, []byte(`{"type":"SUBSCRIBED","subscribed":{"framework_id":{"value":"f1"}}}`))
	_ = mesos.WriteRecord(w, []byte(`{"type":"HEARTBEAT"}`))
}

// For a real cluster, Master is such as "zk://zk1,zk2,zk3/mesos".
func ExampleClient_Subscribe() {
	master := httptest.NewServer(http.HandlerFunc(stubMaster))
	defer master.Close()

	client, err := scheduler.NewClient(scheduler.Options{Master: master.URL, Principal: "lab", Secret: "sesame"})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	subscription, err := client.Subscribe(context.Background(), mesos.FrameworkInfo{Name: "example", User: "nobody"})
	if err != nil {
		log.Panic(err)
	}
	defer subscription.Close()
	for event, err := subscription.Next(); err == nil; event, err = subscription.Next() {
		fmt.Println(event.Type)
	}
	// Output:
	// SUBSCRIBED
	// HEARTBEAT
}
