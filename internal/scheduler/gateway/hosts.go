package gateway

import (
	"context"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/hostapi"
)

// usageLife is how long one measurement serves everyone who asks.
const usageLife = time.Second

// Administer has an executor on the agent carry out a request.
func (g *Gateway) Administer(ctx context.Context, agent framework.Agent, request hostapi.Request) (hostapi.Answer, error) {
	release, err := g.turns.take(ctx, asker{request.User, agent.ID.Value})
	if err != nil {
		return hostapi.Answer{}, err
	}
	defer release()
	stream, err := g.open(ctx, agent.ID.Value, agent.Hostname, agent.URL, api.StreamRequest{Kind: api.StreamAdmin})
	if err != nil {
		return hostapi.Answer{}, err
	}
	defer stream.Close()
	// A frozen executor does not confirm a close, so the reader is not waited for.
	var answer hostapi.Answer
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = hostapi.Ask(stream, request)
		answered <- err
	}()
	select {
	case err := <-answered:
		return answer, err
	case <-ctx.Done():
		return hostapi.Answer{}, ctx.Err()
	}
}

// measurement is complete when done is closed.
type measurement struct {
	done  chan struct{}
	usage api.HostUsage
	err   error
}

// Usage returns what the agent's jobs use, which must not be modified. However many
// ask, an agent is measured once at a time, and then left alone for a second.
func (g *Gateway) Usage(ctx context.Context, agent framework.Agent) (api.HostUsage, error) {
	id := agent.ID.Value
	g.remember(id, agent.URL)
	g.mu.Lock()
	m := g.measurements[id]
	if m == nil {
		m = &measurement{done: make(chan struct{})}
		g.measurements[id] = m
		go g.measure(m, id, agent.Hostname)
	}
	g.mu.Unlock()
	select {
	case <-m.done:
		return m.usage, m.err
	case <-ctx.Done():
		return api.HostUsage{}, ctx.Err()
	}
}

func (g *Gateway) measure(m *measurement, id, hostname string) {
	ctx, cancel := context.WithTimeout(g.ctx, connectTimeout)
	defer cancel()
	m.usage, m.err = g.hub.Usage(ctx, id)
	m.err = g.explain(m.err, id, hostname)
	close(m.done)
	time.AfterFunc(usageLife, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.measurements, id)
	})
}
