package framework

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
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
	// Log may be nil.
	Log *slog.Logger
}

// Fleet is one framework's executors, and its view of their agents. Only
// [Fleet.Wake] is safe for concurrent use.
type Fleet struct {
	config Config
	// prefix starts the id of each executor that is up to date.
	prefix string
	wake   chan struct{}

	// down is why there is no subscription, or nil.
	down   error
	agents map[mesos.ID]*agent
	// registered are the agents that this master has been seen to know.
	registered map[mesos.ID]bool
	tasks      map[string]*launch
	// tasksOn indexes them by agent.
	tasksOn map[mesos.ID]map[*launch]bool
	// sorted is the wanted agents, or nil when that has changed.
	sorted   []*agent
	rankings rankings
	// reclaims are by the task that waits.
	reclaims map[string]*reclaim
	// earmarks counts those of this round.
	earmarks int
	// answers go with the next flush.
	answers     []scheduler.Call
	reconcileAt time.Time
	demand      demand
}

// NewFleet returns a fleet that has yet to see a subscription.
func NewFleet(config Config) *Fleet {
	config.Log = cmp.Or(config.Log, slog.Default())
	if len(config.Roles) == 0 {
		config.Roles = []string{mesos.Unreserved}
	}
	return &Fleet{
		config: config, prefix: config.Executor.idPrefix(), wake: make(chan struct{}, 1),
		down: errors.New("not subscribed yet"), agents: map[mesos.ID]*agent{}, registered: map[mesos.ID]bool{},
		tasks: map[string]*launch{}, tasksOn: map[mesos.ID]map[*launch]bool{}, reclaims: map[string]*reclaim{},
	}
}

// Info is what to subscribe with. Once there is an ID in it, store that before
// the first launch. Leave RESERVATION_REFINEMENT out for Mesos 1.3, as
// [scheduler.Client] does.
func (f *Fleet) Info() mesos.FrameworkInfo {
	c := f.config
	info := mesos.FrameworkInfo{
		ID: c.ID, Name: cmp.Or(c.Name, "hotbay"), User: cmp.Or(c.User, "nobody"), Roles: c.Roles,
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

// Disconnected tells the fleet that its subscription has ended, or that a call
// has failed. Subscribe again: it then finds out what it has missed.
func (f *Fleet) Disconnected(why error) {
	f.down, f.answers = cmp.Or(why, errors.New("disconnected")), nil
	f.forgetRankings()
	clear(f.registered)
	for _, a := range f.agents {
		a.offers = nil
	}
}

// Agents returns those that the framework wants, by hostname. What it returns
// must not be changed, and stays as it is.
func (f *Fleet) Agents() []Agent {
	var list []Agent
	for _, a := range f.wanted() {
		list = append(list, f.snapshot(a))
	}
	return list
}

func (f *Fleet) wanted() []*agent {
	if f.sorted == nil {
		f.sorted = slices.DeleteFunc(slices.Collect(maps.Values(f.agents)), func(a *agent) bool { return a.unwanted })
		slices.SortFunc(f.sorted, byName)
	}
	return f.sorted
}

func (f *Fleet) agent(id mesos.ID) *agent {
	if f.agents[id] == nil {
		f.sorted = nil
		f.agents[id] = &agent{id: id, seen: time.Now(), spare: map[string][]mesos.Resource{}, earmarked: map[string]float64{}}
	}
	return f.agents[id]
}
