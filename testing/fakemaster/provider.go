package fakemaster

import (
	"context"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// AgentAddress is the HOST:PORT to give an agent's resource provider, or "" if
// there is no such agent.
func (m *Master) AgentAddress(agent mesos.ID) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := m.node(agent); n != nil {
		return n.host.Address()
	}
	return ""
}

// RestartAgent crashes an agent and brings it back. Its executors run on.
func (m *Master) RestartAgent(agent mesos.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.node(agent)
	if n == nil {
		return
	}
	var parts []*fakeagent.Agent
	for _, f := range m.frameworks {
		for _, e := range f.executors {
			if e.node == n {
				parts = append(parts, e.agent)
			}
		}
	}
	parts = append(parts, n.host)
	for _, step := range []func(*fakeagent.Agent){(*fakeagent.Agent).Crash, (*fakeagent.Agent).Restart} {
		for _, part := range parts {
			step(part)
		}
	}
}

func isProvided(r mesos.Resource) bool { return r.ProviderID.Value != "" }

// hearProvider takes in an update of the agent's provider. That is a little late,
// as it is for a real master.
func (m *Master) hearProvider(n *node) {
	if total, version := n.host.Provided(); version != n.version && !n.unreachable {
		n.provided, n.version = total, version
		m.rescind(func(o *offer) bool { return o.node == n && slices.ContainsFunc(o.resources, isProvided) })
	}
}

// outdated reports whether the agent would drop the launch.
func (n *node) outdated(l launch) bool {
	_, version := n.host.Provided()
	return version != n.version && slices.ContainsFunc(l.tasks, func(t mesos.TaskInfo) bool { return slices.ContainsFunc(t.Resources, isProvided) })
}

// convert carries out an operation other than a launch, or returns the master's objection.
func (f *framework) convert(s *share, op scheduler.Operation) string {
	consumed, converted := op.Conversion()
	left, within := mesos.Subtract(s.resources, newFormat(consumed))
	if !within {
		return "The offer does not contain " + describe(consumed)
	} else if slices.ContainsFunc(consumed, func(r mesos.Resource) bool { return !isProvided(r) }) {
		return "The fake reserves only a provider's resources"
	}
	s.resources = mesos.Add(left, newFormat(converted))
	left, _ = mesos.Subtract(s.node.provided, newFormat(consumed))
	s.node.provided = mesos.Add(left, newFormat(converted))
	s.node.host.Apply(f.info.ID, op, s.node.version)
	return ""
}

// relayOperations passes their statuses on, until the agent is closed.
func (m *Master) relayOperations(n *node) {
	for event := range n.host.Events(context.Background()) {
		m.mu.Lock()
		if f := m.framework(event.Operation.Framework); f != nil && !n.unreachable {
			f.stream.send(scheduler.Event{Type: scheduler.EventOperation, Operation: scheduler.OperationUpdate{Status: event.Operation.Status}})
		}
		m.mu.Unlock()
	}
}
