package framework

import (
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// offer is all that is in hand of one agent under one role. Mesos sends a second
// part when something is freed while the first is on its way.
type offer struct {
	role  string
	parts []mesos.Offer
	// resources shrink as tasks are put on it.
	resources []mesos.Resource
	tasks     []mesos.TaskInfo
}

func (a *agent) take(part mesos.Offer) *offer {
	role := part.AllocationInfo.Role
	i := slices.IndexFunc(a.offers, func(o *offer) bool { return o.role == role })
	if i < 0 {
		i, a.offers = len(a.offers), append(a.offers, &offer{role: role})
	}
	o := a.offers[i]
	o.parts, o.resources = append(o.parts, part), mesos.Add(o.resources, part.Resources)
	a.spare[role] = o.resources
	return o
}

// rescind leaves an offer that has a task already: the master's refusal will
// account for that.
func (a *agent) rescind(id mesos.ID) {
	a.offers = slices.DeleteFunc(a.offers, func(o *offer) bool {
		if i := slices.IndexFunc(o.parts, func(part mesos.Offer) bool { return part.ID == id }); i >= 0 && o.tasks == nil {
			o.resources, _ = mesos.Subtract(o.resources, o.parts[i].Resources)
			o.parts = slices.Delete(o.parts, i, i+1)
		}
		return len(o.parts) == 0
	})
}

// answer holds back nothing. While a framework sits on an offer, nobody sees
// the rest of that agent whole.
func (o *offer) answer() scheduler.Call {
	var ids []mesos.ID
	for _, part := range o.parts {
		ids = append(ids, part.ID)
	}
	filters := &scheduler.Filters{RefuseSeconds: refusal.Seconds()}
	if len(o.tasks) == 0 {
		return scheduler.Call{Type: scheduler.CallDecline, Decline: &scheduler.Decline{OfferIDs: ids, Filters: filters}}
	}
	launch := scheduler.Operation{Type: scheduler.OperationLaunch, Launch: scheduler.Launch{TaskInfos: o.tasks}}
	return scheduler.Call{Type: scheduler.CallAccept, Accept: &scheduler.Accept{OfferIDs: ids, Operations: []scheduler.Operation{launch}, Filters: filters}}
}
