// Package agent is the part of a Mesos agent that runs one executor of one framework: it
// starts the executor, serves it the executor API, and reports what becomes of its tasks.
//
// With [Options.Checkpoint] the executor outlives this process, and [Recover] takes it
// over. Package master gives each executor an Agent.
package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
	"github.com/hotbay/hotbay/mesos/scheduler"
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

	// Checkpoint, if set, is a folder of this agent's own, which no other user can enter. The
	// agent then runs the executor only once, keeps a record there, and listens only there.
	Checkpoint string
	// Cgroups gives the executor cgroups of its own, and kills all that is in them at its end.
	Cgroups bool
	// Log is told what could not be recorded or cleared up. It may be nil.
	Log *slog.Logger

	// Mesos13, if set, makes it answer as that version, and returns an error for a call that came later.
	Mesos13 func(call []byte) error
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

// Agent is a running agent. It is safe for concurrent use.
type Agent struct {
	core      *core
	events    *eventLog
	providers *providers
	outage    *outage
	server    *server
}

// Start starts an agent. The caller must close it.
func Start(opts Options) (*Agent, error) {
	a, err := open(opts)
	if err == nil {
		a.server.start()
	}
	return a, err
}

// open listens, and answers nothing yet.
func open(opts Options) (*Agent, error) {
	if err := opts.setDefaults(); err != nil {
		return nil, err
	} else if err := os.MkdirAll(opts.WorkDir, 0o755); err != nil {
		return nil, err
	}
	a := &Agent{events: new(eventLog), outage: new(outage)}
	if opts.Host != nil {
		a.providers = opts.Host.providers
	} else {
		a.providers = &providers{known: map[mesos.ID]provider.Info{}, allocations: map[*executor][]provider.Allocation{}}
	}
	listeners, err := listen(&opts)
	if err != nil {
		return nil, err
	}
	a.core = &core{
		opts: &opts, events: a.events, providers: a.providers, online: a.outage.isUp, checkpoint: newCheckpoint(&opts),
		launcher: launcher{opts: &opts, address: listeners[0].Addr().String()},
	}
	a.server = &server{opts: &opts, core: a.core, events: a.events, providers: a.providers, outage: a.outage, listeners: listeners}
	return a, nil
}

func (o *Options) setDefaults() (err error) {
	if o.WorkDir == "" {
		return errors.New("Options.WorkDir is required")
	}
	o.Log = cmp.Or(o.Log, slog.Default())
	o.DomainSocket = o.DomainSocket || o.Checkpoint != ""
	o.ExecutorID = cmp.Or(o.ExecutorID, "hotbay")
	o.ShutdownGracePeriod = cmp.Or(o.ShutdownGracePeriod, 5*time.Second)
	o.RecoveryTimeout = cmp.Or(o.RecoveryTimeout, 15*time.Minute)
	o.ReregistrationTimeout = cmp.Or(o.ReregistrationTimeout, 2*time.Second)

	cluster := newID()
	o.Info.ID.Value = cmp.Or(o.Info.ID.Value, cluster+"-S0")
	o.Info.Hostname = cmp.Or(o.Info.Hostname, "localhost")
	o.Framework = new(*cmp.Or(o.Framework, &mesos.FrameworkInfo{
		Name: "fake", Checkpoint: true,
		Capabilities: []mesos.Capability{{Type: mesos.PartitionAware}, {Type: mesos.TaskKillingState}},
	}))
	o.Framework.ID.Value = cmp.Or(o.Framework.ID.Value, cluster+"-0000")
	o.Framework.User = cmp.Or(o.Framework.User, strconv.Itoa(os.Geteuid()))
	o.WorkDir, err = filepath.Abs(o.WorkDir)
	return err
}

func (o *Options) socketPath() string {
	return filepath.Join(cmp.Or(o.Checkpoint, o.WorkDir), "agent.sock")
}

// Close shuts the executor down, waits for it to exit, and stops the agent.
func (a *Agent) Close() error {
	a.core.close()
	a.events.close()
	err := a.server.close()
	if a.core.opts.Host != nil {
		return err
	}
	return errors.Join(a.providers.crashed(), err)
}

// Launch launches a task, and starts the executor if none is running. The
// task's name, agent and executor are filled in if it has none. What a master
// would refuse ends as TASK_ERROR; the error is for a fault of the agent's own.
func (a *Agent) Launch(task mesos.TaskInfo) error {
	return a.core.launch(mesos.EventLaunch, []mesos.TaskInfo{task})
}

// LaunchGroup is Launch for a task group.
func (a *Agent) LaunchGroup(tasks ...mesos.TaskInfo) error {
	if len(tasks) == 0 {
		return errors.New("a task group needs a task")
	}
	return a.core.launch(mesos.EventLaunchGroup, slices.Clone(tasks))
}

// Kill asks for a task to be killed. policy may be nil.
func (a *Agent) Kill(task string, policy *mesos.KillPolicy) error {
	return a.core.kill(mesos.ID{Value: task}, policy)
}

// Message sends data to the executor. As in Mesos, it is lost if the executor
// is not subscribed.
func (a *Agent) Message(data []byte) {
	a.core.withExecutor(func(e *executor) {
		if e.subscribed {
			e.send(mesos.Event{Type: mesos.EventMessage, Message: mesos.Message{Data: data}})
		}
	})
}

// Drain kills every task and takes no more, as DRAIN_AGENT does. The executor
// is sent no SHUTDOWN: it has to leave by itself.
func (a *Agent) Drain() { a.core.drain() }

// Shutdown tells the executor to shut down, and kills it after the grace period.
func (a *Agent) Shutdown() { a.core.withExecutor(a.core.shutDown) }

// Events yields every event since the agent started, and then waits for more
// until ctx ends or the agent is closed. Each call starts from the beginning.
func (a *Agent) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) { a.events.follow(ctx, false, yield) }
}

// TakeEvents is Events for an agent's only reader. The agent keeps none that it has yielded.
func (a *Agent) TakeEvents() iter.Seq[Event] {
	return func(yield func(Event) bool) { a.events.follow(context.Background(), true, yield) }
}

// Acknowledge says that the framework has had an update. After its last, the agent forgets a task.
func (a *Agent) Acknowledge(status mesos.TaskStatus) {
	a.core.checkpoint.acknowledge(status)
	if status.State.Terminal() {
		a.core.withExecutor(func(e *executor) { e.forget(status.TaskID) })
	}
}

// Process is the executor that the agent has started, or nil if none is
// running. Signal it to see how a framework copes.
func (a *Agent) Process() (process *os.Process) {
	a.core.withExecutor(func(e *executor) { process = e.process })
	return process
}

// Sandbox is the folder of the latest executor, which has its stdout and
// stderr. It is "" before the first launch.
func (a *Agent) Sandbox() string { return a.core.latestLauncher().sandbox }

// Environ is the environment of the latest executor.
func (a *Agent) Environ() []string { return a.core.latestLauncher().environ() }

// Address is the HOST:PORT that a resource provider is to be given.
func (a *Agent) Address() string { return a.core.latestLauncher().address }

// Provided is what the resource provider has added to the agent. The version is
// "" while there is none, and differs for each of its updates.
func (a *Agent) Provided() (total []mesos.Resource, version string) { return a.providers.total() }

// Apply passes on an operation on the provider's resources, from an offer that
// was made at that version of [Agent.Provided]. As Mesos does, it carries out a
// RESERVE or an UNRESERVE first, and crashes if the resources are gone.
func (a *Agent) Apply(framework mesos.ID, op scheduler.Operation, version string) {
	a.providers.apply(framework, op, version)
}

// AcknowledgeOperation tells the provider that the status with that UUID has arrived.
func (a *Agent) AcknowledgeOperation(status []byte) { a.providers.acknowledge(status) }

func newID() string {
	u := mesos.NewUUID()
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
