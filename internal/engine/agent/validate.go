package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
)

// This file has the checks that only refuse what Mesos would, in its words.

// checkLaunch returns the master's objection to a launch, or "".
func checkLaunch(kind mesos.EventType, tasks []mesos.TaskInfo, info mesos.ExecutorInfo, e *executor) string {
	if kind == mesos.EventLaunch && tasks[0].Command != nil {
		return "Task should have at least one (but not both) of CommandInfo or ExecutorInfo present"
	}
	if e != nil && !reflect.DeepEqual(info, e.info) {
		return "ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID."
	}
	for i, task := range tasks {
		if e != nil && e.isLive(task.TaskID) || hasTask(tasks[:i], task.TaskID) {
			return "Task has duplicate ID: " + task.TaskID.Value
		}
	}
	return ""
}

// checkRequest makes a real agent's checks of an executor's request, in the same order.
func checkRequest(opts *Options, r *http.Request, body []byte, online bool) (call mesos.Call, answer reply) {
	const endpoint = "/api/v1/executor"
	_, overSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	switch path := r.URL.Path; {
	case overSocket && path != "/"+process+endpoint:
		return call, reply{code: http.StatusForbidden}
	case path != endpoint && path != "/"+process+endpoint:
		return call, reply{code: http.StatusNotFound}
	case opts.Token != "" && r.Header.Get("Authorization") != "Bearer "+opts.Token:
		return call, reply{code: http.StatusUnauthorized}
	case !online:
		return call, stillRecovering
	case r.Method != http.MethodPost:
		return call, reply{code: http.StatusMethodNotAllowed}
	case r.Header.Get("Content-Type") == "":
		return call, reply{http.StatusBadRequest, "Expecting 'Content-Type' to be present"}
	case r.Header.Get("Content-Type") != "application/json":
		return call, reply{http.StatusUnsupportedMediaType, "Expecting 'Content-Type' of application/json"}
	}
	if err := json.Unmarshal(body, &call); err != nil {
		return call, reply{http.StatusBadRequest, "Failed to parse body into JSON: " + err.Error()}
	}
	if opts.Mesos13 != nil {
		if err := opts.Mesos13(body); err != nil {
			return call, reply{http.StatusBadRequest, "Failed to convert JSON into Call protobuf: " + err.Error()}
		}
	}
	if objection := checkCall(call); objection != "" {
		return call, reply{http.StatusBadRequest, "Failed to validate Executor::Call: " + objection}
	}
	return call, accepted
}

func checkCall(call mesos.Call) string {
	missing := func(field string) string { return fmt.Sprintf("Expecting '%s' to be present", field) }
	switch {
	case !slices.Contains([]mesos.CallType{mesos.CallSubscribe, mesos.CallUpdate, mesos.CallMessage, mesos.CallHeartbeat}, call.Type):
		return missing("type")
	case call.ExecutorID.Value == "":
		return missing("executor_id")
	case call.FrameworkID.Value == "":
		return missing("framework_id")
	case call.Type == mesos.CallSubscribe && call.Subscribe == nil:
		return missing("subscribe")
	case call.Type == mesos.CallMessage && call.Message == nil:
		return missing("message")
	case call.Type != mesos.CallUpdate:
		return ""
	case call.Update == nil:
		return missing("update")
	}
	sender := fmt.Sprintf("executor %s of framework %s", call.ExecutorID.Value, call.FrameworkID.Value)
	switch status := call.Update.Status; {
	case status.TaskID.Value == "":
		return missing("task_id")
	case !status.State.Terminal() && !slices.Contains([]mesos.TaskState{mesos.TaskStaging, mesos.TaskStarting, mesos.TaskRunning, mesos.TaskKilling}, status.State):
		return missing("state")
	case status.UUID == nil:
		return missing("uuid")
	case len(status.UUID) != 16 || status.UUID[6]>>4 < 1 || status.UUID[6]>>4 > 5:
		return "Not a valid UUID"
	case status.ExecutorID.Value != "" && status.ExecutorID != call.ExecutorID:
		return fmt.Sprintf("ExecutorID in Call: %s does not match ExecutorID in TaskStatus: %s", call.ExecutorID.Value, status.ExecutorID.Value)
	case status.Source != mesos.SourceExecutor:
		return "Received Call from " + sender + " with invalid source, expecting 'SOURCE_EXECUTOR'"
	case status.State == mesos.TaskStaging:
		return "Received TASK_STAGING from " + sender + " which is not allowed"
	default:
		return ""
	}
}

// checkProviderCall makes a real agent's checks, in the same order. s is nil if none is subscribed.
func checkProviderCall(call provider.Call, stream string, s *subscriber) (objection string) {
	complete := map[provider.CallType]bool{
		provider.CallState:           call.State != nil && call.State.Version.Value != nil,
		provider.CallPublished:       call.Published != nil,
		provider.CallOperationStatus: call.OperationStatus != nil,
	}
	switch {
	case !complete[call.Type] || call.ProviderID.Value == "":
		return fmt.Sprintf("Failed to validate resource_provider::Call: Expecting the fields of '%s' to be present", call.Type)
	case s == nil || s.info.ID != call.ProviderID:
		return "Resource provider is not subscribed"
	case call.State != nil && slices.ContainsFunc(call.State.Resources, func(r mesos.Resource) bool { return r.ProviderID != s.info.ID }):
		return "Inconsistent call: Inconsistent resource provider ID in 'update_state'"
	case call.OperationStatus != nil && call.OperationStatus.Status.ProviderID != s.info.ID:
		return "Inconsistent call: Inconsistent resource provider ID in 'update_operation_status'"
	case stream != s.streamID:
		return fmt.Sprintf("The stream ID '%s' included in this request didn't match the stream ID currently associated with  resource provider ID %s", stream, s.info.ID.Value)
	default:
		return ""
	}
}

// crash notes where a real Mesos would have, and drops the provider as that would.
func (p *providers) crash(format string, args ...any) {
	p.crashes = append(p.crashes, fmt.Errorf("a real Mesos would have crashed: "+format, args...))
	p.drop(p.current)
}

func (p *providers) crashed() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return errors.Join(p.crashes...)
}
