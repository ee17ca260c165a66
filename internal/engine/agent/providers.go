package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// hangUpLag is how long the agent takes to notice that a provider has gone.
const hangUpLag = 50 * time.Millisecond

const streamHeader = "Mesos-Stream-Id"

// providers is the part of an agent that deals with resource providers. Agents
// with one Host share it. It never takes a core's lock.
type providers struct {
	mu    sync.Mutex
	known map[mesos.ID]provider.Info
	// current is nil if none is subscribed. This agent takes one at a time.
	current     *subscriber
	allocations map[*executor][]provider.Allocation
	// crashes says where a real Mesos would have.
	crashes []error
}

type subscriber struct {
	info     provider.Info
	streamID string
	queue    []provider.Event
	changed  signal

	total   []mesos.Resource
	version []byte
	// publishes and operations are by uuid.
	publishes  map[string]func(error)
	operations map[string]*provider.Operation
}

func (s *subscriber) send(event provider.Event) {
	s.queue = append(s.queue, event)
	s.changed.notify()
}

func provided(resources []mesos.Resource) []mesos.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r mesos.Resource) bool { return r.ProviderID.Value == "" })
}

func (p *providers) total() (total []mesos.Resource, version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return nil, ""
	}
	return slices.Clone(p.current.total), string(p.current.version)
}

// stream writes a provider's events, until either side ends it.
func (p *providers) stream(w http.ResponseWriter, r *http.Request, info provider.Info) reply {
	p.mu.Lock()
	if p.current != nil && p.current.info.ID != info.ID {
		p.mu.Unlock()
		return reply{http.StatusNotImplemented, "This agent takes one provider at a time\n"}
	}
	s := p.subscribe(info)
	p.mu.Unlock()
	if s == nil {
		_ = http.NewResponseController(w).Flush() // it may have hung up
		<-r.Context().Done()
		return streamed
	}
	defer func() {
		time.Sleep(hangUpLag)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.drop(s)
	}()
	w.Header().Set(streamHeader, s.streamID)
	return writeStream(w, r, func() (events []provider.Event, more <-chan struct{}) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.current != s {
			return nil, nil
		}
		events, s.queue = s.queue, nil
		return events, s.changed.next()
	})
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
		info: info, streamID: rand.Text(),
		publishes: map[string]func(error){}, operations: map[string]*provider.Operation{},
	}
	p.current.send(provider.Event{Type: provider.EventSubscribed, Subscribed: provider.Subscribed{ProviderID: info.ID}})
	return p.current
}

// drop forgets a subscriber, with its resources and operations.
func (p *providers) drop(s *subscriber) {
	if s != nil && s == p.current {
		p.current = nil
		s.changed.notify()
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

// handle carries out a provider's call, and calls forward with what a framework is to hear.
func (p *providers) handle(call provider.Call, stream string, forward func(*OperationUpdate)) reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.current
	switch objection := checkProviderCall(call, stream, s); {
	case objection != "":
		return reply{http.StatusBadRequest, objection}
	case call.Type == provider.CallPublished:
		s.published(*call.Published)
	case call.Type == provider.CallOperationStatus:
		if update := s.updateOperation(*call.OperationStatus); update != nil {
			forward(update)
		}
	default:
		p.setOperations(call.State.Operations)
		s.setTotal(*call.State)
	}
	return accepted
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

// allocate notes what an executor has.
func (p *providers) allocate(e *executor, allocations []provider.Allocation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.allocations, e)
	if len(allocations) > 0 {
		p.allocations[e] = allocations
	}
}

// publish calls done later, unless the executor has nothing to publish.
func (p *providers) publish(e *executor, done func(error)) (started bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.allocations[e]) == 0 {
		return false
	} else if id := p.allocations[e][0].Resources[0].ProviderID; p.current == nil || p.current.info.ID != id {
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

// describe answers the calls of the operator API that a provider makes.
func (p *providers) describe(body []byte, agent mesos.AgentInfo) reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	var call struct{ Type string }
	_ = json.Unmarshal(body, &call) // it then has no type
	switch call.Type {
	case "GET_AGENT":
		return reply{http.StatusOK, fmt.Sprintf(`{"get_agent":{"agent_info":%s}}`, encode(agent))}
	case "GET_RESOURCE_PROVIDERS":
		var entry string
		if s := p.current; s != nil {
			entry = fmt.Sprintf(`{"resource_provider_info":%s,"total_resources":%s}`, encode(s.info), encode(s.total))
		}
		return reply{http.StatusOK, `{"get_resource_providers":{"resource_providers":[` + entry + `]}}`}
	case "GET_STATE":
		var all []provider.Allocation
		for _, allocations := range p.allocations {
			all = append(all, allocations...)
		}
		return reply{http.StatusOK, fmt.Sprintf(`{"get_state":{"get_tasks":{"launched_tasks":%s}}}`, encode(all))}
	default:
		return reply{http.StatusNotImplemented, "This agent has no such call"}
	}
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value) // plain data always encodes
	return data
}
