package fakeagent

import (
	"context"
	"crypto/tls"
	"fmt"
	"iter"
	"os"
	"time"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/internal/mesos13"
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

// Event is what a scheduler would hear. One of its fields is set.
type Event struct {
	// Update may repeat after a restart, with the same UUID.
	Update  *mesos.TaskStatus `json:"update,omitzero"`
	Message *mesos.Message    `json:"message,omitzero"`
	// Failure comes whenever the executor exits, even with status 0.
	Failure *Failure `json:"failure,omitzero"`
	// Operation repeats until [Agent.AcknowledgeOperation].
	Operation *OperationUpdate `json:"operation,omitzero"`
}

// Failure is the exit of an executor, with its Status.
type Failure agent.Failure

// OperationUpdate is the Status of an operation that has an ID, for its Framework.
type OperationUpdate agent.OperationUpdate

// Agent is a running fake agent. It is safe for concurrent use.
type Agent struct{ agent *agent.Agent }

// Start starts an agent. The caller must close it.
func Start(opts Options) (*Agent, error) {
	inner := agent.Options{
		WorkDir: opts.WorkDir, Command: opts.Command, Env: opts.Env, Framework: opts.Framework, Info: opts.Info, ExecutorID: opts.ExecutorID,
		Token: opts.Token, DomainSocket: opts.DomainSocket, TLS: opts.TLS,
		ShutdownGracePeriod: opts.ShutdownGracePeriod, RecoveryTimeout: opts.RecoveryTimeout, ReregistrationTimeout: opts.ReregistrationTimeout,
	}
	if opts.Host != nil {
		inner.Host = opts.Host.agent
	}
	if opts.Mesos13 {
		inner.Mesos13 = mesos13.Check
	}
	started, err := agent.Start(inner)
	if err != nil {
		return nil, fmt.Errorf("fakeagent: %w", err)
	}
	return &Agent{started}, nil
}

// Close shuts the executor down, waits for it to exit, and stops the agent.
func (a *Agent) Close() error { return a.agent.Close() }

// Launch launches a task, and starts the executor if none is running. The
// task's name, agent and executor are filled in if it has none. What a master
// would refuse ends as TASK_ERROR; the error is for a fault of the agent's own.
func (a *Agent) Launch(task mesos.TaskInfo) error { return a.agent.Launch(task) }

// LaunchGroup is Launch for a task group.
func (a *Agent) LaunchGroup(tasks ...mesos.TaskInfo) error { return a.agent.LaunchGroup(tasks...) }

// Kill asks for a task to be killed. policy may be nil.
func (a *Agent) Kill(task string, policy *mesos.KillPolicy) error { return a.agent.Kill(task, policy) }

// Message sends data to the executor. As in Mesos, it is lost if the executor
// is not subscribed.
func (a *Agent) Message(data []byte) { a.agent.Message(data) }

// Drain kills every task and takes no more, as DRAIN_AGENT does. The executor
// is sent no SHUTDOWN: it has to leave by itself.
func (a *Agent) Drain() { a.agent.Drain() }

// Shutdown tells the executor to shut down, and kills it after the grace period.
func (a *Agent) Shutdown() { a.agent.Shutdown() }

// Events yields every event since the agent started, and then waits for more
// until ctx ends or the agent is closed. Each call starts from the beginning.
func (a *Agent) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for e := range a.agent.Events(ctx) {
			if !yield(Event{Update: e.Update, Message: e.Message, Failure: (*Failure)(e.Failure), Operation: (*OperationUpdate)(e.Operation)}) {
				return
			}
		}
	}
}

// Process is the executor that the agent has started, or nil if none is
// running. Signal it to see how a framework copes.
func (a *Agent) Process() *os.Process { return a.agent.Process() }

// Sandbox is the folder of the latest executor, which has its stdout and
// stderr. It is "" before the first launch.
func (a *Agent) Sandbox() string { return a.agent.Sandbox() }

// Environ is the environment of the latest executor.
func (a *Agent) Environ() []string { return a.agent.Environ() }

// Address is the HOST:PORT that a resource provider is to be given.
func (a *Agent) Address() string { return a.agent.Address() }

// Provided is what the resource provider has added to the agent. The version is
// "" while there is none, and differs for each of its updates.
func (a *Agent) Provided() (total []mesos.Resource, version string) { return a.agent.Provided() }

// Apply passes on an operation on the provider's resources, from an offer that
// was made at that version of [Agent.Provided]. As Mesos does, it carries out a
// RESERVE or an UNRESERVE first, and crashes if the resources are gone.
func (a *Agent) Apply(framework mesos.ID, op scheduler.Operation, version string) {
	a.agent.Apply(framework, op, version)
}

// AcknowledgeOperation tells the provider that the status with that UUID has arrived.
func (a *Agent) AcknowledgeOperation(status []byte) { a.agent.AcknowledgeOperation(status) }

// Crash makes the agent drop its connections and answer nothing, as if it had
// died. The executor is left running.
func (a *Agent) Crash() { a.agent.Crash() }

// Restart brings the agent back after Crash. It answers 503 at first, and then
// kills an executor that does not subscribe in time.
func (a *Agent) Restart() { a.agent.Restart() }
