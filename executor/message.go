package executor

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// receive acts on a framework's MESSAGE. It runs on the loop.
func (e *executor) receive(ctx context.Context, data []byte) {
	switch message, err := api.ParseMessage(data); {
	case err != nil:
		e.Log.Warn("ignored a message", "error", err)
	case message.Type == api.MessageResync && e.reporter != nil:
		e.reporter.Resync()
	case message.Type == api.MessageDescribe:
		e.describe(ctx)
	case message.Type == api.MessageReclaim && e.fault == nil:
		e.reclaim(ctx, *message.Demand)
	case message.Type == api.MessageConnect:
		e.connect(message.Endpoint)
	case message.Type == api.MessageInterrupt && e.tasks[message.Task] != nil:
		e.tasks[message.Task].Interrupt()
	}
}

// connect dials the framework for streams, unless the endpoint is nil.
func (e *executor) connect(endpoint *api.Endpoint) {
	if endpoint != nil && e.streams != nil {
		e.streams.Connect(*endpoint)
	}
}

// describe has one answer on its way at most. The framework asks until it has one.
func (e *executor) describe(ctx context.Context) {
	if e.describing.Swap(true) {
		return
	}
	description := api.Description{Version: api.Version, Type: api.MessageDescribe, Offers: e.settings().Offers}
	for _, t := range e.tasks {
		description.Offers = description.Offers || t.plan.Provided
	}
	description.Resources, _ = json.Marshal(e.subscribed.ExecutorInfo.Resources) // plain data always encodes
	description.Agent, _ = json.Marshal(e.subscribed.AgentInfo)
	data, _ := json.Marshal(description)
	e.leftovers.Go(func() {
		defer e.describing.Store(false)
		_ = e.agent.Send(ctx, mesos.Call{Type: mesos.CallMessage, Message: &mesos.Message{Data: data}})
	})
}

// reclaim acts on a framework's demand. That may speak for any user and project, as
// its tasks may, and only for the roles that Mesos has let it have.
func (e *executor) reclaim(ctx context.Context, demand api.Demand) {
	if !slices.Contains(rolesOf(e.subscribed.FrameworkInfo), demand.Owner.Role) {
		demand.Owner.Role = ""
	}
	// Demands are taken in order, since each counts on those before it.
	previous := e.lastDemand
	done := make(chan struct{})
	e.lastDemand = done
	e.leftovers.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		e.allocator().Reclaim(ctx, e.Env.FrameworkID, demand)
	})
}
