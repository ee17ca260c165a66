package master

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// launch is one task, or one task group.
type launch struct {
	tasks    []mesos.TaskInfo
	executor *mesos.ExecutorInfo
	group    bool
}

func launchesOf(op scheduler.Operation) (launches []launch) {
	for _, t := range op.Launch.TaskInfos {
		launches = append(launches, launch{[]mesos.TaskInfo{t}, t.Executor, false})
	}
	if tasks := op.LaunchGroup.TaskGroup.Tasks; len(tasks) > 0 {
		launches = append(launches, launch{tasks, &op.LaunchGroup.Executor, true})
	}
	return launches
}

// allocated returns the executor and the tasks' own resources, with the framework's id and the offer's role filled in.
func (l launch) allocated(f *framework, role string) (info mesos.ExecutorInfo, own []mesos.Resource) {
	for _, t := range l.tasks {
		own = append(own, allocated(t.Resources, role)...)
	}
	info = *l.executor
	info.FrameworkID = cmp.Or(info.FrameworkID, f.info.ID)
	info.Resources = allocated(info.Resources, role)
	return info, own
}

// allocated gives the offer's role to resources that name none.
func allocated(resources []mesos.Resource, role string) []mesos.Resource {
	resources = slices.Clone(resources)
	for i, r := range resources {
		resources[i].AllocationInfo.Role = cmp.Or(r.AllocationInfo.Role, role)
	}
	return resources
}

func (c *core) accept(f *framework, call scheduler.Accept) {
	s, invalid := merge(c.allocator.take(f, call.OfferIDs), call.OfferIDs)
	for _, op := range call.Operations {
		for _, l := range launchesOf(op) {
			c.launchOrRefuse(f, &s, l, invalid)
		}
		if op.Type != scheduler.OperationLaunch && op.Type != scheduler.OperationLaunchGroup {
			c.convertOrRefuse(f, &s, op, invalid)
		}
	}
	if invalid == "" {
		c.allocator.filter(f, s, call.Filters)
	}
}

func merge(offers []*offer, ids []mesos.ID) (s share, objection string) {
	const invalid = "Task launched with invalid offers: "
	for _, id := range ids {
		if !slices.ContainsFunc(offers, func(o *offer) bool { return o.id == id }) {
			return s, invalid + "Offer " + id.Value + " is no longer valid"
		}
	}
	if len(offers) == 0 {
		return s, invalid + "No offers specified"
	}
	for _, o := range offers {
		if o.node != offers[0].node || o.role != offers[0].role {
			return s, invalid + "Aggregated offers must belong to one single agent and be allocated to the same role"
		}
		s = share{o.node, o.role, mesos.Add(s.resources, o.resources)}
	}
	return s, ""
}

// launchOrRefuse takes the objection to the offers, or "".
func (c *core) launchOrRefuse(f *framework, s *share, l launch, objection string) {
	state, reason := mesos.TaskDropped, mesos.ReasonInvalidOffers
	if objection == "" && s.node.outdated(l) {
		objection = "Task assumes outdated resource state"
	} else if objection == "" {
		state, reason = mesos.TaskError, mesos.ReasonTaskInvalid
		objection = c.launch(f, s, l)
	}
	if objection != "" {
		c.opts.Refused(objection)
		for _, t := range l.tasks {
			f.tell(mastersStatus(t.TaskID, t.AgentID, state, reason, objection))
		}
	}
}

// convertOrRefuse is the same for any other operation.
func (c *core) convertOrRefuse(f *framework, s *share, op scheduler.Operation, objection string) {
	if objection == "" {
		s.resources, objection = s.node.convert(f.info.ID, s.resources, op)
	}
	if objection != "" {
		c.opts.Refused(objection)
		if op.ID.Value != "" {
			f.tellOperation(mesos.OperationStatus{OperationID: op.ID, State: mesos.OperationError, Message: objection})
		}
	}
}

// launch takes its resources out of s, or returns the master's objection.
func (c *core) launch(f *framework, s *share, l launch) string {
	if objection := checkLaunch(f, *s, l); objection != "" {
		return objection
	}
	info, total := l.allocated(f, s.role)
	x := s.node.executor(f, info.ExecutorID)
	if x == nil {
		total = append(total, info.Resources...)
	}
	left, enough := mesos.Subtract(s.resources, newFormat(total))
	if !enough || slices.ContainsFunc(total, func(r mesos.Resource) bool { return r.AllocationInfo.Role != s.role }) {
		return fmt.Sprintf("Total resources %s required by task and its executor is more than available %s", describe(total), describe(s.resources))
	}
	const failed = "The executor cannot be started: "
	isNew := x == nil
	if isNew {
		var err error
		if x, err = s.node.startExecutor(f, info); err != nil {
			return failed + err.Error()
		}
		c.follow(x.agent, func(event agent.Event) { c.relay(x, event) })
	}
	if err := f.launch(x, l); err != nil {
		c.closeExecutors(s.node, func(other *executor) bool { return isNew && other == x })
		return failed + err.Error()
	}
	s.resources = left
	return ""
}

// relay passes an executor's event on to its framework.
func (c *core) relay(x *executor, event agent.Event) {
	host, id := x.node.info.ID, x.info.ExecutorID
	stream := x.framework.stream
	if x.node.unreachable {
		stream = nil
	}
	switch {
	case event.Update != nil:
		x.framework.update(*event.Update)
		if event.Update.State.Terminal() {
			c.allocator.allocate()
		}
	case event.Message != nil:
		stream.send(scheduler.Event{Type: scheduler.EventMessage, Message: scheduler.Message{AgentID: host, ExecutorID: id, Data: event.Message.Data}})
	case slices.Contains(x.node.executors, x):
		stream.send(scheduler.Event{Type: scheduler.EventFailure, Failure: scheduler.Failure{AgentID: host, ExecutorID: id, Status: new(int32(event.Failure.Status))}})
		c.closeExecutors(x.node, func(other *executor) bool { return other == x })
	}
}

func describe(resources []mesos.Resource) string {
	var parts []string
	for _, r := range resources {
		parts = append(parts, fmt.Sprintf("%s(%s):%g", r.Name, r.ReservedFor(), r.Amount()))
	}
	return strings.Join(parts, "; ")
}
