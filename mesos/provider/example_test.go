package provider_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// stubAgent gives a provider its id, and prints the resources of its next call.
func stubAgent(w http.ResponseWriter, r *http.Request) {
	var call provider.Call
	_ = json.NewDecoder(r.Body).Decode(&call)
	if call.Type == provider.CallSubscribe {
		_ = mesos.WriteRecord(w, []byte(`{"type":"SUBSCRIBED","subscribed":{"provider_id":{"value":"p1"}}}`))
		return
	}
	fmt.Println(call.Type, "from", call.ProviderID.Value, "with", mesos.Total(call.State.Resources, "licences"))
	w.WriteHeader(http.StatusAccepted)
}

func ExampleClient_Subscribe() {
	ctx := context.Background()
	agent := httptest.NewServer(http.HandlerFunc(stubAgent))
	defer agent.Close()

	client, err := provider.NewClient(provider.Options{Agent: agent.URL})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	subscription, err := client.Subscribe(ctx, provider.Info{Type: "org.example", Name: "licences"})
	if err != nil {
		log.Panic(err)
	}
	defer subscription.Close()
	event, err := subscription.Next()
	if err != nil {
		log.Panic(err)
	}

	licences := mesos.ScalarResource("licences", 4)
	licences.ProviderID = event.Subscribed.ProviderID
	state := provider.State{Resources: []mesos.Resource{licences}, Version: mesos.UUID{Value: mesos.NewUUID()}}
	fmt.Println(subscription.Send(ctx, provider.Call{Type: provider.CallState, ProviderID: licences.ProviderID, State: &state}))
	// Output:
	// UPDATE_STATE from p1 with 4
	// <nil>
}
