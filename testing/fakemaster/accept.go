package fakemaster

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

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

func (m *Master) accept(f *framework, call scheduler.Accept) {
	s, invalid := merge(m.takeOffers(f, call.OfferIDs), call.OfferIDs)
	for _, op := range call.Operations {
		for _, l := range launchesOf(op) {
			m.launchOrRefuse(f, &s, l, invalid)
		}
		if op.Type == scheduler.OperationLaunch || op.Type == scheduler.OperationLaunchGroup {
			continue
		} else if invalid != "" {
			m.refuseOperation(f, op, invalid)
		} else if objection := f.convert(&s, op); objection != "" {
			m.refuseOperation(f, op, objection)
		}
	}
	if invalid == "" {
		f.refuse(s, call.Filters)
	}
}

// launchOrRefuse takes the objection to the offers, or "".
func (m *Master) launchOrRefuse(f *framework, s *share, l launch, objection string) {
	state, reason := mesos.TaskDropped, mesos.ReasonInvalidOffers
	if objection == "" && s.node.outdated(l) {
		objection = "Task assumes outdated resource state"
	} else if objection == "" {
		state, reason, objection = mesos.TaskError, mesos.ReasonTaskInvalid, m.launch(f, s, l)
	}
	if objection != "" {
		m.refusals = append(m.refusals, objection)
		for _, t := range l.tasks {
			f.decide(t.TaskID, t.AgentID, state, reason, objection)
		}
	}
}

func (m *Master) refuseOperation(f *framework, op scheduler.Operation, objection string) {
	if m.refusals = append(m.refusals, objection); op.ID.Value != "" {
		status := mesos.OperationStatus{OperationID: op.ID, State: mesos.OperationError, Message: objection}
		f.stream.send(scheduler.Event{Type: scheduler.EventOperation, Operation: scheduler.OperationUpdate{Status: status}})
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

// launch takes its resources out of s, or returns the master's objection.
func (m *Master) launch(f *framework, s *share, l launch) string {
	var own []mesos.Resource
	for _, t := range l.tasks {
		if objection := f.validateTask(*s, t, l.group); objection != "" {
			return objection
		}
		own = append(own, allocated(t.Resources, s.role)...)
	}
	info := *l.executor
	info.FrameworkID, info.Resources = cmp.Or(info.FrameworkID, f.info.ID), allocated(info.Resources, s.role)
	e, total := f.executor(s.node.info.ID, info.ExecutorID), own
	if e == nil {
		total = slices.Concat(own, info.Resources)
	}
	left, enough := mesos.Subtract(s.resources, newFormat(total))
	switch mixed := mixedName(slices.Concat(own, info.Resources)); {
	case info.FrameworkID != f.info.ID:
		return fmt.Sprintf("ExecutorInfo has an invalid FrameworkID (Actual: %s vs Expected: %s)", info.FrameworkID.Value, f.info.ID.Value)
	case e != nil && !sameExecutor(e.info, info):
		return "ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID."
	case info.Command == nil:
		return "'ExecutorInfo.command' must be set"
	case mixed != "":
		return "Task and its executor mix revocable and non-revocable resources: Cannot use both revocable and non-revocable '" + mixed + "' at the same time"
	case !enough || slices.ContainsFunc(total, func(r mesos.Resource) bool { return r.AllocationInfo.Role != s.role }):
		return fmt.Sprintf("Total resources %s required by task and its executor is more than available %s", describe(total), describe(s.resources))
	}
	if err := m.start(f, s.node, info, l); err != nil {
		return "The fake cannot start the executor: " + err.Error()
	}
	s.resources = left
	return ""
}

func (f *framework) validateTask(s share, t mesos.TaskInfo, inGroup bool) string {
	switch id := t.TaskID.Value; {
	case id == "" || id == "." || id == ".." || strings.ContainsAny(id, "/\\"):
		return fmt.Sprintf("Task ID '%s' is invalid", id)
	case f.tasks[t.TaskID] != nil:
		return "Task has duplicate ID: " + id
	case t.AgentID != s.node.info.ID:
		return fmt.Sprintf("Task uses invalid agent %s while agent %s is expected", t.AgentID.Value, s.node.info.ID.Value)
	case len(t.Resources) == 0:
		return "Task uses no resources"
	case slices.ContainsFunc(t.Resources, func(r mesos.Resource) bool { return r.Amount() < 0 }):
		return "Task uses invalid resources: Invalid scalar resource: value < 0"
	case inGroup:
		return ""
	case (t.Executor == nil) == (t.Command == nil):
		return "Task should have at least one (but not both) of CommandInfo or ExecutorInfo present"
	case t.Executor == nil:
		return "The fake has no command executor"
	default:
		return ""
	}
}

// allocated gives the offer's role to resources that name none.
func allocated(resources []mesos.Resource, role string) []mesos.Resource {
	resources = slices.Clone(resources)
	for i, r := range resources {
		resources[i].AllocationInfo.Role = cmp.Or(r.AllocationInfo.Role, role)
	}
	return resources
}

func sameExecutor(a, b mesos.ExecutorInfo) bool {
	left, within := mesos.Subtract(a.Resources, b.Resources)
	a.Resources, b.Resources = nil, nil
	return within && len(left) == 0 && reflect.DeepEqual(a, b)
}

func mixedName(resources []mesos.Resource) string {
	for _, r := range resources {
		if r.Revocable != nil && slices.ContainsFunc(resources, func(o mesos.Resource) bool { return o.Name == r.Name && o.Revocable == nil }) {
			return r.Name
		}
	}
	return ""
}

func describe(resources []mesos.Resource) string {
	var parts []string
	for _, r := range resources {
		parts = append(parts, fmt.Sprintf("%s(%s):%g", r.Name, r.ReservedFor(), r.Amount()))
	}
	return strings.Join(parts, "; ")
}
