package e2e

import (
	"context"
	"strings"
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
	c.info.ID = c.next(raw.EventSubscribed).Subscribed.ProviderID
	resources := []mesos.Resource{mesos.ScalarResource("seats", 9), cards("twice", "twice"), mesos.ScalarResource("debt", -1)}
	for i := range resources {
		resources[i].ProviderID = c.info.ID
	}
	c.send(raw.Call{Type: raw.CallState, State: &raw.State{Resources: resources, Version: mesos.UUID{Value: mesos.NewUUID()}}})
}

func (c *careless) next(kind raw.EventType) raw.Event {
	c.t.Helper()
	event, err := c.Next()
	if must(c.t, err); event.Type != kind {
		c.t.Fatalf("got %s, want %s", event.Type, kind)
	}
	return event
}

func (c *careless) send(call raw.Call) {
	call.ProviderID = c.info.ID
	if err := c.Send(context.Background(), call); err != nil {
		c.t.Error(err)
	}
}

// answer gives the next PUBLISH_RESOURCES that status.
func (c *careless) answer(status string) {
	go func() {
		if event, err := c.Next(); err == nil {
			c.send(raw.Call{Type: raw.CallPublished, Published: &raw.Published{UUID: event.Publish.UUID, Status: status}})
		}
	}()
}

func TestAProvidersMistakesArePunished(t *testing.T) {
	l := offersLab(t)
	mistakesArePunished(t, l)
	if err := l.fake.Close(); err == nil || !strings.Contains(err.Error(), "would have crashed") {
		t.Errorf("got %v", err)
	}
	l.fake = nil
}

func TestMesosAProvidersMistakesArePunished(t *testing.T) {
	n := mistakesArePunished(t, realLab(t))
	eventually(t, "the agent has crashed", func() bool { return strings.Contains(n.agentLog(), "Check failed") })
}

func mistakesArePunished(t *testing.T, l *lab) *node {
	n := l.plainNode("only")
	n.configure(noGPUs + "  - exec: " + n.script("host", "echo seats:9"))
	client, err := raw.NewClient(raw.Options{Agent: l.addressOf(n)})
	must(t, err)
	defer client.Close()
	c, b, seat := &careless{t: t, client: client, info: raw.Info{Type: "test", Name: "careless"}}, l.buy("lab"), mesos.ScalarResource("seats", 1)
	c.subscribe()
	b.isOffered("seats:9")

	for _, mistake := range []func(){func() { c.answer("FAILED") }, func() { c.Close(); b.isOffered("") }} {
		c.answer(raw.PublishedOK)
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
	if second, err := client.Subscribe(context.Background(), c.info); err == nil {
		defer second.Close()
	}
	return n
}
