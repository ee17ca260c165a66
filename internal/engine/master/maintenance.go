package master

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Maintain plans a window for an agent or, with nil, calls it off. Each framework that has an
// executor there gets one inverse offer, where Mesos would repeat it.
func (m *Master) Maintain(id mesos.ID, window *mesos.Unavailability) {
	c := m.core
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[id]
	if n == nil {
		return
	}
	n.window = window
	c.allocator.rescind(func(o *offer) bool { return o.node == n })
	for _, f := range c.frameworks {
		if window != nil && slices.ContainsFunc(n.executors, func(x *executor) bool { return x.framework == f }) {
			offer := mesos.InverseOffer{ID: c.newID("O"), FrameworkID: f.info.ID, AgentID: id, Unavailability: *window}
			f.stream.send(scheduler.Event{Type: scheduler.EventInverseOffers, InverseOffers: scheduler.InverseOffers{InverseOffers: []mesos.InverseOffer{offer}}})
		}
	}
}

// Deactivate keeps an agent out of offers or, with false, brings it back. Its tasks run on.
func (m *Master) Deactivate(id mesos.ID, deactivated bool) {
	c := m.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.nodes[id]; n != nil {
		n.deactivated = deactivated
		c.allocator.rescind(func(o *offer) bool { return o.node == n })
	}
}

// serveAgents is the operator API's GET_AGENTS.
func (s server) serveAgents(w http.ResponseWriter, r *http.Request) {
	var call struct{ Type string }
	if json.NewDecoder(r.Body).Decode(&call) != nil || call.Type != "GET_AGENTS" {
		http.Error(w, "This master knows only GET_AGENTS", http.StatusBadRequest)
		return
	}
	var answer struct {
		Type      string `json:"type"`
		GetAgents struct {
			Agents []scheduler.AgentState `json:"agents"`
		} `json:"get_agents"`
	}
	answer.Type, answer.GetAgents.Agents = call.Type, s.core.agentStates()
	_ = json.NewEncoder(w).Encode(answer) // the caller may have hung up
}

func (c *core) agentStates() (states []scheduler.AgentState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.allocator.nodes {
		if !n.unreachable {
			states = append(states, scheduler.AgentState{
				Info: n.info, Active: !n.deactivated, Deactivated: n.deactivated, Total: n.total(), Allocated: mesos.Add(c.allocator.allocated(n)),
			})
		}
	}
	return states
}
