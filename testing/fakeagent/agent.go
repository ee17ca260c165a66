// Package fakeagent stands in for a Mesos agent with one framework and one
// executor, so that both can be tested without Mesos.
//
// The methods of an [Agent] are what a scheduler would ask for, and its
// [Agent.Events] are what a scheduler would hear. Towards the executor it
// speaks the real HTTP API on loopback, refuses what a real agent refuses, and
// starts the process as Mesos would: at the first launch, in a sandbox and a
// session of its own, with Mesos' environment.
//
// It also serves one resource provider, and is as unforgiving as Mesos: it
// destroys an executor whose resources are not published, and where Mesos would
// crash, [Agent.Close] returns an error.
//
// It sets up no cgroups, and leaves offers and resources to package fakemaster. It
// passes on an update for a task that has already ended, which a real agent
// would swallow, so that a test can see the mistake.
package fakeagent

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// Options configure an agent. Only WorkDir is required.
type Options struct {
	// WorkDir holds the sandboxes. It is left in place.
	WorkDir string
	// Command is the executor and its arguments. Without one, start an executor
	// yourself, with [Agent.Environ], after the first launch.
	Command []string
	// Env is added to the executor's environment.
	Env []string
	// Framework defaults to one of the current user that checkpoints, is
	// partition-aware and takes TASK_KILLING.
	Framework *mesos.FrameworkInfo
	// Info is what the agent tells the executor about itself. Its id and hostname
	// have defaults.
	Info mesos.AgentInfo
	// ExecutorID defaults to "hotbay".
	ExecutorID string
	// Host, if set, makes this one more executor of that agent, whose resource
	// provider it shares.
	Host *Agent

	// Mesos13 refuses every field and value that Mesos 1.3 does not know.
	Mesos13 bool
	// Token, if set, is given to the executor and required of it.
	Token string
	// DomainSocket makes the executor connect through a socket in WorkDir.
	DomainSocket bool
	// TLS, if set, is served. Pass LIBPROCESS_SSL_* in Env, as an operator must.
	TLS *tls.Config

	// ShutdownGracePeriod defaults to 5 seconds, as in Mesos.
	ShutdownGracePeriod time.Duration
	// RecoveryTimeout is how long the executor is told to wait for a restarting
	// agent. It defaults to 15 minutes.
	RecoveryTimeout time.Duration
	// ReregistrationTimeout is how long a restarted agent waits for the
	// executor before it kills it. It defaults to 2 seconds.
	ReregistrationTimeout time.Duration
}

// Agent is a running fake agent. It is safe for concurrent use.
type Agent struct {
	opts      Options
	id        mesos.ID
	framework mesos.FrameworkInfo
	listener  net.Listener
	server    *http.Server
	workers   sync.WaitGroup
	providers *providers

	mu       sync.Mutex
	phase    phase
	draining bool
	// executor is nil when there is none.
	executor *executor
	// sandbox is that of the latest executor.
	sandbox string
	events  []Event
	// news is closed and replaced at each change that someone may wait for.
	news chan struct{}
}

type phase int

const (
	up phase = iota
	down
	recovering
	closed
)

// Start starts an agent. The caller must close it.
func Start(opts Options) (*Agent, error) {
	if opts.WorkDir == "" {
		return nil, errors.New("fakeagent: Options.WorkDir is required")
	}
	var err error
	if opts.WorkDir, err = filepath.Abs(opts.WorkDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(opts.WorkDir, 0o755); err != nil {
		return nil, err
	}
	opts.ExecutorID = cmp.Or(opts.ExecutorID, "hotbay")
	opts.ShutdownGracePeriod = cmp.Or(opts.ShutdownGracePeriod, 5*time.Second)
	opts.RecoveryTimeout = cmp.Or(opts.RecoveryTimeout, 15*time.Minute)
	opts.ReregistrationTimeout = cmp.Or(opts.ReregistrationTimeout, 2*time.Second)

	cluster := newID()
	opts.Info.ID.Value, opts.Info.Hostname = cmp.Or(opts.Info.ID.Value, cluster+"-S0"), cmp.Or(opts.Info.Hostname, "localhost")
	a := &Agent{opts: opts, id: opts.Info.ID, news: make(chan struct{})}
	if opts.Host != nil {
		a.providers = opts.Host.providers
	} else {
		a.providers = &providers{known: map[mesos.ID]provider.Info{}, allocations: map[*Agent][]provider.Allocation{}}
	}
	a.framework = *cmp.Or(opts.Framework, &mesos.FrameworkInfo{
		Name: "fake", Checkpoint: true,
		Capabilities: []mesos.Capability{{Type: mesos.PartitionAware}, {Type: mesos.TaskKillingState}},
	})
	a.framework.ID.Value = cmp.Or(a.framework.ID.Value, cluster+"-0000")
	a.framework.User = cmp.Or(a.framework.User, strconv.Itoa(os.Geteuid()))
	if err := a.listen(); err != nil {
		return nil, fmt.Errorf("fakeagent: %w", err)
	}
	return a, nil
}

func (a *Agent) listen() (err error) {
	if a.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return err
	}
	listeners := []net.Listener{a.listener}
	if a.opts.TLS != nil {
		listeners[0] = tls.NewListener(a.listener, a.opts.TLS)
	}
	if a.opts.DomainSocket {
		socket, err := net.Listen("unix", a.socketPath())
		if err != nil {
			return errors.Join(err, a.listener.Close())
		}
		listeners = append(listeners, socket)
	}
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	a.server = &http.Server{Handler: http.HandlerFunc(a.serve), ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	for _, l := range listeners {
		a.workers.Go(func() { _ = a.server.Serve(l) }) // it ends with Close
	}
	return nil
}

func (a *Agent) socketPath() string { return filepath.Join(a.opts.WorkDir, "agent.sock") }

// Close shuts the executor down, waits for it to exit, and stops the agent.
func (a *Agent) Close() error {
	a.mu.Lock()
	e := a.executor
	a.shutDown()
	a.mu.Unlock()
	if e != nil && e.process != nil {
		<-e.exited
	}

	a.mu.Lock()
	a.phase = closed
	a.announce()
	a.mu.Unlock()
	err := a.server.Close()
	if a.workers.Wait(); a.opts.Host != nil {
		return err
	}
	a.providers.mu.Lock()
	defer a.providers.mu.Unlock()
	return errors.Join(append(a.providers.crashes, err)...)
}

// Crash makes the agent drop its connections and answer nothing, as if it had
// died. The executor is left running.
func (a *Agent) Crash() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase = down; a.opts.Host == nil {
		a.providers.hangUp()
	}
	if a.executor != nil {
		a.executor.unsubscribe()
	}
	a.announce()
}

// Restart brings the agent back after Crash. It answers 503 at first, and then
// kills an executor that does not subscribe in time.
func (a *Agent) Restart() {
	const recovery = 250 * time.Millisecond
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.phase != down {
		return
	}
	a.phase = recovering
	a.later(recovery, func() {
		if a.phase != recovering {
			return
		}
		a.phase = up
		if e := a.executor; e != nil {
			before := e.subscriptions
			a.later(a.opts.ReregistrationTimeout, func() {
				if a.phase == up && a.executor == e && e.subscriptions == before {
					a.destroy(e)
				}
			})
		}
	})
}

// later runs f under the lock after a while.
func (a *Agent) later(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		f()
	})
}

func (a *Agent) announce() {
	var allocations []provider.Allocation
	if a.executor != nil {
		allocations = a.executor.allocations()
	}
	a.providers.allocate(a, allocations)
	close(a.news)
	a.news = make(chan struct{})
}

func newID() string {
	u := mesos.NewUUID()
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
