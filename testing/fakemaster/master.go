// Package fakemaster stands in for a Mesos master and its agents, so that a
// scheduler can be tested without Mesos.
//
// It serves the real scheduler API on loopback. It offers resources by role,
// with filters; refuses the launches that a real master refuses; keeps each update
// until it is acknowledged, and repeats it after a reconnection; and reconciles,
// fails frameworks over and loses agents. Each executor is a real process under an
// agent of package fakeagent.
//
// Each agent takes a resource provider, with the hazards of the real one: where
// Mesos would crash, [Master.Close] returns an error.
//
// It takes frameworks in turn and not by their shares, and knows no quota, volume
// or ACL. Only a provider's resources can be reserved dynamically. It runs only
// custom executors, as the current user, and fetches nothing.
package fakemaster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const allocationInterval = 20 * time.Millisecond

// Options configure a master. All are optional.
type Options struct {
	// Mesos13 makes the master and its agents say that they are 1.3.2, and refuse
	// every field and value that came later.
	Mesos13 bool
	// Secrets, if any, are by principal, and one is then required of every caller.
	Secrets map[string]string
}

// Master is a running fake master. It is safe for concurrent use.
type Master struct {
	opts     Options
	id       string
	listener net.Listener
	server   *http.Server
	stop     chan struct{}
	workers  sync.WaitGroup

	mu sync.Mutex
	// frameworks starts with the one whose turn it is.
	frameworks []*framework
	removed    []mesos.ID
	nodes      []*node
	offers     []*offer
	serial     int
	calls      map[scheduler.CallType]int
	refusals   []string
}

// Start starts a master with no agents. The caller must close it.
func Start(opts Options) (*Master, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("fakemaster: %w", err)
	}
	m := &Master{
		opts: opts, id: strings.ToLower(rand.Text()[:8]), listener: listener,
		stop: make(chan struct{}), calls: map[scheduler.CallType]int{},
	}
	m.server = &http.Server{Handler: m.routes(), ReadHeaderTimeout: time.Minute}
	m.workers.Go(func() { _ = m.server.Serve(listener) }) // it ends with Close
	m.workers.Go(m.tick)
	return m, nil
}

// Address is the master's HOST:PORT.
func (m *Master) Address() string { return m.listener.Addr().String() }

// Close removes every framework, waits for the executors to exit, and stops.
func (m *Master) Close() error {
	m.mu.Lock()
	select {
	case <-m.stop:
		m.mu.Unlock()
		return errors.New("fakemaster: closed twice")
	default:
		close(m.stop)
	}
	for _, f := range slices.Clone(m.frameworks) {
		m.remove(f)
	}
	nodes := m.nodes
	m.mu.Unlock()
	err := m.server.Close()
	for _, n := range nodes {
		err = errors.Join(err, n.host.Close())
	}
	m.workers.Wait()
	return err
}

// Disconnect cuts every scheduler's stream, as a change of master does.
func (m *Master) Disconnect() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range m.frameworks {
		m.disconnect(f)
	}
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

func (m *Master) tick() {
	ticker := time.NewTicker(allocationInterval)
	defer ticker.Stop()
	for {
		select {
		case <-m.stop:
			return
		case <-ticker.C:
		}
		m.mu.Lock()
		for _, f := range slices.Clone(m.frameworks) {
			if f.stream == nil && time.Since(f.disconnected).Seconds() >= f.info.FailoverTimeout {
				m.remove(f)
			}
		}
		m.allocate()
		m.mu.Unlock()
	}
}

func (m *Master) newID(kind string) mesos.ID {
	m.serial++
	return mesos.ID{Value: fmt.Sprintf("%s-%s%d", m.id, kind, m.serial)}
}
