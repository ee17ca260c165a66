package fakeagent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// hangUpLag is how long the agent takes to notice that a provider has gone.
const hangUpLag = 50 * time.Millisecond

// providers is the part of an agent that deals with resource providers. Agents
// with one Host share it. It never takes an agent's lock.
type providers struct {
	mu    sync.Mutex
	known map[mesos.ID]provider.Info
	// current is nil if none is subscribed. The fake takes one at a time.
	current     *subscriber
	allocations map[*Agent][]provider.Allocation
	// crashes says where a real Mesos would have.
	crashes []error
}

type subscriber struct {
	info     provider.Info
	streamID string
	queue    []provider.Event
	news     chan struct{}

	total   []mesos.Resource
	version []byte
	// publishes and operations are by uuid.
	publishes  map[string]func(error)
	operations map[string]*provider.Operation
}

func (s *subscriber) send(event provider.Event) {
	s.queue = append(s.queue, event)
	s.poke()
}

func (s *subscriber) poke() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

func isProvided(r mesos.Resource) bool { return r.ProviderID.Value != "" }

func provided(resources []mesos.Resource) []mesos.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r mesos.Resource) bool { return !isProvided(r) })
}

// Provided is what the resource provider has added to the agent. The version is
// "" while there is none, and differs for each of its updates.
func (a *Agent) Provided() (total []mesos.Resource, version string) {
	p := a.providers
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return nil, ""
	}
	return slices.Clone(p.current.total), string(p.current.version)
}

func (p *providers) crash(format string, args ...any) {
	p.crashes = append(p.crashes, fmt.Errorf("a real Mesos would have crashed: "+format, args...))
	p.drop(p.current)
}

// subscribe returns nil, and so gives no event, for an ID that it does not know.
func (p *providers) subscribe(info provider.Info) *subscriber {
	switch {
	case info.ID.Value == "":
		info.ID.Value = newID()
		p.known[info.ID] = info
	case p.known[info.ID] != info:
		return nil
	case p.current != nil:
		p.crash("provider %s subscribed while the agent had its last stream", info.ID.Value)
	}
	p.current = &subscriber{
		info: info, streamID: rand.Text(), news: make(chan struct{}, 1),
		publishes: map[string]func(error){}, operations: map[string]*provider.Operation{},
	}
	p.current.send(provider.Event{Type: provider.EventSubscribed, Subscribed: provider.Subscribed{ProviderID: info.ID}})
	return p.current
}

// drop forgets a subscriber, with its resources and operations.
func (p *providers) drop(s *subscriber) {
	if s != nil && s == p.current {
		p.current = nil
		s.poke()
		for _, done := range s.publishes {
			go done(errors.New("connection closed"))
		}
	}
}

func (p *providers) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(p.current)
}

// setTotal leaves out, without a word, each resource that Mesos finds invalid.
func (s *subscriber) setTotal(state provider.State) {
	s.version = state.Version.Value
	s.total = mesos.Add(slices.DeleteFunc(state.Resources, func(r mesos.Resource) bool {
		return r.Name == "" || r.Amount() < 0 || r.Amount() != mesos.Total(mesos.Add([]mesos.Resource{r}), r.Name)
	}))
}

// has reports whether the agent would let a task with those resources in.
func (p *providers) has(resources []mesos.Resource) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(provided(resources), func(r mesos.Resource) bool {
		return p.current == nil || p.current.info.ID != r.ProviderID || len(p.current.total) == 0
	})
}

// allocate notes what an agent's executor has.
func (p *providers) allocate(a *Agent, allocations []provider.Allocation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.allocations, a); len(allocations) > 0 {
		p.allocations[a] = allocations
	}
}

// publish calls done later, unless the agent's executor has nothing to publish.
func (p *providers) publish(a *Agent, done func(error)) (started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.allocations[a]) == 0 {
		return false
	} else if id := p.allocations[a][0].Resources[0].ProviderID; p.current == nil || p.current.info.ID != id {
		go done(fmt.Errorf("Resource provider %s is not subscribed", id.Value)) //nolint:staticcheck // Mesos' words
		return true
	}
	event := provider.Publish{UUID: mesos.UUID{Value: mesos.NewUUID()}}
	for _, allocations := range p.allocations {
		for _, allocation := range allocations {
			event.Resources = mesos.Add(event.Resources, allocation.Resources)
		}
	}
	p.current.publishes[string(event.UUID.Value)] = done
	p.current.send(provider.Event{Type: provider.EventPublish, Publish: event})
	return true
}

func (s *subscriber) published(answer provider.Published) {
	if done := s.publishes[string(answer.UUID.Value)]; done != nil && answer.Status == provider.PublishedOK {
		go done(nil)
	} else if done != nil {
		go done(fmt.Errorf("Received %s status", answer.Status)) //nolint:staticcheck // Mesos' words
	}
	delete(s.publishes, string(answer.UUID.Value))
}

// allocations are the provider's resources that the executor and its tasks have.
func (e *executor) allocations() (list []provider.Allocation) {
	if own := provided(e.info.Resources); len(own) > 0 {
		list = append(list, provider.Allocation{Resources: own})
	}
	for id, resources := range e.provided {
		if e.isLive(id) {
			list = append(list, provider.Allocation{Resources: resources, State: e.tasks[id]})
		} else {
			delete(e.provided, id)
		}
	}
	return list
}

// publish holds the executor's events back until the provider has answered, and
// destroys the executor if it does not.
func (a *Agent) publish() {
	e := a.executor
	a.providers.allocate(a, e.allocations())
	if a.providers.publish(a, func(err error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		if err == nil || a.phase != up {
			e.publishing--
			a.announce()
		} else if e.doom == nil {
			e.doom = err
			a.destroy(e)
		}
	}) {
		e.publishing++
	}
}
