package framework

import (
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// refuseSeconds is how long Mesos keeps what was declined to itself. The fleet
// revives as soon as it has a use for it.
const refuseSeconds = 30

// offerPool has the offers of one agent, and remembers what was left of them.
type offerPool struct {
	// inHand has at most one for each role, until the round ends.
	inHand []*offer
	// spare is what Mesos is thought to have unused here, for each role: what was
	// declined, and what has been freed since. It is emptied by a REVIVE.
	spare map[string][]mesos.Resource
	// received counts the offers so far.
	received int
}

// offer is all that is in hand of one agent under one role. Mesos sends a second
// part when something is freed while the first is on its way.
type offer struct {
	role  string
	parts []mesos.Offer
	// resources shrink as tasks are put on it.
	resources []mesos.Resource
	tasks     []mesos.TaskInfo
}

func (p *offerPool) add(part mesos.Offer) *offer {
	role := part.AllocationInfo.Role
	i := slices.IndexFunc(p.inHand, func(o *offer) bool { return o.role == role })
	if i < 0 {
		i = len(p.inHand)
		p.inHand = append(p.inHand, &offer{role: role})
	}
	o := p.inHand[i]
	o.parts = append(o.parts, part)
	o.resources = mesos.Add(o.resources, part.Resources)
	p.spare[role] = o.resources
	p.received++
	return o
}

func (p *offerPool) use(o *offer, task mesos.TaskInfo, rest []mesos.Resource) {
	o.tasks = append(o.tasks, task)
	o.resources, p.spare[o.role] = rest, rest
}

func (p *offerPool) addSpare(roles []string, freed []mesos.Resource) {
	for _, role := range roles {
		p.spare[role] = mesos.Add(p.spare[role], freed)
	}
}

// rescind leaves an offer that has a task already: the master's refusal will
// account for that.
func (p *offerPool) rescind(id mesos.ID) {
	p.inHand = slices.DeleteFunc(p.inHand, func(o *offer) bool {
		if i := slices.IndexFunc(o.parts, func(part mesos.Offer) bool { return part.ID == id }); i >= 0 && o.tasks == nil {
			o.resources, _ = mesos.Subtract(o.resources, o.parts[i].Resources)
			o.parts = slices.Delete(o.parts, i, i+1)
		}
		return len(o.parts) == 0
	})
}

// flush accepts each offer that has tasks, and declines the others. It holds back
// nothing: while a framework sits on an offer, nobody sees the rest of that agent whole.
func (p *offerPool) flush(s *session) {
	for _, o := range p.inHand {
		var ids []mesos.ID
		for _, part := range o.parts {
			ids = append(ids, part.ID)
		}
		filters := &scheduler.Filters{RefuseSeconds: refuseSeconds}
		if len(o.tasks) == 0 {
			s.send(scheduler.Call{Type: scheduler.CallDecline, Decline: &scheduler.Decline{OfferIDs: ids, Filters: filters}})
			continue
		}
		operations := []scheduler.Operation{{Type: scheduler.OperationLaunch, Launch: scheduler.Launch{TaskInfos: o.tasks}}}
		s.send(scheduler.Call{Type: scheduler.CallAccept, Accept: &scheduler.Accept{OfferIDs: ids, Operations: operations, Filters: filters}})
	}
	p.inHand = nil
}
