package framework

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Config describes a framework. Every field is optional.
type Config struct {
	// ID is what [Fleet.Info] gave before a restart. It takes that framework over.
	ID mesos.ID
	// FailoverTimeout is how long tasks run on without a scheduler. With zero,
	// losing the connection ends them and the framework.
	FailoverTimeout time.Duration
	// Name defaults to "hotbay".
	Name string
	// User runs the tasks whose spec names none. The default is "nobody".
	User string
	// Roles defaults to "*".
	Roles []string
	// Revocable asks to be offered revocable resources too.
	Revocable bool

	Executor Executor
	// Where chooses the agents that get an executor, by their --attributes,
	// "hostname" and "id". The default is all.
	Where []api.Constraint
	// Drained, if set, returns why the agents with that hostname are to get no new task, or "".
	// They keep their executors. It is called in each round, and must not block.
	Drained func(hostname string) (reason string)
	// Log may be nil.
	Log *slog.Logger
}

// Agent is what a fleet knows of one agent.
type Agent struct {
	ID       mesos.ID
	Hostname string
	// URL is for [scheduler.Client.ReadFile]. Only an offer tells it.
	URL mesos.URL
	// Attributes are Mesos' own, and over them those of the report.
	Attributes map[string]string
	// Resources is the most that tasks could have there, by name. It is nil
	// until the executor has told.
	Resources map[string]float64
	// Report is the latest, in full. It does not show launches in flight.
	Report api.Report
	// Problem, if set, is why the agent takes no task now, and Report may be stale.
	Problem string
	// Drained is true if [Config.Drained] has a reason for it.
	Drained bool
	// Maintenance is Mesos' window for it, if that is ahead or open. Before the
	// window it takes only tasks whose time limit ends in time.
	Maintenance *mesos.Unavailability
}

// Wait is the error of [Fleet.Place] for a task that cannot be launched yet.
type Wait struct {
	// Reason is a sentence for a person, about the agent that comes nearest.
	Reason string
	// Unmet is true if no agent could run the task even when idle. Hardware that
	// is plugged in later may change that.
	Unmet bool
	// Reclaiming is true if borrowers are making way for it. Each task needs a reclaim
	// of its own, so go on to place those that are like it.
	Reclaiming bool
}

func (w *Wait) Error() string { return w.Reason }

// Fleet is one framework's executors, and its view of their agents. Only
// [Fleet.Wake] is safe for concurrent use.
type Fleet struct {
	// config is shared by the parts. The session sets its ID, and nothing else changes.
	config *Config
	wake   chan struct{}

	// Each part uses only those above it.
	session   *session
	cluster   *cluster
	placer    *placer
	preemptor *preemptor
}

// NewFleet returns a fleet that has yet to see a subscription.
func NewFleet(config Config) *Fleet {
	config.Log = cmp.Or(config.Log, slog.Default())
	config.User = cmp.Or(config.User, "nobody")
	if len(config.Roles) == 0 {
		config.Roles = []string{mesos.Unreserved}
	}
	f := &Fleet{config: &config, wake: make(chan struct{}, 1)}
	f.session = &session{config: f.config, down: errors.New("not subscribed yet")}
	f.cluster = newCluster(f.config, f.session)
	f.placer = &placer{cluster: f.cluster}
	f.preemptor = &preemptor{session: f.session, tasks: f.cluster.tasks, placer: f.placer, reclaims: map[string]*reclaim{}}
	return f
}

// Info is what to subscribe with. Once there is an ID in it, store that before
// the first launch. Leave RESERVATION_REFINEMENT out for Mesos 1.3, as
// [scheduler.Client] does.
func (f *Fleet) Info() mesos.FrameworkInfo {
	c := f.config
	info := mesos.FrameworkInfo{
		ID: c.ID, Name: cmp.Or(c.Name, "hotbay"), User: c.User, Roles: c.Roles,
		Checkpoint: true, FailoverTimeout: c.FailoverTimeout.Seconds(),
		Capabilities: []mesos.Capability{
			{Type: mesos.MultiRole}, {Type: mesos.ReservationRefinement}, {Type: mesos.GPUResources},
			{Type: mesos.PartitionAware}, {Type: mesos.TaskKillingState},
		},
	}
	if c.Revocable {
		info.Capabilities = append(info.Capabilities, mesos.Capability{Type: mesos.RevocableResources})
	}
	return info
}

// Observe takes each event from the master, in order. If it is an update of one
// of your tasks, Observe returns that, and the next Flush acknowledges it. An
// update may come more than once. TASK_UNKNOWN comes as TASK_GONE where that is
// certain, and else as TASK_UNREACHABLE. So does the state of a task whose
// executor does not answer.
func (f *Fleet) Observe(event scheduler.Event) (status mesos.TaskStatus, yours bool) {
	f.session.observe(event)
	return f.cluster.observe(event)
}

// Place launches the task with the next Flush, and says where. The error is a
// [*Wait], unless the task could never run anywhere. Place a waiting task again
// in every round, since that is what keeps offers coming.
//
// Of the agents on offer it takes the one that best meets the preferences, then
// the one with the fewest free devices, then the one with the fewest free cpus.
// So large requests find whole agents. The fleet picks the devices too, and adds them
// to the spec as a preference. The executor picks others only if those are taken.
//
// A best-effort task borrows only if nothing else fits. For a task of an owner that
// has to wait, the fleet has the borrowers in its way preempted.
func (f *Fleet) Place(task Task) (Agent, error) {
	switch err := task.Check(); {
	case err != nil:
		return Agent{}, err
	case f.cluster.tasks.byID[task.ID] != nil:
		return Agent{}, fmt.Errorf("task %s has been placed already", task.ID)
	case task.Role != "" && !slices.Contains(f.config.Roles, task.Role):
		return Agent{}, fmt.Errorf("%.80q is not one of the framework's roles", task.Role)
	case f.session.down != nil:
		return Agent{}, &Wait{Reason: f.session.problem()}
	}
	r := newRequest(task, f.config.User)
	c, obstacles := f.placer.choose(r)
	if c.node != nil {
		f.placer.launch(r, c)
		f.preemptor.noteLaunch(c.node, task.ID)
		return c.node.snapshot(""), nil
	}

	f.session.wantOffers()
	if len(obstacles) == 0 {
		return Agent{}, &Wait{Reason: "Mesos has offered no agent yet"}
	}
	nearest := nearestOf(obstacles, r)
	if nearest.distance == declined {
		f.session.reviveOffers()
	}
	if wait := f.preemptor.reclaim(r, obstacles); wait != nil {
		return Agent{}, wait
	}
	if task.Earmark {
		f.placer.reserveBackfill(r, obstacles)
	}
	return Agent{}, nearest.wait()
}

// SetAside keeps amounts of an agent's resources, by name, from the tasks that are placed
// later in this round. Use it for a task that will need that agent, and cannot be placed yet.
func (f *Fleet) SetAside(agent mesos.ID, amounts map[string]float64) {
	f.placer.refresh()
	if i := slices.IndexFunc(f.placer.nodes, func(n *node) bool { return n.id == agent }); i >= 0 {
		f.placer.setAside(f.placer.nodes[i], nil, request{Task: &Task{Need: Need{Amounts: amounts}}})
	}
}

// Flush ends a round, and returns the calls to make, in order. If one fails,
// drop the rest and call [Fleet.Disconnected]. Have a round after each batch of
// events, and at least once a second.
func (f *Fleet) Flush() []scheduler.Call {
	if f.session.down != nil {
		return nil
	}
	f.placer.endRound()
	f.cluster.flushAgents()
	f.preemptor.flush()
	f.cluster.flushTasks()
	calls, revived := f.session.flush(len(f.cluster.agents))
	if revived {
		f.cluster.forgetSpare()
	}
	return calls
}

// Disconnected tells the fleet that its subscription has ended, or that a call
// has failed. Subscribe again: it then finds out what it has missed.
func (f *Fleet) Disconnected(why error) {
	f.session.disconnect(why)
	f.cluster.disconnect()
}

// Agents returns those that the framework wants, by hostname. What it returns
// must not be changed, and stays as it is.
func (f *Fleet) Agents() []Agent {
	list := slices.Grow([]Agent(nil), len(f.cluster.wanted))
	outage := f.session.problem()
	for _, a := range f.cluster.wanted {
		list = append(list, a.snapshot(outage))
	}
	return list
}

// Resume tells a new fleet of a task that was placed before a restart, and may
// or may not have been launched. An update will say what has become of it.
func (f *Fleet) Resume(task Task, agent mesos.ID) { f.cluster.resume(task, agent) }

// Kill ends a task with SIGTERM and then SIGKILL. The fleet repeats the call
// until the task has ended. It ignores one that it does not know.
func (f *Fleet) Kill(id string) { f.cluster.tasks.kill(id, false) }

// Interrupt is Kill with SIGINT for SIGTERM, unless Mesos loses the message.
func (f *Fleet) Interrupt(id string) { f.cluster.tasks.kill(id, true) }

// Connect asks the framework's executors on an agent to connect for streams. Mesos may
// lose the message, so repeat the call until they have.
func (f *Fleet) Connect(agent mesos.ID, endpoint api.Endpoint) {
	for _, executor := range f.cluster.executorsOn(agent) {
		f.session.sendMessage(agent, executor, api.Message{Type: api.MessageConnect, Endpoint: &endpoint})
	}
}
