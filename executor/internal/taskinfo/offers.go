package taskinfo

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/runner"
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
			a.count += r.Amount()
			if r.Set != nil {
				a.ids = append(a.ids, r.Set.Item...)
			}
			all[r.Name] = a
		}
	}
	return all
}

// AddOffered makes the task ask for exactly the devices among its resources.
// Requests that its spec has for such a class say how, as with replug_wait.
func (p *Plan) AddOffered(resources []mesos.Resource, host api.Report) (err error) {
	p.Provided = slices.ContainsFunc(resources, isProvided)
	all := allotments(resources, host)
	p.Want.Offered = slices.Sorted(maps.Keys(all))
	for _, class := range p.Want.Offered {
		if p.Capacity || p.Slurm != nil {
			err = fmt.Errorf("it runs no process on this host, and so takes no %s", class)
		} else {
			p.Want.Requests, err = all[class].narrow(class, p.Want.Requests, host)
		}
		if err != nil {
			return runner.Invalid.For(api.CauseInvalidSpec, "TaskInfo.resources: "+err.Error())
		}
	}
	return nil
}

func (a allotment) narrow(class string, requests []api.Request, host api.Report) ([]api.Request, error) {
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
		}
		asked += r.Size()
		if a.ids == nil {
			continue
		}
		isOther := func(idOrName string) bool {
			d, _ := host.Find(idOrName)
			return !slices.Contains(a.ids, cmp.Or(d.ID, idOrName))
		}
		if j := slices.IndexFunc(r.IDs, isOther); j >= 0 {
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

// CheckGroup refuses tasks that cannot be launched together. culprit is the index of
// the one at fault, or -1.
func CheckGroup(group []Plan) (culprit int, err error) {
	var offered []string
	for _, p := range group {
		offered = append(offered, p.Want.Offered...)
	}
	// The tasks claim as one, so any of them could get what Mesos keeps for another.
	for i, p := range group {
		for _, r := range p.Want.Requests {
			if slices.Contains(offered, r.Class) && !slices.Contains(p.Want.Offered, r.Class) {
				return i, runner.Invalid.For(api.CauseInvalidSpec, "TaskInfo.resources: they lack "+r.Class+", which another task of the group has among its own")
			}
		}
	}
	if slices.ContainsFunc(group, func(p Plan) bool { return p.Want.Claimant.BestEffort != group[0].Want.Claimant.BestEffort }) {
		return -1, runner.Invalid.For(api.CauseInvalidSpec, "the tasks of a group end together, so all must be best-effort or none")
	}
	return -1, nil
}
