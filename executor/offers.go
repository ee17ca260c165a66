package executor

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// allotment is what Mesos has allocated to a task, of one class.
type allotment struct {
	count float64
	// ids is nil for a scalar.
	ids []string
}

func isProvided(r mesos.Resource) bool { return r.ProviderID.Value != "" }

// allotments takes a name for a class unless the host has it as a plain resource.
// A plug-in may have yet to find the class, and the task must not run without it.
func allotments(resources []mesos.Resource, host api.Report) map[string]allotment {
	all := map[string]allotment{}
	for _, r := range mesos.Add(resources) {
		_, plain := host.Resources[r.Name]
		plain = plain && !slices.ContainsFunc(host.Devices, func(d api.Device) bool { return d.Class == r.Name })
		if isProvided(r) && api.Offerable(r.Name) && (r.Set != nil || r.Scalar != nil && !plain) {
			a := all[r.Name]
			if a.count += r.Amount(); r.Set != nil {
				a.ids = append(a.ids, r.Set.Item...)
			}
			all[r.Name] = a
		}
	}
	return all
}

// addOffered makes the task ask for exactly the devices among its resources.
// Requests that its spec has for such a class say how, as with replug_wait.
func (p *plan) addOffered(resources []mesos.Resource, host api.Report) (err error) {
	p.provided = slices.ContainsFunc(resources, isProvided)
	all := allotments(resources, host)
	p.offered = slices.Sorted(maps.Keys(all))
	for _, class := range p.offered {
		if p.capacity || p.slurm != nil {
			err = fmt.Errorf("it runs no process on this host, and so takes no %s", class)
		} else {
			p.requests, err = all[class].narrow(class, p.requests)
		}
		if err != nil {
			return invalid(api.CauseInvalidSpec, "TaskInfo.resources: "+err.Error())
		}
	}
	return nil
}

func (a allotment) narrow(class string, requests []api.Request) ([]api.Request, error) {
	if a.count != math.Trunc(a.count) || a.count > math.MaxInt32 {
		return nil, fmt.Errorf("%g is not a number of devices of class %s", a.count, class)
	} else if i := slices.IndexFunc(a.ids, func(id string) bool { return !api.ValidID(id) }); i >= 0 {
		return nil, fmt.Errorf("%.80q is not a device id", a.ids[i])
	}
	var asked int
	for i := range requests {
		r := &requests[i]
		if r.Class != class {
			continue
		} else if asked += r.Size(); a.ids == nil {
			continue
		}
		if j := slices.IndexFunc(r.IDs, func(id string) bool { return !slices.Contains(a.ids, id) }); j >= 0 {
			return nil, fmt.Errorf("the spec asks for %s, which is not among them", r.IDs[j])
		}
		among, _ := api.ParseConstraint("id in (" + strings.Join(a.ids, ",") + ")") // the ids are valid
		r.Where = append(r.Where, among)
	}
	if asked == 0 {
		return append(requests, api.Request{Class: class, Count: new(int(a.count)), IDs: a.ids}), nil
	} else if asked != int(a.count) {
		return nil, fmt.Errorf("they have %g of class %s, and the spec asks for %d", a.count, class, asked)
	}
	return requests, nil
}

// checkOfferedAlike refuses a group that has a class both ways. Its tasks claim
// as one, so any of them could get what Mesos keeps for another.
func checkOfferedAlike(group []*task) (culprit *task, err error) {
	for _, t := range group {
		for _, r := range t.plan.requests {
			if !slices.Contains(t.plan.offered, r.Class) && slices.ContainsFunc(group, func(other *task) bool { return slices.Contains(other.plan.offered, r.Class) }) {
				return t, invalid(api.CauseInvalidSpec, "TaskInfo.resources: they lack "+r.Class+", which another task of the group has among its own")
			}
		}
	}
	return nil, nil
}
