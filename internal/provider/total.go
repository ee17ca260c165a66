package provider

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/mesos"
)

// guards is enough for a million tasks.
const guards = 1000

// picture is all that decides what is offered. Its resources have no provider
// id and no allocation.
type picture struct {
	offers config.Offers
	report api.Report
	// picks says whether Slurm picks a device.
	picks func(api.Device) bool
	// own are the resources of the agent's flags.
	own      []mesos.Resource
	reserved reservations
	usage    usage
}

// total is what the agent should have from the provider, in use or not.
func (p picture) total() []mesos.Resource {
	total := p.everything()
	// Mesos subtracts only what has the same form, and an edit or a plug may change that.
	unmatched, _ := mesos.Subtract(p.usage.all, total)
	for _, r := range slices.Concat(unmatched, p.strandedReservations()) {
		total = p.withhold(total, r)
	}
	return total
}

// withhold takes as much out of a total as r stands for, in whichever form that has.
func (p picture) withhold(total []mesos.Resource, r mesos.Resource) []mesos.Resource {
	devices := slices.DeleteFunc(slices.Clone(p.report.Devices), func(d api.Device) bool {
		return d.Class != r.Name || r.Set != nil && !slices.Contains(r.Set.Item, d.ID) || room(d)+offeredHolders(d) == 0
	})
	slices.SortStableFunc(devices, func(a, b api.Device) int { return cmp.Compare(offeredHolders(b), offeredHolders(a)) })
	amount, ids := r.Amount(), &mesos.Set{}
	if r.Set != nil {
		amount = float64(len(devices))
	}
	for _, d := range devices[:min(len(devices), int(amount))] {
		ids.Item = append(ids.Item, d.ID)
	}
	for _, part := range total {
		if part.Name != r.Name {
			continue
		} else if part.Scalar != nil {
			part.Scalar = &mesos.Scalar{Value: min(amount, part.Amount())}
			amount -= part.Amount()
		} else if part.Set != nil {
			part.Set = ids
		} else if part.Ranges = r.Ranges; r.Ranges == nil {
			continue
		}
		total, _ = mesos.Subtract(total, []mesos.Resource{part})
	}
	return total
}

// strandedReservations were made while their class had another form or role.
func (p picture) strandedReservations() (stranded []mesos.Resource) {
	for _, c := range p.classes() {
		for _, r := range p.reserved {
			if r.Name == c.name && (c.counted != (r.Scalar != nil) || base(r).ReservedFor() != cmp.Or(p.offers.Roles[c.name], mesos.Unreserved)) {
				stranded = append(stranded, r)
			}
		}
	}
	return stranded
}

func (p picture) everything() []mesos.Resource {
	total := []mesos.Resource{mesos.ScalarResource(api.GuardResource, guards)}
	for _, c := range p.classes() {
		total = append(total, c.resource(p.offers.Roles[c.name]))
	}
	return p.reserved.layOver(slices.Concat(total, p.extras(), p.host(), p.partitions()))
}

// class is the devices that are offered under one name.
type class struct {
	name    string
	devices []api.Device
	// counted is true if ids would mean nothing: a device has several shares, Slurm
	// picks among them, or the operator says so.
	counted bool
}

func (p picture) classes() (classes []class) {
	byName := map[string][]api.Device{}
	for _, d := range p.report.Devices {
		if api.Offerable(d.Class) {
			byName[d.Class] = append(byName[d.Class], d)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		counted := slices.ContainsFunc(byName[name], func(d api.Device) bool { return d.Shares > 1 || p.picks(d) })
		classes = append(classes, class{name, byName[name], counted || slices.Contains(p.offers.Scalars, name)})
	}
	return classes
}

// resource keeps what tasks have had through offers. Mesos subtracts that itself,
// so a launch changes nothing here, and rescinds no offer.
func (c class) resource(role string) mesos.Resource {
	r := mesos.Resource{Name: c.name, Type: mesos.TypeSet, Set: &mesos.Set{}}
	var count int
	for _, d := range c.devices {
		if count += room(d) + offeredHolders(d); d.State != api.Cordoned && room(d)+offeredHolders(d) > 0 {
			r.Set.Item = append(r.Set.Item, d.ID)
		}
	}
	if c.counted {
		r = mesos.ScalarResource(c.name, float64(count))
	}
	if role != "" {
		r.Reservations = []mesos.Reservation{{Type: mesos.ReservationStatic, Role: role}}
	}
	return r
}

// room is how many more tasks Mesos could give the device to.
func room(d api.Device) int {
	if d.State != api.Free && d.State != api.Mesos && d.State != api.Reserved {
		return 0
	}
	return max(d.Shares-len(d.Holders), 1)
}

// offeredHolders leaves out those of a device that is in trouble, since its
// claims may outlast their tasks.
func offeredHolders(d api.Device) (n int) {
	for _, h := range d.Holders {
		if h.Offered && d.State != api.Unhealthy && d.State != api.Unknown {
			n++
		}
	}
	return n
}

// extras are the plug-ins' resources, less those that the agent was started with.
func (p picture) extras() (extras []mesos.Resource) {
	for _, name := range slices.Sorted(maps.Keys(p.report.Resources)) {
		isClass := slices.ContainsFunc(p.report.Devices, func(d api.Device) bool { return d.Class == name })
		if api.Offerable(name) && !isClass && mesos.Total(p.own, name) == 0 {
			extras = append(extras, Resource(name, p.report.Resources[name]))
		}
	}
	return extras
}

// Resource is a host's resource in Mesos' terms.
func Resource(name string, amount api.Amount) mesos.Resource {
	if amount.Ranges == nil {
		return mesos.ScalarResource(name, amount.Value)
	}
	ranges := &mesos.Ranges{Range: []mesos.Range{}}
	for _, r := range amount.Ranges {
		ranges.Range = append(ranges.Range, mesos.Range(r))
	}
	return mesos.Resource{Name: name, Type: mesos.TypeRanges, Ranges: ranges}
}

// host is the cpus and mem that neither Slurm nor the agent's own flags have.
func (p picture) host() []mesos.Resource {
	node := cmp.Or(cmp.Or(p.report.Slurm, new(api.SlurmLoad)).Node, new(api.SlurmNode))
	if !p.offers.Host || node.Closed != "" {
		return nil
	}
	left := func(name string, slurms int64) mesos.Resource {
		return mesos.ScalarResource(name, max(p.report.Resources[name].Value-mesos.Total(p.own, name)-float64(slurms), 0))
	}
	return []mesos.Resource{left("cpus", node.Held.CPUs+node.Reserved.CPUs), left("mem", node.Held.Mem+node.Reserved.Mem)}
}

// partitions adds back what running tasks have. Slurm no longer calls that free,
// and Mesos would subtract it once more.
func (p picture) partitions() (free []mesos.Resource) {
	if !p.offers.Partitions || p.report.Slurm == nil {
		return nil
	}
	for _, partition := range p.report.Slurm.Partitions {
		amounts := partition.Free.Resources(partition.Name)
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if partition.Closed == "" {
				free = append(free, mesos.ScalarResource(name, amounts[name]+mesos.Total(p.usage.running, name)))
			}
		}
	}
	return free
}

// bare is resources as a picture has them.
func bare(resources []mesos.Resource) []mesos.Resource {
	resources = slices.Clone(resources)
	for i := range resources {
		resources[i].ProviderID, resources[i].AllocationInfo = mesos.ID{}, mesos.AllocationInfo{}
	}
	return mesos.Add(resources)
}

func same(a, b []mesos.Resource) bool {
	left, within := mesos.Subtract(a, b)
	return within && len(left) == 0
}

// problems are the report's, and what keeps a class out of the offers or its role.
func (p picture) problems() []api.Problem {
	problems := slices.Clone(p.report.Problems)
	add := func(format, name string) {
		if problem := (api.Problem{Source: "offers", Message: fmt.Sprintf(format, name)}); !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	for _, name := range slices.Concat(p.offers.Scalars, slices.Sorted(maps.Keys(p.offers.Roles))) {
		if !slices.ContainsFunc(p.report.Devices, func(d api.Device) bool { return d.Class == name }) {
			add("the config names the class %s, which has no device now", name)
		}
	}
	for _, d := range p.report.Devices {
		if !api.Offerable(d.Class) {
			add("a class cannot be offered as %s", d.Class)
		}
	}
	for _, r := range p.strandedReservations() {
		add("%s is withheld, because its class has changed its form or role since it was reserved", describe(r))
	}
	return problems
}
