package master

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// This file has the checks that only refuse what Mesos would, in its words. An objection is "" for none.

func checkCall(opts *Options, r *http.Request, body []byte, call scheduler.Call) (objection string) {
	if opts.Mesos13 != nil {
		if err := opts.Mesos13(body); err != nil {
			return "Failed to convert JSON into Call protobuf: " + err.Error()
		}
	}
	const invalid = "Failed to validate scheduler::Call: "
	complete := map[scheduler.CallType]bool{
		scheduler.CallSubscribe: call.Subscribe != nil, scheduler.CallAccept: call.Accept != nil, scheduler.CallDecline: call.Decline != nil,
		scheduler.CallKill: call.Kill != nil, scheduler.CallAcknowledge: call.Acknowledge != nil, scheduler.CallReconcile: call.Reconcile != nil,
		scheduler.CallMessage: call.Message != nil, scheduler.CallRevive: true, scheduler.CallSuppress: true, scheduler.CallTeardown: true,
		scheduler.CallAcknowledgeOperation: call.AcknowledgeOperation != nil,
		scheduler.CallAcceptInverseOffers:  call.AcceptInverseOffers != nil, scheduler.CallDeclineInverseOffers: call.DeclineInverseOffers != nil,
	}
	principal, _, authenticated := r.BasicAuth()
	switch subscribing, hasStream := call.Type == scheduler.CallSubscribe, r.Header.Get(streamHeader) != ""; {
	case !complete[call.Type]:
		return invalid + fmt.Sprintf("Expecting the field of '%s' to be present", call.Type)
	case subscribing && call.FrameworkID != call.Subscribe.FrameworkInfo.ID:
		return invalid + "'framework_id' differs from 'subscribe.framework_info.id'"
	case subscribing && authenticated && call.Subscribe.FrameworkInfo.Principal != principal:
		return invalid + "Authenticated principal '" + principal + "' does not match principal set in `FrameworkInfo`"
	case subscribing && hasStream:
		return "Subscribe calls should not include the 'Mesos-Stream-Id' header"
	case !subscribing && call.FrameworkID.Value == "":
		return invalid + "Expecting 'framework_id' to be present"
	case !subscribing && !hasStream:
		return "All non-subscribe calls should include the 'Mesos-Stream-Id' header"
	default:
		return ""
	}
}

func checkLaunch(f *framework, s share, l launch) (objection string) {
	for _, t := range l.tasks {
		if objection := checkTask(f, s.node, t, l.group); objection != "" {
			return objection
		}
	}
	info, own := l.allocated(f, s.role)
	running := s.node.executor(f, info.ExecutorID)
	switch mixed := mixedName(slices.Concat(own, info.Resources)); {
	case info.FrameworkID != f.info.ID:
		return fmt.Sprintf("ExecutorInfo has an invalid FrameworkID (Actual: %s vs Expected: %s)", info.FrameworkID.Value, f.info.ID.Value)
	case running != nil && !sameExecutor(running.info, info):
		return "ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID."
	case info.Command == nil:
		return "'ExecutorInfo.command' must be set"
	case mixed != "":
		return "Task and its executor mix revocable and non-revocable resources: Cannot use both revocable and non-revocable '" + mixed + "' at the same time"
	default:
		return ""
	}
}

func checkTask(f *framework, n *node, t mesos.TaskInfo, inGroup bool) string {
	switch id := t.TaskID.Value; {
	case id == "" || id == "." || id == ".." || strings.ContainsAny(id, "/\\"):
		return fmt.Sprintf("Task ID '%s' is invalid", id)
	case f.tasks[t.TaskID] != nil:
		return "Task has duplicate ID: " + id
	case t.AgentID != n.info.ID:
		return fmt.Sprintf("Task uses invalid agent %s while agent %s is expected", t.AgentID.Value, n.info.ID.Value)
	case len(t.Resources) == 0:
		return "Task uses no resources"
	case slices.ContainsFunc(t.Resources, func(r mesos.Resource) bool { return r.Amount() < 0 }):
		return "Task uses invalid resources: Invalid scalar resource: value < 0"
	case inGroup:
		return ""
	case (t.Executor == nil) == (t.Command == nil):
		return "Task should have at least one (but not both) of CommandInfo or ExecutorInfo present"
	case t.Executor == nil:
		return "This master has no command executor"
	default:
		return ""
	}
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
