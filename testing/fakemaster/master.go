package fakemaster

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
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
	engine  *engine
	strict  *strictness
	address string
	server  *http.Server
}

// Start starts a master with no agents. The caller must close it.
func Start(opts Options) (*Master, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("fakemaster: %w", err)
	}
	m := &Master{strict: &strictness{Options: opts, calls: map[scheduler.CallType]int{}}, address: listener.Addr().String()}
	tcp, _ := listener.Addr().(*net.TCPAddr)
	m.engine = startEngine(mesos.Address{IP: tcp.IP.String(), Port: tcp.Port}, m.strict)
	mux, api := http.NewServeMux(), server{m.engine, m.strict}
	mux.HandleFunc("GET /version", m.strict.serveVersion)
	mux.HandleFunc("POST /api/v1/scheduler", m.strict.authenticated(api.serveScheduler))
	mux.HandleFunc("POST /agents/{id}/api/v1", m.strict.authenticated(api.serveFile))
	m.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	m.engine.workers.Go(func() { _ = m.server.Serve(listener) }) // it ends with Close
	return m, nil
}

// Address is the master's HOST:PORT.
func (m *Master) Address() string { return m.address }

// Close removes every framework, waits for the executors to exit, and stops.
func (m *Master) Close() error { return m.engine.close(m.server) }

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
	info := mesos.AgentInfo{Hostname: agent.Hostname, Resources: agent.Resources}
	if m.strict.Mesos13 {
		info.Resources = oldFormat(info.Resources)
	}
	for _, name := range slices.Sorted(maps.Keys(agent.Attributes)) {
		info.Attributes = append(info.Attributes, mesos.Attribute{Name: name, Type: mesos.TypeText, Text: &mesos.Text{Value: agent.Attributes[name]}})
	}
	return m.engine.addNode(&node{Agent: agent, info: info, legacy: m.strict.Mesos13, sandboxes: map[string]string{}})
}

// AgentAddress is the HOST:PORT to give an agent's resource provider, or "" if
// there is no such agent.
func (m *Master) AgentAddress(agent mesos.ID) string {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	if n := m.engine.nodes[agent]; n != nil {
		return n.host.Address()
	}
	return ""
}

// Calls counts the calls of one type that the master has accepted.
func (m *Master) Calls(kind scheduler.CallType) int {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	return m.strict.calls[kind]
}

// Refusals lists the master's objections to malformed calls, launches and other operations.
func (m *Master) Refusals() []string {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	return slices.Clone(m.strict.refusals)
}
