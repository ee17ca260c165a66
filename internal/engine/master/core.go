package master

import (
	"cmp"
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

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// core carries out the calls of frameworks.
type core struct {
	opts    *Options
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

// startCore takes the address at which the agents' files are served.
func startCore(address mesos.Address, opts *Options) *core {
	c := &core{opts: opts, frameworks: map[mesos.ID]*framework{}, nodes: map[mesos.ID]*node{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	prefix, serial := strings.ToLower(rand.Text()[:8]), 0
	c.newID = func(kind string) mesos.ID {
		serial++
		return mesos.ID{Value: fmt.Sprintf("%s-%s%d", prefix, kind, serial)}
	}
	c.allocator = &allocator{address: address, newID: c.newID, suppressed: map[*framework]bool{}, filters: map[*framework][]filter{}}
	c.workers.Go(c.tick)
	return c
}

func (c *core) tick() {
	for ticks := time.Tick(c.opts.AllocationInterval); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticks:
		}
		c.mu.Lock()
		for _, f := range c.frameworks {
			if f.stream == nil && time.Since(f.disconnected).Seconds() >= f.info.FailoverTimeout {
				c.remove(f)
			}
		}
		c.allocator.allocate()
		c.mu.Unlock()
	}
}

// close removes every framework, closes the server and the agents, and waits for the workers.
func (c *core) close(server io.Closer) error {
	c.mu.Lock()
	if c.ctx.Err() != nil {
		c.mu.Unlock()
		return errors.New("the master was closed twice")
	}
	c.stop()
	for _, f := range c.frameworks {
		c.remove(f)
	}
	nodes := c.allocator.nodes
	c.mu.Unlock()
	err := server.Close()
	for _, n := range nodes {
		err = errors.Join(err, n.host.Close())
	}
	c.workers.Wait()
	return err
}

func (c *core) addNode(n *node) (id mesos.ID, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n.info.ID = cmp.Or(n.ID, c.newID("S"))
	if n.host, err = agent.Start(n.agentOptions(hostCheckpoint)); err != nil {
		return id, err
	}
	c.nodes[n.info.ID] = n
	c.allocator.addNode(n)
	c.follow(n.host, func(event agent.Event) {
		if f := c.frameworks[event.Operation.Framework]; f != nil && !n.unreachable {
			f.tellOperation(event.Operation.Status)
		}
	})
	return n.info.ID, c.recoverExecutors(n)
}

// follow handles an agent's events under the lock, until that agent is closed.
func (c *core) follow(from *agent.Agent, handle func(agent.Event)) {
	c.workers.Go(func() {
		for event := range from.TakeEvents() {
			c.mu.Lock()
			handle(event)
			c.mu.Unlock()
		}
	})
}

// locate returns an agent's folder, and the real path of a file there.
func (c *core) locate(id mesos.ID, path string) (workDir, file string, reachable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.nodes[id]; n != nil && !n.unreachable {
		return n.WorkDir, n.resolve(path), true
	}
	return "", "", false
}

// receive carries out a call, unless it is malformed. It returns the stream of a
// new subscription, or else the HTTP status and any objection.
func (c *core) receive(call scheduler.Call, streamID, malformed string) (events *stream, code int, objection string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	code, objection = http.StatusBadRequest, malformed
	if c.ctx.Err() != nil {
		code, objection = http.StatusServiceUnavailable, "No leader elected"
	}
	switch f := c.frameworks[call.FrameworkID]; {
	case objection != "":
		c.opts.Refused(objection)
		return nil, code, objection
	case call.Type == scheduler.CallSubscribe:
		events = c.subscribe(call.Subscribe.FrameworkInfo)
	case f == nil:
		return nil, code, "Framework cannot be found"
	case f.stream == nil:
		return nil, http.StatusForbidden, "Framework is not subscribed"
	case streamID != f.stream.id:
		return nil, code, fmt.Sprintf("The stream ID '%s' included in this request didn't match the stream ID currently associated with framework ID %s", streamID, f.info.ID.Value)
	default:
		c.carryOut(f, call)
	}
	c.opts.Accepted(call.Type)
	return events, http.StatusAccepted, ""
}

func (c *core) carryOut(f *framework, call scheduler.Call) {
	switch call.Type {
	case scheduler.CallAccept:
		c.accept(f, *call.Accept)
	case scheduler.CallDecline:
		for _, o := range c.allocator.take(f, call.Decline.OfferIDs) {
			c.allocator.filter(f, o.share, call.Decline.Filters)
		}
	case scheduler.CallKill:
		f.kill(*call.Kill, c.nodes)
	case scheduler.CallAcknowledge:
		f.acknowledge(*call.Acknowledge)
	case scheduler.CallAcknowledgeOperation:
		if n := c.nodes[call.AcknowledgeOperation.AgentID]; n != nil {
			n.host.AcknowledgeOperation(call.AcknowledgeOperation.UUID)
		}
	case scheduler.CallReconcile:
		f.reconcile(call.Reconcile.Tasks, c.nodes)
	case scheduler.CallMessage:
		if n := c.nodes[call.Message.AgentID]; n != nil && !n.unreachable {
			if x := n.executor(f, call.Message.ExecutorID); x != nil {
				x.agent.Message(call.Message.Data)
			}
		}
	case scheduler.CallRevive:
		c.allocator.reset(f)
		c.allocator.allocate()
	case scheduler.CallSuppress:
		c.allocator.suppress(f)
	case scheduler.CallTeardown:
		c.remove(f)
	}
}

// subscribe takes an id that it has never seen, as a new master does.
func (c *core) subscribe(info mesos.FrameworkInfo) *stream {
	s := &stream{id: rand.Text(), news: make(chan struct{}, 1)}
	switch {
	case slices.Contains(c.removed, info.ID):
		s.fail("Framework has been removed")
		return s
	case len(info.Roles) > 0 && !info.Has(mesos.MultiRole):
		s.fail("'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable")
		return s
	case info.ID.Value == "":
		info.ID = c.newID("F")
	}
	f := c.findOrAdd(info)
	if f.stream != nil {
		f.stream.fail("Framework failed over")
		c.disconnect(f)
	}
	f.connect(info, s)
	c.allocator.allocate()
	return s
}

func (c *core) findOrAdd(info mesos.FrameworkInfo) *framework {
	if c.frameworks[info.ID] == nil {
		c.frameworks[info.ID] = &framework{info: info, disconnected: time.Now(), tasks: map[mesos.ID]*task{}}
		c.allocator.addFramework(c.frameworks[info.ID])
	}
	return c.frameworks[info.ID]
}

func (c *core) unsubscribe(s *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.frameworks {
		if f.stream == s {
			c.disconnect(f)
		}
	}
}

func (c *core) disconnect(f *framework) {
	f.disconnect()
	c.allocator.reset(f)
	c.allocator.withdraw(func(o *offer) bool { return o.framework == f })
}

func (c *core) remove(f *framework) {
	c.disconnect(f)
	c.removed = append(c.removed, f.info.ID)
	delete(c.frameworks, f.info.ID)
	c.allocator.removeFramework(f)
	for _, n := range c.nodes {
		c.closeExecutors(n, func(x *executor) bool { return x.framework == f })
	}
}

func (c *core) closeExecutors(n *node, match func(*executor) bool) {
	for _, x := range extract(&n.executors, match) {
		c.workers.Go(func() { _ = x.agent.Close() }) // its listener is all that could fail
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
