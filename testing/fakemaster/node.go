package fakemaster

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// Agent describes an agent. Hostname and WorkDir are required.
type Agent struct {
	Hostname string
	// WorkDir holds the sandboxes. It is left in place.
	WorkDir string
	// Resources are reserved through Reservations. The default is 8 cpus, 8192
	// of mem and the ports from 31000 to 32000.
	Resources  []mesos.Resource
	Attributes map[string]string
	// Env is added to each executor's environment.
	Env []string
	// Wrapper, if any, is a command that is given each executor's as arguments.
	Wrapper []string
}

type node struct {
	Agent
	info        mesos.AgentInfo
	unreachable bool
	// host is the part that has no executor, and serves the resource provider.
	host *fakeagent.Agent
	// provided is the provider's total at that version, as far as the master knows.
	provided []mesos.Resource
	version  string
	// sandboxes has the latest of each executor, by /frameworks/ID/executors/ID.
	sandboxes map[string]string
}

// AddAgent registers an agent, and returns its id.
func (m *Master) AddAgent(agent Agent) (id mesos.ID, err error) {
	if agent.Hostname == "" || agent.WorkDir == "" {
		return id, errors.New("fakemaster: Agent.Hostname and Agent.WorkDir are required")
	}
	if agent.WorkDir, err = filepath.Abs(agent.WorkDir); err != nil {
		return id, err
	}
	if agent.Resources == nil {
		agent.Resources = []mesos.Resource{mesos.ScalarResource("cpus", 8), mesos.ScalarResource("mem", 8192),
			{Name: "ports", Type: mesos.TypeRanges, Ranges: &mesos.Ranges{Range: []mesos.Range{{Begin: 31000, End: 32000}}}}}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	info := mesos.AgentInfo{ID: m.newID("S"), Hostname: agent.Hostname, Resources: agent.Resources}
	if m.opts.Mesos13 {
		info.Resources = oldFormat(info.Resources)
	}
	for _, name := range slices.Sorted(maps.Keys(agent.Attributes)) {
		info.Attributes = append(info.Attributes, mesos.Attribute{Name: name, Type: mesos.TypeText, Text: &mesos.Text{Value: agent.Attributes[name]}})
	}
	n := &node{Agent: agent, info: info, sandboxes: map[string]string{}}
	if n.host, err = fakeagent.Start(fakeagent.Options{WorkDir: agent.WorkDir, Info: info, Mesos13: m.opts.Mesos13}); err != nil {
		return id, err
	}
	m.nodes = append(m.nodes, n)
	m.workers.Go(func() { m.relayOperations(n) })
	return info.ID, nil
}

func (m *Master) node(id mesos.ID) *node {
	if i := slices.IndexFunc(m.nodes, func(n *node) bool { return n.info.ID == id }); i >= 0 {
		return m.nodes[i]
	}
	return nil
}

// Partition cuts an agent off from the master or, with false, brings it back.
// Its tasks run on meanwhile.
func (m *Master) Partition(agent mesos.ID, cut bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.node(agent)
	if n == nil || n.unreachable == cut {
		return
	}
	n.unreachable = cut
	m.rescind(func(o *offer) bool { return o.node == n })
	for _, f := range m.frameworks {
		for _, t := range f.tasks {
			if t.executor.node == n && cut {
				f.decide(t.id, agent, mesos.TaskUnreachable, mesos.ReasonAgentRemoved, "Agent "+n.Hostname+" is unreachable: health check timed out")
			} else if t.executor.node == n {
				if status := mastersStatus(t.id, agent, t.latest, mesos.ReasonAgentReregistered, "Unreachable agent re-reregistered"); !m.opts.Mesos13 {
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

// newFormat is how the master keeps resources: unallocated, with Reservations.
func newFormat(resources []mesos.Resource) []mesos.Resource {
	resources = slices.Clone(resources)
	for i := range resources {
		r := &resources[i]
		if cmp.Or(r.Role, mesos.Unreserved) != mesos.Unreserved && r.Reservations == nil {
			r.Reservations = []mesos.Reservation{{Type: mesos.ReservationStatic, Role: r.Role}}
		}
		r.Role, r.AllocationInfo = "", mesos.AllocationInfo{}
	}
	return resources
}

func oldFormat(resources []mesos.Resource) []mesos.Resource {
	resources = slices.Clone(resources)
	for i, r := range resources {
		resources[i].Role, resources[i].Reservations = r.ReservedFor(), nil
	}
	return resources
}
