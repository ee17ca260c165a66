package fakemaster

import (
	"cmp"
	"crypto/rand"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

type framework struct {
	info mesos.FrameworkInfo
	// stream is nil while it has no scheduler.
	stream       *stream
	disconnected time.Time
	suppressed   bool
	filters      []filter
	tasks        map[mesos.ID]*task
	executors    []*executor
}

// stream is what one subscription has yet to be sent.
type stream struct {
	id     string
	queue  []scheduler.Event
	news   chan struct{}
	closed bool
}

func (s *stream) send(event scheduler.Event) {
	if s != nil {
		s.queue = append(s.queue, event)
		s.poke()
	}
}

func (s *stream) poke() {
	select {
	case s.news <- struct{}{}:
	default:
	}
}

func (s *stream) fail(message string) {
	s.send(scheduler.Event{Type: scheduler.EventError, Error: scheduler.MasterError{Message: message}})
	s.closed = true
}

func (f *framework) roles() []string {
	if f.info.Has(mesos.MultiRole) {
		return f.info.Roles
	}
	return []string{cmp.Or(f.info.Role, mesos.Unreserved)}
}

func (m *Master) framework(id mesos.ID) *framework {
	if i := slices.IndexFunc(m.frameworks, func(f *framework) bool { return f.info.ID == id }); i >= 0 {
		return m.frameworks[i]
	}
	return nil
}

// subscribe takes an id that it has never seen, as a new master does.
func (m *Master) subscribe(info mesos.FrameworkInfo) *stream {
	s := &stream{id: rand.Text(), news: make(chan struct{}, 1)}
	switch {
	case slices.Contains(m.removed, info.ID):
		s.fail("Framework has been removed")
		return s
	case len(info.Roles) > 0 && !info.Has(mesos.MultiRole):
		s.fail("'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable")
		return s
	case info.ID.Value == "":
		info.ID = m.newID("F")
	}
	f := m.framework(info.ID)
	if f == nil {
		f = &framework{tasks: map[mesos.ID]*task{}}
		m.frameworks = append(m.frameworks, f)
	} else if f.stream != nil {
		f.stream.fail("Framework failed over")
		m.disconnect(f)
	}
	f.info, f.stream, f.suppressed = info, s, false
	s.send(scheduler.Event{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: info.ID, HeartbeatIntervalSeconds: heartbeat.Seconds()}})
	s.send(scheduler.Event{Type: scheduler.EventHeartbeat})
	for _, t := range f.tasks {
		f.deliver(t)
	}
	return s
}

func (m *Master) disconnect(f *framework) {
	if s := f.stream; s != nil {
		s.closed, f.stream, f.disconnected, f.filters = true, nil, time.Now(), nil
		s.poke()
		m.offers = slices.DeleteFunc(m.offers, func(o *offer) bool { return o.framework == f })
	}
}

func (m *Master) remove(f *framework) {
	m.disconnect(f)
	m.removed = append(m.removed, f.info.ID)
	m.frameworks = slices.DeleteFunc(m.frameworks, func(other *framework) bool { return other == f })
	for _, e := range f.executors {
		m.workers.Go(func() { _ = e.agent.Close() }) // its listener is all that could fail
	}
}
