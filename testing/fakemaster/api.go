package fakemaster

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/internal/mesos13"
)

const (
	heartbeat    = 15 * time.Second
	streamHeader = "Mesos-Stream-Id"
)

func (m *Master) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /version", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"version":%q}`, map[bool]string{false: "1.12.0", true: "1.3.2"}[m.opts.Mesos13])
	})
	mux.HandleFunc("POST /api/v1/scheduler", m.authenticated(m.serveScheduler))
	mux.HandleFunc("POST /agents/{id}/api/v1", m.authenticated(m.serveFile))
	return mux
}

func (m *Master) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		principal, given, _ := r.BasicAuth()
		if secret, known := m.opts.Secrets[principal]; len(m.opts.Secrets) > 0 && (!known || subtle.ConstantTimeCompare([]byte(given), []byte(secret)) != 1) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

func (m *Master) serveScheduler(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	m.mu.Lock()
	call, objection := m.parse(r, body)
	code, f := http.StatusBadRequest, m.framework(call.FrameworkID)
	select {
	case <-m.stop:
		code, objection = http.StatusServiceUnavailable, "No leader elected"
	default:
	}
	switch id := r.Header.Get(streamHeader); {
	case objection != "":
		m.refusals = append(m.refusals, objection)
	case call.Type == scheduler.CallSubscribe:
		m.calls[call.Type]++
		s := m.subscribe(call.Subscribe.FrameworkInfo)
		m.mu.Unlock()
		m.stream(w, r, s)
		return
	case f == nil:
		objection = "Framework cannot be found"
	case f.stream == nil:
		code, objection = http.StatusForbidden, "Framework is not subscribed"
	case id != f.stream.id:
		objection = fmt.Sprintf("The stream ID '%s' included in this request didn't match the stream ID currently associated with framework ID %s", id, f.info.ID.Value)
	default:
		code = http.StatusAccepted
		m.calls[call.Type]++
		m.carryOut(f, call)
	}
	m.mu.Unlock()
	w.WriteHeader(code)
	_, _ = io.WriteString(w, objection) // the scheduler may have hung up
}

func (m *Master) parse(r *http.Request, body []byte) (call scheduler.Call, objection string) {
	if err := json.Unmarshal(body, &call); err != nil {
		return call, "Failed to parse body into JSON: " + err.Error()
	}
	if m.opts.Mesos13 {
		if err := mesos13.Check(body); err != nil {
			return call, "Failed to convert JSON into Call protobuf: " + err.Error()
		}
	}
	const invalid = "Failed to validate scheduler::Call: "
	complete := map[scheduler.CallType]bool{
		scheduler.CallSubscribe: call.Subscribe != nil, scheduler.CallAccept: call.Accept != nil, scheduler.CallDecline: call.Decline != nil,
		scheduler.CallKill: call.Kill != nil, scheduler.CallAcknowledge: call.Acknowledge != nil, scheduler.CallReconcile: call.Reconcile != nil,
		scheduler.CallMessage: call.Message != nil, scheduler.CallRevive: true, scheduler.CallSuppress: true, scheduler.CallTeardown: true,
		scheduler.CallAcknowledgeOperation: call.AcknowledgeOperation != nil,
	}
	principal, _, authenticated := r.BasicAuth()
	switch subscribing, hasStream := call.Type == scheduler.CallSubscribe, r.Header.Get(streamHeader) != ""; {
	case !complete[call.Type]:
		return call, invalid + fmt.Sprintf("Expecting the field of '%s' to be present", call.Type)
	case subscribing && call.FrameworkID != call.Subscribe.FrameworkInfo.ID:
		return call, invalid + "'framework_id' differs from 'subscribe.framework_info.id'"
	case subscribing && authenticated && call.Subscribe.FrameworkInfo.Principal != principal:
		return call, invalid + "Authenticated principal '" + principal + "' does not match principal set in `FrameworkInfo`"
	case subscribing && hasStream:
		return call, "Subscribe calls should not include the 'Mesos-Stream-Id' header"
	case !subscribing && call.FrameworkID.Value == "":
		return call, invalid + "Expecting 'framework_id' to be present"
	case !subscribing && !hasStream:
		return call, "All non-subscribe calls should include the 'Mesos-Stream-Id' header"
	default:
		return call, ""
	}
}

func (m *Master) carryOut(f *framework, call scheduler.Call) {
	switch call.Type {
	case scheduler.CallAccept:
		m.accept(f, *call.Accept)
	case scheduler.CallDecline:
		for _, o := range m.takeOffers(f, call.Decline.OfferIDs) {
			f.refuse(o.share, call.Decline.Filters)
		}
	case scheduler.CallKill:
		m.kill(f, *call.Kill)
	case scheduler.CallAcknowledge:
		f.acknowledge(*call.Acknowledge)
	case scheduler.CallAcknowledgeOperation:
		if n := m.node(call.AcknowledgeOperation.AgentID); n != nil {
			n.host.AcknowledgeOperation(call.AcknowledgeOperation.UUID)
		}
	case scheduler.CallReconcile:
		m.reconcile(f, call.Reconcile.Tasks)
	case scheduler.CallMessage:
		if e := f.executor(call.Message.AgentID, call.Message.ExecutorID); e != nil && !e.node.unreachable {
			e.agent.Message(call.Message.Data)
		}
	case scheduler.CallRevive:
		f.suppressed, f.filters = false, nil
		m.allocate()
	case scheduler.CallSuppress:
		f.suppressed = true
	case scheduler.CallTeardown:
		m.remove(f)
	}
}

// stream writes a subscription's events, until either side ends it.
func (m *Master) stream(w http.ResponseWriter, r *http.Request, s *stream) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, f := range m.frameworks {
			if f.stream == s {
				m.disconnect(f)
			}
		}
	}()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(streamHeader, s.id)
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for events := []scheduler.Event(nil); ; {
		m.mu.Lock()
		events, s.queue = append(events, s.queue...), nil
		closed := s.closed
		m.mu.Unlock()
		for _, event := range events {
			if record, err := json.Marshal(event); err != nil || mesos.WriteRecord(w, record) != nil {
				return
			}
		}
		if http.NewResponseController(w).Flush() != nil || closed {
			return
		}
		select {
		case <-s.news:
			events = nil
		case <-beat.C:
			events = []scheduler.Event{{Type: scheduler.EventHeartbeat}}
		case <-r.Context().Done():
			return
		}
	}
}
