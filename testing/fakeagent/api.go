package fakeagent

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/internal/mesos13"
)

// process is the agent's name within its server.
const process = "slave(1)"

// reply is an answer other than a stream. The bodies are a real agent's.
type reply struct {
	code int
	body string
}

var accepted = reply{code: http.StatusAccepted}

func (a *Agent) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	a.mu.Lock()
	phase := a.phase
	if a.mu.Unlock(); phase == down {
		// The port stays bound, or another test could take it meanwhile.
		panic(http.ErrAbortHandler)
	} else if a.serveProvider(w, r, body, phase == recovering) {
		return
	}
	a.mu.Lock()
	call, answer := a.admit(r, body)
	e := a.executor
	if answer == accepted && call.Type == mesos.CallSubscribe {
		stream := a.subscribe(*call.Subscribe)
		a.mu.Unlock()
		a.stream(w, r, e, stream)
		return
	}
	if answer == accepted && call.Type == mesos.CallUpdate {
		a.update(call.Update.Status)
	} else if answer == accepted && call.Type == mesos.CallMessage {
		a.emit(Event{Message: call.Message})
	}
	a.mu.Unlock()
	w.WriteHeader(answer.code)
	_, _ = io.WriteString(w, answer.body) // the executor may have hung up
}

// admit makes a real agent's checks, in the same order.
func (a *Agent) admit(r *http.Request, body []byte) (call mesos.Call, answer reply) {
	const endpoint = "/api/v1/executor"
	_, overSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	switch path := r.URL.Path; {
	case overSocket && path != "/"+process+endpoint:
		return call, reply{code: http.StatusForbidden}
	case path != endpoint && path != "/"+process+endpoint:
		return call, reply{code: http.StatusNotFound}
	case a.opts.Token != "" && r.Header.Get("Authorization") != "Bearer "+a.opts.Token:
		return call, reply{code: http.StatusUnauthorized}
	case a.phase == recovering || a.phase == down:
		return call, reply{http.StatusServiceUnavailable, "Agent has not finished recovery"}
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
	if a.opts.Mesos13 {
		if err := mesos13.Check(body); err != nil {
			return call, reply{http.StatusBadRequest, "Failed to convert JSON into Call protobuf: " + err.Error()}
		}
	}
	if objection := validateCall(call); objection != "" {
		return call, reply{http.StatusBadRequest, "Failed to validate Executor::Call: " + objection}
	}
	switch {
	case call.Type == mesos.CallHeartbeat:
		return call, accepted
	case call.FrameworkID != a.framework.ID:
		return call, reply{http.StatusBadRequest, "Framework cannot be found"}
	case a.executor == nil || call.ExecutorID.Value != a.opts.ExecutorID:
		return call, reply{http.StatusBadRequest, "Executor cannot be found"}
	case call.Type != mesos.CallSubscribe && a.executor.subscriptions == 0:
		return call, reply{http.StatusForbidden, "Executor is not subscribed"}
	}
	return call, accepted
}

func validateCall(call mesos.Call) string {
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

// update acknowledges a status, unless its task was never launched, and passes
// it on, unless it has done so before. It returns what it passed on.
func (a *Agent) update(status mesos.TaskStatus) *mesos.TaskStatus {
	e := a.executor
	_, known := e.tasks[status.TaskID]
	if known && e.stream != nil {
		a.send(mesos.Event{Type: mesos.EventAcknowledged, Acknowledged: mesos.Acknowledged{TaskID: status.TaskID, UUID: status.UUID}})
	}
	if e.seen[string(status.UUID)] {
		return nil
	}
	e.seen[string(status.UUID)] = true
	if e.isLive(status.TaskID) {
		e.tasks[status.TaskID] = status.State
	}
	if a.draining && (status.State == mesos.TaskKilling || status.State == mesos.TaskKilled) {
		status.Reason = mesos.ReasonAgentDraining
	}
	status.AgentID, status.ExecutorID = a.id, mesos.ID{Value: a.opts.ExecutorID}
	a.emit(Event{Update: &status})
	return &status
}

// subscribe replaces the executor's stream, and catches up on what it brings.
func (a *Agent) subscribe(missed mesos.Subscribe) <-chan struct{} {
	e := a.executor
	e.unsubscribe()
	e.stream = make(chan struct{})
	e.subscriptions++

	e.queue = slices.Insert(e.queue, 0, mesos.Event{Type: mesos.EventSubscribed, Subscribed: mesos.Subscribed{
		ExecutorInfo: e.info, FrameworkInfo: a.framework, AgentInfo: a.opts.Info,
	}})
	repeated := map[mesos.ID]bool{}
	for _, u := range missed.UnacknowledgedUpdates {
		// A real agent forwards each task's first at once, and again when it
		// has found the master.
		if status := a.update(u.Status); status != nil && !repeated[status.TaskID] {
			repeated[status.TaskID] = true
			a.emit(Event{Update: status})
		}
	}
	for _, id := range e.liveTasks() {
		if e.tasks[id] == mesos.TaskStaging && e.queuedLaunch(id) < 0 && !hasTask(missed.UnacknowledgedTasks, id) {
			a.decide(id, mesos.SourceAgent, a.framework.DroppedState(), mesos.ReasonAgentRestarted, "Task launched during agent restart")
		}
	}
	// An executor whose first tasks were all killed has nothing to wait for.
	if e.subscriptions == 1 && len(e.liveTasks()) == 0 {
		a.shutDown()
	} else if slices.ContainsFunc(e.queue, func(event mesos.Event) bool { return len(event.Tasks()) > 0 }) {
		a.publish()
	}
	return e.stream
}

// stream writes the executor's queue to it, until the stream is cut.
func (a *Agent) stream(w http.ResponseWriter, r *http.Request, e *executor, stream <-chan struct{}) {
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if e.stream == stream {
			e.unsubscribe()
		}
	}()
	w.Header().Set("Content-Type", "application/json")
	for {
		var events []mesos.Event
		a.mu.Lock()
		if e.stream == stream && e.publishing == 0 {
			events, e.queue = e.queue, nil
		}
		news := a.news
		a.mu.Unlock()

		if !writeRecords(w, events) {
			return
		}
		select {
		case <-news:
		case <-stream:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func writeRecords[Event any](w http.ResponseWriter, events []Event) (ok bool) {
	for _, event := range events {
		if record, err := json.Marshal(event); err != nil || mesos.WriteRecord(w, record) != nil {
			return false
		}
	}
	return http.NewResponseController(w).Flush() == nil
}
