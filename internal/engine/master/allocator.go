package master

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// allocator offers the nodes' unused resources to the frameworks in turn, and keeps
// the offers that are out.
type allocator struct {
	// address is where the agents' files are served.
	address mesos.Address
	newID   func(kind string) mesos.ID

	nodes []*node
	// frameworks starts with the one whose turn it is.
	frameworks []*framework
	suppressed map[*framework]bool
	filters    map[*framework][]filter
	offers     []*offer
}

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

func (a *allocator) addNode(n *node)           { a.nodes = append(a.nodes, n) }
func (a *allocator) addFramework(f *framework) { a.frameworks = append(a.frameworks, f) }
func (a *allocator) suppress(f *framework)     { a.suppressed[f] = true }

func (a *allocator) removeFramework(f *framework) {
	a.frameworks = slices.DeleteFunc(a.frameworks, func(other *framework) bool { return other == f })
}

// reset has the framework offered everything again.
func (a *allocator) reset(f *framework) {
	delete(a.suppressed, f)
	delete(a.filters, f)
}

func (a *allocator) filter(f *framework, s share, filters *scheduler.Filters) {
	seconds := cmp.Or(filters, &scheduler.Filters{RefuseSeconds: 5}).RefuseSeconds
	a.filters[f] = append(a.filters[f], filter{s, time.Now().Add(time.Duration(seconds * float64(time.Second)))})
}

// withdraw removes the offers that match, and returns them.
func (a *allocator) withdraw(match func(*offer) bool) []*offer { return extract(&a.offers, match) }

// take withdraws those of the ids that are the framework's.
func (a *allocator) take(f *framework, ids []mesos.ID) []*offer {
	return a.withdraw(func(o *offer) bool { return o.framework == f && slices.Contains(ids, o.id) })
}

func (a *allocator) rescind(match func(*offer) bool) {
	for _, o := range a.withdraw(match) {
		o.framework.stream.send(scheduler.Event{Type: scheduler.EventRescind, Rescind: scheduler.Rescind{OfferID: o.id}})
	}
}

func (a *allocator) allocate() {
	for _, n := range a.nodes {
		if changed := n.pollProvider(); changed {
			a.rescind(func(o *offer) bool { return o.node == n && slices.ContainsFunc(o.resources, isProvided) })
		}
	}
	for _, f := range slices.Clone(a.frameworks) {
		if f.stream == nil || a.suppressed[f] {
			continue
		}
		a.filters[f] = slices.DeleteFunc(a.filters[f], func(x filter) bool { return time.Now().After(x.until) })
		var made []mesos.Offer
		for _, n := range a.nodes {
			for _, role := range f.roles() {
				if o := (&offer{share: share{n, role, visible(a.unused(n), f.info, role)}, framework: f}); a.isWanted(o) {
					o.id = a.newID("O")
					a.offers = append(a.offers, o)
					made = append(made, o.wire(a.address))
				}
			}
		}
		if made != nil {
			f.stream.send(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: made}})
			a.removeFramework(f)
			a.addFramework(f)
		}
	}
}

func (a *allocator) unused(n *node) []mesos.Resource {
	used := a.allocated(n)
	for _, o := range a.offers {
		if o.node == n {
			used = append(used, o.resources...)
		}
	}
	left, _ := mesos.Subtract(n.total(), used)
	return left
}

// allocated is what the node's executors and tasks have.
func (a *allocator) allocated(n *node) (used []mesos.Resource) {
	for _, x := range n.executors {
		used = append(used, newFormat(x.info.Resources)...)
	}
	for _, f := range a.frameworks {
		for _, t := range f.tasks {
			if t.executor.node == n && !t.latest.Terminal() {
				used = append(used, t.resources...)
			}
		}
	}
	return used
}

func visible(resources []mesos.Resource, info mesos.FrameworkInfo, role string) []mesos.Resource {
	return slices.DeleteFunc(resources, func(r mesos.Resource) bool {
		return r.Revocable != nil && !info.Has(mesos.RevocableResources) ||
			r.ReservedFor() != mesos.Unreserved && !strings.HasPrefix(role+"/", r.ReservedFor()+"/")
	})
}

func (a *allocator) isWanted(o *offer) bool {
	switch {
	case o.node.unreachable, o.node.deactivated, mesos.Total(o.node.Resources, "gpus") > 0 && !o.framework.info.Has(mesos.GPUResources):
		return false
	case mesos.Total(o.resources, "cpus") < 0.01 && mesos.Total(o.resources, "mem") < 32:
		return false
	}
	return !slices.ContainsFunc(a.filters[o.framework], func(x filter) bool {
		_, within := mesos.Subtract(x.resources, o.resources)
		return x.node == o.node && x.role == o.role && within
	})
}

// wire writes an offer as its framework understands it.
func (o *offer) wire(files mesos.Address) mesos.Offer {
	f, n := o.framework, o.node
	out := mesos.Offer{
		ID: o.id, FrameworkID: f.info.ID, AgentID: n.info.ID, Hostname: n.Hostname, Attributes: n.info.Attributes,
		URL:       mesos.URL{Scheme: "http", Address: files, Path: "/agents/" + n.info.ID.Value},
		Resources: slices.Clone(o.resources), Unavailability: n.window,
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
	for _, x := range n.executors {
		if x.framework == f {
			out.ExecutorIDs = append(out.ExecutorIDs, x.info.ExecutorID)
		}
	}
	return out
}

// newFormat is how the master keeps resources: unallocated, with Reservations.
func newFormat(resources []mesos.Resource) []mesos.Resource {
	resources = slices.Clone(resources)
	for i := range resources {
		r := &resources[i]
		if cmp.Or(r.Role, mesos.Unreserved) != mesos.Unreserved && r.Reservations == nil {
			r.Reservations = []mesos.Reservation{{Type: mesos.ReservationStatic, Role: r.Role}}
		}
		r.Role, r.AllocationInfo = "", mesos.AllocationInfo{}
	}
	return resources
}

func oldFormat(resources []mesos.Resource) []mesos.Resource {
	resources = slices.Clone(resources)
	for i, r := range resources {
		resources[i].Role, resources[i].Reservations = r.ReservedFor(), nil
	}
	return resources
}
