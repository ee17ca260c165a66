package fakemaster

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// share is resources of one agent, under one role.
type share struct {
	node      *node
	role      string
	resources []mesos.Resource
}

type offer struct {
	share
	id        mesos.ID
	framework *framework
}

// filter holds back any offer that has nothing more than its share.
type filter struct {
	share
	until time.Time
}

func (f *framework) refuse(s share, filters *scheduler.Filters) {
	seconds := cmp.Or(filters, &scheduler.Filters{RefuseSeconds: 5}).RefuseSeconds
	f.filters = append(f.filters, filter{s, time.Now().Add(time.Duration(seconds * float64(time.Second)))})
}

func (m *Master) rescind(match func(*offer) bool) {
	m.offers = slices.DeleteFunc(m.offers, func(o *offer) bool {
		if match(o) {
			o.framework.stream.send(scheduler.Event{Type: scheduler.EventRescind, Rescind: scheduler.Rescind{OfferID: o.id}})
		}
		return match(o)
	})
}

func (m *Master) allocate() {
	for _, n := range m.nodes {
		m.hearProvider(n)
	}
	for _, f := range slices.Clone(m.frameworks) {
		if f.stream == nil || f.suppressed {
			continue
		}
		f.filters = slices.DeleteFunc(f.filters, func(x filter) bool { return time.Now().After(x.until) })
		var made []mesos.Offer
		for _, n := range m.nodes {
			for _, role := range f.roles() {
				if s := (share{n, role, f.visible(m.unused(n), role)}); f.wants(s) {
					o := &offer{s, m.newID("O"), f}
					m.offers, made = append(m.offers, o), append(made, m.wire(o))
				}
			}
		}
		if made != nil {
			f.stream.send(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: made}})
			m.frameworks = append(slices.DeleteFunc(m.frameworks, func(other *framework) bool { return other == f }), f)
		}
	}
}

func (m *Master) unused(n *node) []mesos.Resource {
	var used []mesos.Resource
	for _, o := range m.offers {
		if o.node == n {
			used = append(used, o.resources...)
		}
	}
	for _, f := range m.frameworks {
		for _, e := range f.executors {
			if e.node == n {
				used = append(used, newFormat(e.info.Resources)...)
			}
		}
		for _, t := range f.tasks {
			if t.executor.node == n && !t.latest.Terminal() {
				used = append(used, t.resources...)
			}
		}
	}
	left, _ := mesos.Subtract(mesos.Add(newFormat(n.Resources), n.provided), used)
	return left
}

func (f *framework) visible(resources []mesos.Resource, role string) []mesos.Resource {
	return slices.DeleteFunc(resources, func(r mesos.Resource) bool {
		return r.Revocable != nil && !f.info.Has(mesos.RevocableResources) ||
			r.ReservedFor() != mesos.Unreserved && !strings.HasPrefix(role+"/", r.ReservedFor()+"/")
	})
}

func (f *framework) wants(s share) bool {
	switch {
	case s.node.unreachable, mesos.Total(s.node.Resources, "gpus") > 0 && !f.info.Has(mesos.GPUResources):
		return false
	case mesos.Total(s.resources, "cpus") < 0.01 && mesos.Total(s.resources, "mem") < 32:
		return false
	}
	return !slices.ContainsFunc(f.filters, func(x filter) bool {
		_, within := mesos.Subtract(x.resources, s.resources)
		return x.node == s.node && x.role == s.role && within
	})
}

// wire writes an offer as its framework understands it.
func (m *Master) wire(o *offer) mesos.Offer {
	f, n := o.framework, o.node
	address, _ := m.listener.Addr().(*net.TCPAddr)
	out := mesos.Offer{
		ID: o.id, FrameworkID: f.info.ID, AgentID: n.info.ID, Hostname: n.Hostname, Attributes: n.info.Attributes,
		URL:       mesos.URL{Scheme: "http", Address: mesos.Address{IP: address.IP.String(), Port: address.Port}, Path: "/agents/" + n.info.ID.Value},
		Resources: slices.Clone(o.resources),
	}
	if !f.info.Has(mesos.ReservationRefinement) {
		out.Resources = oldFormat(out.Resources)
	}
	if f.info.Has(mesos.MultiRole) {
		out.AllocationInfo.Role = o.role
		for i := range out.Resources {
			out.Resources[i].AllocationInfo = out.AllocationInfo
		}
	}
	for _, e := range f.executors {
		if e.node == n {
			out.ExecutorIDs = append(out.ExecutorIDs, e.info.ExecutorID)
		}
	}
	return out
}

// takeOffers removes those of the ids that are the framework's, and returns them.
func (m *Master) takeOffers(f *framework, ids []mesos.ID) (taken []*offer) {
	m.offers = slices.DeleteFunc(m.offers, func(o *offer) bool {
		named := o.framework == f && slices.Contains(ids, o.id)
		if named {
			taken = append(taken, o)
		}
		return named
	})
	return taken
}
