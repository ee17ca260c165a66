package fakemaster

import (
	"fmt"
	"slices"
	"sync"

	"github.com/hotbay/hotbay/internal/engine/master"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/internal/mesos13"
)

// Options configure a master. All are optional.
type Options struct {
	// Mesos13 makes the master and its agents say that they are 1.3.2, and refuse
	// every field and value that came later.
	Mesos13 bool
	// Secrets, if any, are by principal, and one is then required of every caller.
	Secrets map[string]string
}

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

// Master is a running fake master. It is safe for concurrent use.
type Master struct {
	master *master.Master

	mu       sync.Mutex
	calls    map[scheduler.CallType]int
	refusals []string
}

// Start starts a master with no agents. The caller must close it.
func Start(opts Options) (_ *Master, err error) {
	m := &Master{calls: map[scheduler.CallType]int{}}
	inner := master.Options{Secrets: opts.Secrets, Accepted: m.accepted, Refused: m.refused}
	if opts.Mesos13 {
		inner.Mesos13 = mesos13.Check
	}
	if m.master, err = master.Start(inner); err != nil {
		return nil, fmt.Errorf("fakemaster: %w", err)
	}
	return m, nil
}

// Address is the master's HOST:PORT.
func (m *Master) Address() string { return m.master.Address() }

// Close removes every framework, waits for the executors to exit, and stops.
func (m *Master) Close() error { return m.master.Close() }

// AddAgent registers an agent, and returns its id.
func (m *Master) AddAgent(agent Agent) (id mesos.ID, err error) {
	return m.master.AddAgent(master.Agent{
		Hostname: agent.Hostname, WorkDir: agent.WorkDir, Resources: agent.Resources, Attributes: agent.Attributes, Env: agent.Env, Wrapper: agent.Wrapper,
	})
}

// AgentAddress is the HOST:PORT to give an agent's resource provider, or "" if
// there is no such agent.
func (m *Master) AgentAddress(agent mesos.ID) string { return m.master.AgentAddress(agent) }

// Disconnect cuts every scheduler's stream, as a change of master does.
func (m *Master) Disconnect() { m.master.Disconnect() }

// Partition cuts an agent off from the master or, with false, brings it back.
// Its tasks run on meanwhile.
func (m *Master) Partition(agent mesos.ID, cut bool) { m.master.Partition(agent, cut) }

// RestartAgent crashes an agent and brings it back. Its executors run on.
func (m *Master) RestartAgent(agent mesos.ID) { m.master.RestartAgent(agent) }

// Maintain plans a window of maintenance for an agent or, with nil, calls it off. Each
// framework that has an executor there gets one inverse offer.
func (m *Master) Maintain(agent mesos.ID, window *mesos.Unavailability) {
	m.master.Maintain(agent, window)
}

// Deactivate keeps an agent out of offers or, with false, brings it back. Its tasks run on.
func (m *Master) Deactivate(agent mesos.ID, deactivated bool) {
	m.master.Deactivate(agent, deactivated)
}

// Calls counts the calls of one type that the master has accepted.
func (m *Master) Calls(kind scheduler.CallType) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls[kind]
}

// Refusals lists the master's objections to malformed calls, launches and other operations.
func (m *Master) Refusals() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.refusals)
}

func (m *Master) accepted(kind scheduler.CallType) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls[kind]++
}

func (m *Master) refused(objection string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusals = append(m.refusals, objection)
}
