// Package master is a Mesos master whose agents are all on this host. It serves the
// scheduler API, offers resources by role, keeps each update until it is acknowledged,
// and reconciles. Each executor is a real process, under an [agent.Agent].
//
// It takes frameworks in turn and not by their shares, and knows no quota, volume or ACL.
// It runs only custom executors, as the current user, and fetches nothing.
package master

import (
	"cmp"
	"errors"
	"log/slog"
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
	// Secrets, if any, are by principal, and one is then required of every caller. A
	// master runs any command that it is sent, so give it those, or a private listener.
	Secrets map[string]string
	// AllocationInterval defaults to 20 ms.
	AllocationInterval time.Duration
	Log                *slog.Logger

	// Mesos13, if set, makes the master and its agents answer as that version, and returns
	// an error for a call that came later.
	Mesos13 func(call []byte) error
	// Accepted is told of each call, and Refused of each objection to a call or an
	// operation. They must not use the master.
	Accepted func(scheduler.CallType)
	Refused  func(objection string)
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

	// Checkpoints, if set, is a private folder with which the next master takes the
	// executors over. ID must then be the same for both.
	Checkpoints string
	ID          mesos.ID
	// Cgroups and RecoveryTimeout are those of [agent.Options].
	Cgroups         bool
	RecoveryTimeout time.Duration
}

// Master is safe for concurrent use.
type Master struct {
	core     *core
	listener net.Listener
	server   *http.Server
}

// New returns a master with no agents, which answers nothing until Serve. The caller
// must close it, and that closes the listener.
func New(listener net.Listener, opts Options) *Master {
	opts.AllocationInterval = cmp.Or(opts.AllocationInterval, 20*time.Millisecond)
	if opts.Accepted == nil {
		opts.Accepted = func(scheduler.CallType) {}
	}
	if opts.Refused == nil {
		opts.Refused = func(string) {}
	}
	// An offer has to name a port. No other user can listen on this one.
	address := mesos.Address{IP: "127.0.0.1", Port: 1}
	if tcp, onTCP := listener.Addr().(*net.TCPAddr); onTCP {
		address = mesos.Address{IP: tcp.IP.String(), Port: tcp.Port}
	}
	m := &Master{core: startCore(address, &opts), listener: listener}
	m.server = &http.Server{Handler: server{m.core, &opts}.handler(), ReadHeaderTimeout: time.Minute}
	return m
}

// Start is New and Serve, on any port of the loopback.
func Start(opts Options) (*Master, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	m := New(listener, opts)
	m.Serve()
	return m, nil
}

// Serve starts to answer. Add an agent with checkpoints first, or its tasks would be called unknown.
func (m *Master) Serve() {
	m.core.workers.Go(func() { _ = m.server.Serve(m.listener) }) // it ends with Close
}

// Address is that of the listener.
func (m *Master) Address() string { return m.listener.Addr().String() }

// Close removes every framework, waits for the executors to exit, and stops.
func (m *Master) Close() error { return m.core.close(m.server) }

// AddAgent registers an agent, and returns its id.
func (m *Master) AddAgent(a Agent) (id mesos.ID, err error) {
	if a.Hostname == "" || a.WorkDir == "" {
		return id, errors.New("Agent.Hostname and Agent.WorkDir are required")
	}
	if a.WorkDir, err = filepath.Abs(a.WorkDir); err != nil {
		return id, err
	}
	if a.Resources == nil {
		a.Resources = []mesos.Resource{mesos.ScalarResource("cpus", 8), mesos.ScalarResource("mem", 8192), DefaultPorts()}
	}
	n := &node{Agent: a, opts: m.core.opts, info: mesos.AgentInfo{Hostname: a.Hostname, Resources: a.Resources}}
	if n.isLegacy() {
		n.info.Resources = oldFormat(a.Resources)
	}
	for _, name := range slices.Sorted(maps.Keys(a.Attributes)) {
		n.info.Attributes = append(n.info.Attributes, mesos.Attribute{Name: name, Type: mesos.TypeText, Text: &mesos.Text{Value: a.Attributes[name]}})
	}
	return m.core.addNode(n)
}

// DefaultPorts are those that a Mesos agent offers.
func DefaultPorts() mesos.Resource {
	return mesos.Resource{Name: "ports", Type: mesos.TypeRanges, Ranges: &mesos.Ranges{Range: []mesos.Range{{Begin: 31000, End: 32000}}}}
}

// AgentAddress is the HOST:PORT to give an agent's resource provider, or "" if
// there is no such agent.
func (m *Master) AgentAddress(id mesos.ID) string {
	m.core.mu.Lock()
	defer m.core.mu.Unlock()
	if n := m.core.nodes[id]; n != nil {
		return n.host.Address()
	}
	return ""
}
