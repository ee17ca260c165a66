package fakemaster

import (
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// Disconnect cuts every scheduler's stream, as a change of master does.
func (m *Master) Disconnect() {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	for _, f := range m.engine.frameworks {
		m.engine.disconnect(f)
	}
}

// Partition cuts an agent off from the master or, with false, brings it back.
// Its tasks run on meanwhile.
func (m *Master) Partition(agent mesos.ID, cut bool) {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	n := m.engine.nodes[agent]
	if n == nil || n.unreachable == cut {
		return
	}
	n.unreachable = cut
	m.engine.allocator.rescind(func(o *offer) bool { return o.node == n })
	for _, f := range m.engine.frameworks {
		for _, t := range f.tasks {
			if t.executor.node == n && cut {
				f.tell(mastersStatus(t.id, agent, mesos.TaskUnreachable, mesos.ReasonAgentRemoved, "Agent "+n.Hostname+" is unreachable: health check timed out"))
			} else if t.executor.node == n {
				if !n.legacy {
					status := mastersStatus(t.id, agent, t.latest, mesos.ReasonAgentReregistered, "Unreachable agent re-reregistered")
					status.ExecutorID = t.executor.info.ExecutorID
					f.tell(status)
				}
				f.deliver(t)
			}
		}
		if cut {
			f.stream.send(scheduler.Event{Type: scheduler.EventFailure, Failure: scheduler.Failure{AgentID: agent}})
		}
	}
}

// RestartAgent crashes an agent and brings it back. Its executors run on.
func (m *Master) RestartAgent(agent mesos.ID) {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	n := m.engine.nodes[agent]
	if n == nil {
		return
	}
	for _, step := range []func(*fakeagent.Agent){(*fakeagent.Agent).Crash, (*fakeagent.Agent).Restart} {
		for _, x := range n.executors {
			step(x.agent)
		}
		step(n.host)
	}
}
