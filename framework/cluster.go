package framework

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// forgetAfter is for an agent that has no capacity task and is not offered.
const forgetAfter = 10 * time.Minute

// cluster is what the fleet knows of the agents and of its tasks on them. It routes
// each event to the agent and the task that it is about.
type cluster struct {
	config  *Config
	session *session
	// idPrefix starts the id of each executor that is up to date.
	idPrefix string

	tasks  *tracker
	agents map[mesos.ID]*agent
	// wanted are the agents that [Config.Where] allows, in the order of byName.
	wanted []*agent
	// registered are the agents that this master has been seen to know.
	registered map[mesos.ID]bool
	// revision counts what the cluster has been told, so that the placer notices a change within a round.
	revision int
}

func newCluster(config *Config, s *session) *cluster {
	return &cluster{
		config: config, session: s, idPrefix: config.Executor.idPrefix(),
		tasks:  &tracker{byID: map[string]*launch{}, byAgent: map[mesos.ID]map[*launch]bool{}},
		agents: map[mesos.ID]*agent{}, registered: map[mesos.ID]bool{},
	}
}

func (c *cluster) observe(event scheduler.Event) (status mesos.TaskStatus, yours bool) {
	c.revision++
	switch event.Type {
	case scheduler.EventSubscribed:
		// Calls and events may have been lost, so everything is checked again.
		c.disconnect()
		c.tasks.recheckAll()
		for _, a := range c.agents {
			a.recheck()
		}
	case scheduler.EventOffers:
		for _, o := range event.Offers.Offers {
			a := c.findOrAdd(o.AgentID)
			c.registered[a.id] = true
			c.identify(a, o.Hostname, o.Attributes)
			a.observeOffer(o)
		}
	case scheduler.EventInverseOffers:
		for _, o := range event.InverseOffers.InverseOffers {
			c.findOrAdd(o.AgentID).maintenance.observeInverseOffer(o)
		}
	case scheduler.EventRescind:
		for _, a := range c.agents {
			a.offers.rescind(event.Rescind.OfferID)
		}
	case scheduler.EventUpdate:
		status = c.resolveUnknown(event.Update.Status)
		if a := c.agents[status.AgentID]; a != nil {
			status = a.liveness.observeStatus(status)
		}
		return status, c.observeStatus(status)
	case scheduler.EventMessage:
		if a := c.agents[event.Message.AgentID]; a != nil {
			c.observeMessage(a, event.Message)
		}
	case scheduler.EventFailure:
		if event.Failure.ExecutorID.Value == "" {
			c.remove(event.Failure.AgentID)
		} else if a := c.agents[event.Failure.AgentID]; a != nil && a.usesExecutor(event.Failure.ExecutorID) {
			a.retireExecutor()
		}
	}
	return mesos.TaskStatus{}, false
}

// resolveUnknown matters because TASK_UNKNOWN has two meanings. Mesos 1.3 gives
// it for a task that a registered agent does not have. Every master gives it
// for one whose agent it has no record of, and which may still be running.
func (c *cluster) resolveUnknown(status mesos.TaskStatus) mesos.TaskStatus {
	if status.State == mesos.TaskUnknown && c.registered[status.AgentID] {
		status.State = mesos.TaskGone
	} else if status.State == mesos.TaskUnknown {
		status.State = mesos.TaskUnreachable
	}
	return status
}

// observeStatus returns true for an update that the fleet's user has to see.
func (c *cluster) observeStatus(status mesos.TaskStatus) (yours bool) {
	if status.ExecutorID.Value != "" && status.State != mesos.TaskUnreachable {
		c.registered[status.AgentID] = true
	}
	secondHand := status.Reason == mesos.ReasonReconciliation || status.Reason == mesos.ReasonAgentReregistered
	if status.State.Terminal() && secondHand && status.ExecutorID.Value != "" {
		// The master still has the task, so the agent will repeat the real
		// update, which has the cause and the exit status.
		return false
	}
	t := c.tasks.observeStatus(status)
	switch a := c.agents[t.agent]; {
	case isCapacity(t.id) && status.State == mesos.TaskUnreachable:
		c.remove(t.agent)
	case a != nil || isCapacity(t.id) && !status.State.Terminal():
		// After a failover, a capacity task may be the first sign of its agent.
		c.findOrAdd(t.agent).observeStatus(t, status)
	}
	return !isCapacity(t.id)
}

// observeMessage takes an executor's answer to a describe message.
func (c *cluster) observeMessage(a *agent, m scheduler.Message) {
	a.liveness.stopProbing(m.ExecutorID)
	var description api.Description
	var share []mesos.Resource
	var info mesos.AgentInfo
	if !a.usesExecutor(m.ExecutorID) || json.Unmarshal(m.Data, &description) != nil ||
		description.Version != api.Version || description.Type != api.MessageDescribe ||
		json.Unmarshal(description.Resources, &share) != nil || json.Unmarshal(description.Agent, &info) != nil {
		return
	}
	a.observeDescription(description.Offers, share, info.Resources)
	c.identify(a, info.Hostname, info.Attributes)
}

func (c *cluster) findOrAdd(id mesos.ID) *agent {
	if c.agents[id] == nil {
		c.agents[id] = &agent{
			id: id, seen: time.Now(), tracker: c.tasks, deployment: deployment{config: c.config, idPrefix: c.idPrefix},
			offers: offerPool{spare: map[string][]mesos.Resource{}}, liveness: liveness{unanswered: map[mesos.ID]int{}},
		}
		c.list(c.agents[id])
	}
	return c.agents[id]
}

// identify takes an agent's hostname and attributes, which decide its place among the wanted.
func (c *cluster) identify(a *agent, hostname string, attributes []mesos.Attribute) {
	values := map[string]string{}
	for _, attribute := range attributes {
		values[attribute.Name] = attribute.Value()
	}
	if a.attributes == nil || hostname != a.hostname || !maps.Equal(values, a.attributes) {
		c.unlist(a)
		a.setIdentity(hostname, values)
		c.list(a)
	}
}

func (c *cluster) list(a *agent) {
	if i, _ := slices.BinarySearchFunc(c.wanted, a, byName); !a.unwanted {
		c.wanted = slices.Insert(c.wanted, i, a)
	}
}

func (c *cluster) unlist(a *agent) {
	if i, found := slices.BinarySearchFunc(c.wanted, a, byName); found {
		c.wanted = slices.Delete(c.wanted, i, i+1)
	}
}

// remove forgets a lost agent. If it comes back, it is met as after a failover.
func (c *cluster) remove(id mesos.ID) {
	delete(c.registered, id)
	if a := c.agents[id]; a != nil {
		c.config.Log.Warn("an agent is lost", "agent", a.name())
		a.offers.flush(c.session)
		c.unlist(a)
		delete(c.agents, id)
	}
}

// executorsOn lists the one that takes new tasks, and any others that still run some.
func (c *cluster) executorsOn(agent mesos.ID) (ids []mesos.ID) {
	if a := c.agents[agent]; a != nil && a.executor != nil {
		ids = append(ids, a.executor.id)
	}
	for t := range c.tasks.byAgent[agent] {
		if t.executor.Value != "" && !slices.Contains(ids, t.executor) {
			ids = append(ids, t.executor)
		}
	}
	return ids
}

func (c *cluster) resume(task Task, agent mesos.ID) {
	c.revision++
	c.tasks.resume(task, agent)
}

// disconnect drops what lasts only as long as a subscription.
func (c *cluster) disconnect() {
	clear(c.registered)
	for _, a := range c.agents {
		a.offers.inHand, a.maintenance.inverseOffers = nil, nil
	}
}

// forgetSpare follows a REVIVE, after which the offers say anew what is unused.
func (c *cluster) forgetSpare() {
	for _, a := range c.agents {
		clear(a.offers.spare)
	}
}

func (c *cluster) flushAgents() {
	for _, a := range c.agents {
		a.flush(c.session)
		if now := a.service(); now != a.lastService {
			a.lastService = now
			c.revision++
		}
		if a.capacity == nil && time.Since(a.seen) > forgetAfter {
			c.remove(a.id)
		}
	}
}

func (c *cluster) flushTasks() {
	for _, t := range c.tasks.flush(c.session) {
		if a := c.agents[t.agent]; a != nil {
			a.liveness.observeOverdue(t)
		}
	}
}
