package e2e

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotbay/hotbay/mesos"
	raw "github.com/hotbay/hotbay/mesos/provider"
)

// careless is a provider that makes the mistakes which Hotbay's avoids.
type careless struct {
	*raw.Subscription
	t      *testing.T
	client *raw.Client
	info   raw.Info
	status atomic.Pointer[string]
}

func (c *careless) subscribe() {
	c.t.Helper()
	eventually(c.t, "the agent takes a provider", func() bool {
		var err error
		if still, _ := c.client.Subscribed(context.Background(), c.info.ID); still && c.info.ID.Value != "" {
			return false
		}
		c.Subscription, err = c.client.Subscribe(context.Background(), c.info)
		return err == nil
	})
	event, err := c.Next()
	must(c.t, err)
	c.info.ID = event.Subscribed.ProviderID
	go c.answer(c.Subscription, c.info.ID)
	resources := []mesos.Resource{mesos.ScalarResource("seats", 9), cards("twice", "twice"), mesos.ScalarResource("debt", -1)}
	for i := range resources {
		resources[i].ProviderID = c.info.ID
	}
	state := &raw.State{Resources: resources, Version: mesos.UUID{Value: mesos.NewUUID()}}
	must(c.t, c.Send(context.Background(), raw.Call{Type: raw.CallState, ProviderID: c.info.ID, State: state}))
}

// answer gives each PUBLISH_RESOURCES the status of the moment.
func (c *careless) answer(stream *raw.Subscription, id mesos.ID) {
	for event, err := stream.Next(); err == nil; event, err = stream.Next() {
		answer := &raw.Published{UUID: event.Publish.UUID, Status: *c.status.Load()}
		_ = stream.Send(context.Background(), raw.Call{Type: raw.CallPublished, ProviderID: id, Published: answer}) // the test times out without it
	}
}

func TestAProvidersMistakesArePunished(t *testing.T) {
	l := offersLab(t)
	mistakesArePunished(t, l)
	if err := l.fake.Close(); err == nil || !strings.Contains(err.Error(), "would have crashed") {
		t.Errorf("got %v", err)
	}
	l.fake = nil
}

func TestMesosAProvidersMistakesArePunished(t *testing.T) { mistakesArePunished(t, realLab(t)) }

func mistakesArePunished(t *testing.T, l *lab) {
	n := l.plainNode("only")
	n.configure(noGPUs + "  - exec: " + n.script("host", "echo seats:9"))
	client, err := raw.NewClient(raw.Options{Agent: l.addressOf(n)})
	must(t, err)
	defer client.Close()
	c, b, seat := &careless{t: t, client: client, info: raw.Info{Type: "test", Name: "careless"}}, l.buy(), mesos.ScalarResource("seats", 1)
	c.subscribe()
	b.isOffered("seats:9")

	for _, mistake := range []func(){func() { c.status.Store(new("FAILED")) }, func() { c.Close(); b.isOffered("") }} {
		c.status.Store(new(raw.PublishedOK))
		wantEqual(t, "the first task", b.launch(task("first", forever), seat).State, mesos.TaskRunning)
		mistake()
		b.launch(task("plain", "true"))
		for _, id := range []string{"first", "plain"} {
			wantEqual(t, "the reason", b.sees(id, mesos.TaskGone).Reason, mesos.ReasonUpdateFailed)
		}
		b.until("the executor is gone", func() bool { return b.offer.ExecutorIDs == nil && mesos.Total(b.offer.Resources, "cpus") == 4 })
	}
	b.launch(task("reaper", "true"))
	b.sees("reaper", mesos.TaskFinished)

	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	stranger, err := client.Subscribe(ctx, raw.Info{ID: mesos.ID{Value: "unknown"}, Type: "test", Name: "careless"})
	must(t, err)
	if event, err := stranger.Next(); err == nil {
		t.Errorf("an unknown id got %s", event.Type)
	}

	c.subscribe()
	defer c.Close()
	second, err := client.Subscribe(context.Background(), c.info)
	must(t, err)
	defer second.Close()
	if n.agent != nil {
		n.agent.mayCrash = true
		eventually(t, "the agent has crashed", func() bool {
			state := &raw.State{Version: mesos.UUID{Value: mesos.NewUUID()}}
			_ = second.Send(context.Background(), raw.Call{Type: raw.CallState, ProviderID: c.info.ID, State: state}) // it may be dead
			return strings.Contains(n.agentLog(), "Check failed")
		})
	}
}
