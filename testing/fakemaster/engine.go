package fakemaster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

const allocationInterval = 20 * time.Millisecond

// checker is asked about each call and each launch, and told what became of them.
// An objection is Mesos' own text, or "".
type checker interface {
	checkCall(r *http.Request, body []byte, call scheduler.Call) (objection string)
	checkLaunch(f *framework, s share, l launch) (objection string)
	accepted(kind scheduler.CallType)
	refused(objection string)
}

// engine is a working master. It causes no faults, and itself refuses only what a
// correct scheduler can run into, such as a stale offer. The rest is for its checker.
type engine struct {
	checker checker
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	// mu guards these, and all that they point to.
	mu         sync.Mutex
	newID      func(kind string) mesos.ID
	frameworks map[mesos.ID]*framework
	removed    []mesos.ID
	nodes      map[mesos.ID]*node
	allocator  *allocator
}

// startEngine takes the address at which the agents' files are served.
func startEngine(address mesos.Address, c checker) *engine {
	e := &engine{checker: c, frameworks: map[mesos.ID]*framework{}, nodes: map[mesos.ID]*node{}}
	e.ctx, e.stop = context.WithCancel(context.Background())
	prefix, serial := strings.ToLower(rand.Text()[:8]), 0
	e.newID = func(kind string) mesos.ID {
		serial++
		return mesos.ID{Value: fmt.Sprintf("%s-%s%d", prefix, kind, serial)}
	}
	e.allocator = &allocator{address: address, newID: e.newID, suppressed: map[*framework]bool{}, filters: map[*framework][]filter{}}
	e.workers.Go(e.tick)
	return e
}

func (e *engine) tick() {
	for ticks := time.Tick(allocationInterval); ; {
		select {
		case <-e.ctx.Done():
			return
		case <-ticks:
		}
		e.mu.Lock()
		for _, f := range e.frameworks {
			if f.stream == nil && time.Since(f.disconnected).Seconds() >= f.info.FailoverTimeout {
				e.remove(f)
			}
		}
		e.allocator.allocate()
		e.mu.Unlock()
	}
}

// close removes every framework, closes the server and the agents, and waits for the workers.
func (e *engine) close(server io.Closer) error {
	e.mu.Lock()
	if e.ctx.Err() != nil {
		e.mu.Unlock()
		return errors.New("fakemaster: closed twice")
	}
	e.stop()
	for _, f := range e.frameworks {
		e.remove(f)
	}
	nodes := e.allocator.nodes
	e.mu.Unlock()
	err := server.Close()
	for _, n := range nodes {
		err = errors.Join(err, n.host.Close())
	}
	e.workers.Wait()
	return err
}

func (e *engine) addNode(n *node) (id mesos.ID, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	n.info.ID = e.newID("S")
	if n.host, err = fakeagent.Start(fakeagent.Options{WorkDir: n.WorkDir, Info: n.info, Mesos13: n.legacy}); err != nil {
		return id, err
	}
	e.nodes[n.info.ID] = n
	e.allocator.addNode(n)
	e.follow(n.host, func(event fakeagent.Event) {
		if f := e.frameworks[event.Operation.Framework]; f != nil && !n.unreachable {
			f.tellOperation(event.Operation.Status)
		}
	})
	return n.info.ID, nil
}

// follow handles an agent's events under the lock, until that agent is closed.
func (e *engine) follow(agent *fakeagent.Agent, handle func(fakeagent.Event)) {
	e.workers.Go(func() {
		for event := range agent.Events(context.Background()) {
			e.mu.Lock()
			handle(event)
			e.mu.Unlock()
		}
	})
}

// locate returns an agent's folder, and the real path of a file there.
func (e *engine) locate(agent mesos.ID, path string) (workDir, file string, reachable bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if n := e.nodes[agent]; n != nil && !n.unreachable {
		return n.WorkDir, n.resolve(path), true
	}
	return "", "", false
}

// receive carries out a call, unless it is malformed. It returns the stream of a
// new subscription, or else the HTTP status and any objection.
func (e *engine) receive(call scheduler.Call, streamID, malformed string) (events *stream, code int, objection string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	code, objection = http.StatusBadRequest, malformed
	if e.ctx.Err() != nil {
		code, objection = http.StatusServiceUnavailable, "No leader elected"
	}
	switch f := e.frameworks[call.FrameworkID]; {
	case objection != "":
		e.checker.refused(objection)
		return nil, code, objection
	case call.Type == scheduler.CallSubscribe:
		events = e.subscribe(call.Subscribe.FrameworkInfo)
	case f == nil:
		return nil, code, "Framework cannot be found"
	case f.stream == nil:
		return nil, http.StatusForbidden, "Framework is not subscribed"
	case streamID != f.stream.id:
		return nil, code, fmt.Sprintf("The stream ID '%s' included in this request didn't match the stream ID currently associated with framework ID %s", streamID, f.info.ID.Value)
	default:
		e.carryOut(f, call)
	}
	e.checker.accepted(call.Type)
	return events, http.StatusAccepted, ""
}

func (e *engine) carryOut(f *framework, call scheduler.Call) {
	switch call.Type {
	case scheduler.CallAccept:
		e.accept(f, *call.Accept)
	case scheduler.CallDecline:
		for _, o := range e.allocator.take(f, call.Decline.OfferIDs) {
			e.allocator.filter(f, o.share, call.Decline.Filters)
		}
	case scheduler.CallKill:
		f.kill(*call.Kill, e.nodes)
	case scheduler.CallAcknowledge:
		f.acknowledge(*call.Acknowledge)
	case scheduler.CallAcknowledgeOperation:
		if n := e.nodes[call.AcknowledgeOperation.AgentID]; n != nil {
			n.host.AcknowledgeOperation(call.AcknowledgeOperation.UUID)
		}
	case scheduler.CallReconcile:
		f.reconcile(call.Reconcile.Tasks, e.nodes)
	case scheduler.CallMessage:
		if n := e.nodes[call.Message.AgentID]; n != nil && !n.unreachable {
			if x := n.executor(f, call.Message.ExecutorID); x != nil {
				x.agent.Message(call.Message.Data)
			}
		}
	case scheduler.CallRevive:
		e.allocator.reset(f)
		e.allocator.allocate()
	case scheduler.CallSuppress:
		e.allocator.suppress(f)
	case scheduler.CallTeardown:
		e.remove(f)
	}
}

// subscribe takes an id that it has never seen, as a new master does.
func (e *engine) subscribe(info mesos.FrameworkInfo) *stream {
	s := &stream{id: rand.Text(), news: make(chan struct{}, 1)}
	switch {
	case slices.Contains(e.removed, info.ID):
		s.fail("Framework has been removed")
		return s
	case len(info.Roles) > 0 && !info.Has(mesos.MultiRole):
		s.fail("'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable")
		return s
	case info.ID.Value == "":
		info.ID = e.newID("F")
	}
	f := e.frameworks[info.ID]
	if f == nil {
		f = &framework{tasks: map[mesos.ID]*task{}}
		e.frameworks[info.ID] = f
		e.allocator.addFramework(f)
	} else if f.stream != nil {
		f.stream.fail("Framework failed over")
		e.disconnect(f)
	}
	f.connect(info, s)
	return s
}

func (e *engine) unsubscribe(s *stream) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, f := range e.frameworks {
		if f.stream == s {
			e.disconnect(f)
		}
	}
}

func (e *engine) disconnect(f *framework) {
	f.disconnect()
	e.allocator.reset(f)
	e.allocator.withdraw(func(o *offer) bool { return o.framework == f })
}

func (e *engine) remove(f *framework) {
	e.disconnect(f)
	e.removed = append(e.removed, f.info.ID)
	delete(e.frameworks, f.info.ID)
	e.allocator.removeFramework(f)
	for _, n := range e.nodes {
		e.closeExecutors(n, func(x *executor) bool { return x.framework == f })
	}
}

func (e *engine) closeExecutors(n *node, match func(*executor) bool) {
	for _, x := range extract(&n.executors, match) {
		e.workers.Go(func() { _ = x.agent.Close() }) // its listener is all that could fail
	}
}

// extract removes the elements that match from a list, and returns them.
func extract[T any](list *[]T, match func(T) bool) (removed []T) {
	*list = slices.DeleteFunc(*list, func(element T) bool {
		if match(element) {
			removed = append(removed, element)
		}
		return match(element)
	})
	return removed
}
