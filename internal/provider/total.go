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

// inputs are all that decides what is offered. Their resources have no provider
// id and no allocation.
type inputs struct {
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
func (in inputs) total() []mesos.Resource {
	total := in.everything()
	// Mesos subtracts only what has the same form, and an edit or a plug may change that.
	unmatched, _ := mesos.Subtract(in.usage.all, total)
	for _, r := range slices.Concat(unmatched, in.strandedReservations()) {
		total = in.withhold(total, r)
	}
	return total
}

// withhold takes as much out of a total as r stands for, in whichever form that has.
func (in inputs) withhold(total []mesos.Resource, r mesos.Resource) []mesos.Resource {
	devices := slices.DeleteFunc(slices.Clone(in.report.Devices), func(d api.Device) bool {
		return d.Class != r.Name || r.Set != nil && !slices.Contains(r.Set.Item, d.ID) || freeShares(d)+offeredHolders(d) == 0
	})
	slices.SortStableFunc(devices, func(a, b api.Device) int { return cmp.Compare(offeredHolders(b), offeredHolders(a)) })
	amount := r.Amount()
	if r.Set != nil {
		amount = float64(len(devices))
	}
	ids := &mesos.Set{}
	for _, d := range devices[:min(len(devices), int(amount))] {
		ids.Item = append(ids.Item, d.ID)
	}
	for _, part := range total {
		switch {
		case part.Name != r.Name:
			continue
		case part.Scalar != nil:
			part.Scalar = &mesos.Scalar{Value: min(amount, part.Amount())}
			amount -= part.Amount()
		case part.Set != nil:
			part.Set = ids
		case r.Ranges != nil:
			part.Ranges = r.Ranges
		default:
			continue
		}
		total, _ = mesos.Subtract(total, []mesos.Resource{part})
	}
	return total
}

// strandedReservations were made while their class had another form or role.
func (in inputs) strandedReservations() (stranded []mesos.Resource) {
	for _, c := range in.classes() {
		for _, r := range in.reserved {
			if r.Name == c.name && (c.counted != (r.Scalar != nil) || base(r).ReservedFor() != cmp.Or(in.offers.Roles[c.name], mesos.Unreserved)) {
				stranded = append(stranded, r)
			}
		}
	}
	return stranded
}

func (in inputs) everything() []mesos.Resource {
	total := []mesos.Resource{mesos.ScalarResource(api.GuardResource, guards)}
	for _, c := range in.classes() {
		total = append(total, c.resource(in.offers.Roles[c.name]))
	}
	return in.reserved.applyTo(slices.Concat(total, in.extras(), in.host(), in.partitions()))
}

// class is the devices that are offered under one name.
type class struct {
	name    string
	devices []api.Device
	// counted is true if ids would mean nothing: a device has several shares, Slurm
	// picks among them, or the operator says so.
	counted bool
}

func (in inputs) classes() (classes []class) {
	byName := map[string][]api.Device{}
	for _, d := range in.report.Devices {
		if api.Offerable(d.Class) {
			byName[d.Class] = append(byName[d.Class], d)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		counted := slices.ContainsFunc(byName[name], func(d api.Device) bool { return d.Shares > 1 || in.picks(d) })
		classes = append(classes, class{name, byName[name], counted || slices.Contains(in.offers.Scalars, name)})
	}
	return classes
}

// resource keeps what tasks have had through offers. Mesos subtracts that itself,
// so a launch changes nothing here, and rescinds no offer.
func (c class) resource(role string) mesos.Resource {
	r := mesos.Resource{Name: c.name, Type: mesos.TypeSet, Set: &mesos.Set{}}
	var count int
	for _, d := range c.devices {
		count += offeredHolders(d)
		if !d.IsAlias() {
			count += freeShares(d)
		}
		if d.State != api.Cordoned && freeShares(d)+offeredHolders(d) > 0 {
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

// freeShares is how many more tasks Mesos could give the device to.
func freeShares(d api.Device) int {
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
func (in inputs) extras() (extras []mesos.Resource) {
	for _, name := range slices.Sorted(maps.Keys(in.report.Resources)) {
		isClass := slices.ContainsFunc(in.report.Devices, func(d api.Device) bool { return d.Class == name })
		if api.Offerable(name) && !isClass && mesos.Total(in.own, name) == 0 {
			extras = append(extras, Resource(name, in.report.Resources[name]))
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
func (in inputs) host() []mesos.Resource {
	node := cmp.Or(cmp.Or(in.report.Slurm, new(api.SlurmLoad)).Node, new(api.SlurmNode))
	if !in.offers.Host || node.Closed != "" {
		return nil
	}
	left := func(name string, slurms int64) mesos.Resource {
		return mesos.ScalarResource(name, max(in.report.Resources[name].Value-mesos.Total(in.own, name)-float64(slurms), 0))
	}
	return []mesos.Resource{left("cpus", node.Held.CPUs+node.Reserved.CPUs), left("mem", node.Held.Mem+node.Reserved.Mem)}
}

// partitions adds back what running tasks have. Slurm no longer calls that free,
// and Mesos would subtract it once more.
func (in inputs) partitions() (free []mesos.Resource) {
	if !in.offers.Partitions || in.report.Slurm == nil {
		return nil
	}
	for _, partition := range in.report.Slurm.Partitions {
		amounts := partition.Free.Resources(partition.Name)
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if partition.Closed == "" {
				free = append(free, mesos.ScalarResource(name, amounts[name]+mesos.Total(in.usage.running, name)))
			}
		}
	}
	return free
}

// bare is resources as the inputs have them.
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
func (in inputs) problems() []api.Problem {
	problems := slices.Clone(in.report.Problems)
	add := func(format, name string) {
		if problem := (api.Problem{Source: "offers", Message: fmt.Sprintf(format, name)}); !slices.Contains(problems, problem) {
			problems = append(problems, problem)
		}
	}
	for _, name := range slices.Concat(in.offers.Scalars, slices.Sorted(maps.Keys(in.offers.Roles))) {
		if !slices.ContainsFunc(in.report.Devices, func(d api.Device) bool { return d.Class == name }) {
			add("the config names the class %s, which has no device now", name)
		}
	}
	for _, d := range in.report.Devices {
		if !api.Offerable(d.Class) {
			add("a class cannot be offered as %s", d.Class)
		}
	}
	for _, r := range in.strandedReservations() {
		add("%s is withheld, because its class has changed its form or role since it was reserved", describe(r))
	}
	return problems
}
