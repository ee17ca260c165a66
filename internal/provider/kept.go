package provider

import (
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
)

const allocatedReason = "Mesos has allocated it to a task"

func reservedReason(role string) string { return "Mesos has it reserved for the role " + role }

// usage is what tasks and executors have of the provider's resources.
type usage struct {
	all, running []mesos.Resource
}

func usageOf(allocations []wire.Allocation, provider mesos.ID) (u usage) {
	for _, a := range allocations {
		a.Resources = slices.DeleteFunc(a.Resources, func(r mesos.Resource) bool { return r.ProviderID != provider })
		u.all = mesos.Add(u.all, bare(a.Resources))
		if a.State == mesos.TaskRunning {
			u.running = mesos.Add(u.running, bare(a.Resources))
		}
	}
	return u
}

// kept is what no task may take without having it among its resources.
func (in inputs) kept() devicemgr.Kept {
	kept := devicemgr.Kept{Devices: map[string]string{}, Classes: map[string]string{}}
	for class, role := range in.offers.Roles {
		kept.Classes[class] = reservedReason(role)
	}
	for _, r := range in.reserved {
		for _, id := range itemsOf(r) {
			kept.Devices[id] = reservedReason(r.ReservedFor())
		}
	}
	for _, r := range in.usage.all {
		for _, id := range itemsOf(r) {
			kept.Devices[id] = allocatedReason
		}
	}
	// A number names no device, so the last ones stand in for it. Tasks get the first.
	promised, _ := mesos.Subtract(in.reserved, in.usage.all)
	for _, c := range in.classes() {
		unclaimed := c.unclaimed(mesos.Add(promised, in.usage.all))
		for _, d := range slices.Backward(c.devices) {
			if c.counted && unclaimed > 0 && freeShares(d) > 0 {
				kept.Devices[d.ID] = "Mesos has allocated or reserved one of its class"
				unclaimed -= float64(freeShares(d))
			}
		}
	}
	return kept
}

func itemsOf(r mesos.Resource) []string {
	if r.Set == nil {
		return nil
	}
	return r.Set.Item
}

// unclaimed is how much of the class is among the resources, and has no claim yet.
func (c class) unclaimed(resources []mesos.Resource) float64 {
	n := mesos.Total(resources, c.name)
	for _, d := range c.devices {
		n -= float64(offeredHolders(d))
	}
	return n
}

// needsPoll reports whether the agent has to be asked, since it tells of each
// launch but not of a task's start or end. A claim in the ledger tells of both.
func (in inputs) needsPoll() bool {
	held := map[string]bool{}
	for _, d := range in.report.Devices {
		held[d.ID] = offeredHolders(d) > 0
	}
	return slices.ContainsFunc(in.classes(), func(c class) bool { return c.unclaimed(in.usage.all) > 0 }) || in.withholdsForUsage() ||
		slices.ContainsFunc(in.usage.all, func(r mesos.Resource) bool {
			return slices.ContainsFunc(itemsOf(r), func(id string) bool { return !held[id] }) || isPartitions(r)
		})
}

func (in inputs) withholdsForUsage() bool {
	total := in.total()
	in.usage.all = nil
	return !same(total, in.total())
}

// keptAtFirst is kept before the agent has answered. What the last provider kept stays so.
func (in inputs) keptAtFirst() devicemgr.Kept {
	kept := in.kept()
	for _, d := range in.report.Devices {
		if d.State == api.Mesos && kept.Classes[d.Class] == "" {
			kept.Devices[d.ID] = d.Reason
		}
	}
	return kept
}

func isPartitions(r mesos.Resource) bool {
	return !api.Offerable(r.Name) && r.Name != "cpus" && r.Name != "mem" && r.Name != api.GuardResource
}
