package master

import (
	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Disconnect cuts every scheduler's stream, as a change of master does.
func (m *Master) Disconnect() {
	m.core.mu.Lock()
	defer m.core.mu.Unlock()
	for _, f := range m.core.frameworks {
		m.core.disconnect(f)
	}
}

// Partition cuts an agent off from the master or, with false, brings it back.
// Its tasks run on meanwhile.
func (m *Master) Partition(id mesos.ID, cut bool) {
	m.core.mu.Lock()
	defer m.core.mu.Unlock()
	n := m.core.nodes[id]
	if n == nil || n.unreachable == cut {
		return
	}
	n.unreachable = cut
	m.core.allocator.rescind(func(o *offer) bool { return o.node == n })
	for _, f := range m.core.frameworks {
		for _, t := range f.tasks {
			if t.executor.node == n && cut {
				f.tell(mastersStatus(t.id, id, mesos.TaskUnreachable, mesos.ReasonAgentRemoved, "Agent "+n.Hostname+" is unreachable: health check timed out"))
			} else if t.executor.node == n {
				if !n.isLegacy() {
					status := mastersStatus(t.id, id, t.latest, mesos.ReasonAgentReregistered, "Unreachable agent re-reregistered")
					status.ExecutorID = t.executor.info.ExecutorID
					f.tell(status)
				}
				f.deliver(t)
			}
		}
		if cut {
			f.stream.send(scheduler.Event{Type: scheduler.EventFailure, Failure: scheduler.Failure{AgentID: id}})
		}
	}
}

// RestartAgent crashes an agent and brings it back. Its executors run on.
func (m *Master) RestartAgent(id mesos.ID) {
	m.core.mu.Lock()
	defer m.core.mu.Unlock()
	n := m.core.nodes[id]
	if n == nil {
		return
	}
	for _, step := range []func(*agent.Agent){(*agent.Agent).Crash, (*agent.Agent).Restart} {
		for _, x := range n.executors {
			step(x.agent)
		}
		step(n.host)
	}
}
