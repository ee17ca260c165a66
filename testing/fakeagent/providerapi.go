package fakeagent

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

const streamHeader = "Mesos-Stream-Id"

// Address is the HOST:PORT that a resource provider is to be given.
func (a *Agent) Address() string { return a.listener.Addr().String() }

// serveProvider serves what a provider needs, and is false for any other request.
func (a *Agent) serveProvider(w http.ResponseWriter, r *http.Request, body []byte, recovering bool) bool {
	answer := reply{code: http.StatusOK}
	switch path := r.URL.Path; {
	case path == "/version":
		answer.body = fmt.Sprintf(`{"version":%q}`, map[bool]string{false: "1.12.0", true: "1.3.2"}[a.opts.Mesos13])
	case path != "/api/v1" && path != "/api/v1/resource_provider" || a.opts.Mesos13:
		return false
	case recovering:
		answer = reply{http.StatusServiceUnavailable, "Agent has not finished recovery"}
	case path == "/api/v1":
		answer = a.providers.operate(body, a.opts.Info)
	default:
		var call provider.Call
		if err := json.Unmarshal(body, &call); err != nil {
			answer = reply{http.StatusBadRequest, "Failed to parse body into JSON: " + err.Error()}
		} else if call.Type == provider.CallSubscribe && call.Subscribe != nil {
			a.providers.stream(w, r, call.Subscribe.Info)
			return true
		} else {
			answer = a.carryOut(call, r.Header.Get(streamHeader))
		}
	}
	w.WriteHeader(answer.code)
	_, _ = io.WriteString(w, answer.body) // the provider may have hung up
	return true
}

func (a *Agent) carryOut(call provider.Call, stream string) reply {
	p := a.providers
	a.mu.Lock()
	defer a.mu.Unlock()
	p.mu.Lock()
	var update *OperationUpdate
	objection := p.validate(call, stream)
	switch s := p.current; {
	case objection != "":
	case call.Type == provider.CallPublished:
		s.published(*call.Published)
	case call.Type == provider.CallOperationStatus:
		update = s.updateOperation(*call.OperationStatus)
	default:
		p.setOperations(call.State.Operations)
		s.setTotal(*call.State)
	}
	if p.mu.Unlock(); objection != "" {
		return reply{http.StatusBadRequest, objection}
	} else if update != nil {
		update.Status.AgentID = a.id
		a.emit(Event{Operation: update})
	}
	return accepted
}

// validate makes a real agent's checks, in the same order.
func (p *providers) validate(call provider.Call, stream string) (objection string) {
	complete := map[provider.CallType]bool{
		provider.CallState:           call.State != nil && call.State.Version.Value != nil,
		provider.CallPublished:       call.Published != nil,
		provider.CallOperationStatus: call.OperationStatus != nil,
	}
	switch s := p.current; {
	case !complete[call.Type] || call.ProviderID.Value == "":
		return fmt.Sprintf("Failed to validate resource_provider::Call: Expecting the fields of '%s' to be present", call.Type)
	case s == nil || s.info.ID != call.ProviderID:
		return "Resource provider is not subscribed"
	case call.State != nil && slices.ContainsFunc(call.State.Resources, func(r mesos.Resource) bool { return r.ProviderID != s.info.ID }):
		return "Inconsistent call: Inconsistent resource provider ID in 'update_state'"
	case call.OperationStatus != nil && call.OperationStatus.Status.ProviderID != s.info.ID:
		return "Inconsistent call: Inconsistent resource provider ID in 'update_operation_status'"
	case stream != s.streamID:
		return fmt.Sprintf("The stream ID '%s' included in this request didn't match the stream ID currently associated with  resource provider ID %s", stream, s.info.ID.Value)
	default:
		return ""
	}
}

// stream writes a provider's events, until either side ends it.
func (p *providers) stream(w http.ResponseWriter, r *http.Request, info provider.Info) {
	p.mu.Lock()
	if p.current != nil && p.current.info.ID != info.ID {
		p.mu.Unlock()
		http.Error(w, "The fake takes one provider at a time", http.StatusNotImplemented)
		return
	}
	s := p.subscribe(info)
	if p.mu.Unlock(); s == nil {
		_ = http.NewResponseController(w).Flush() // it may have hung up
		<-r.Context().Done()
		return
	}
	defer func() {
		time.Sleep(hangUpLag)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.drop(s)
	}()
	w.Header().Set(streamHeader, s.streamID)
	for {
		p.mu.Lock()
		events, dropped := s.queue, p.current != s
		s.queue = nil
		if p.mu.Unlock(); dropped || !writeRecords(w, events) {
			return
		}
		select {
		case <-s.news:
		case <-r.Context().Done():
			return
		}
	}
}

// operate answers the calls of the operator API that a provider makes.
func (p *providers) operate(body []byte, agent mesos.AgentInfo) reply {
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
		return reply{http.StatusNotImplemented, "The fake has no such call"}
	}
}

func encode[T any](value T) []byte {
	data, _ := json.Marshal(value) // plain data always encodes
	return data
}
