package framework

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// providerTimeout is how long offers may lack its resources before the provider
// is taken to be away. Meanwhile it may be restarting, or another framework may have
// its resources in an offer.
const providerTimeout = 5 * time.Second

var errNoGuard = errors.New("Mesos has not offered what its provider has") //nolint:staticcheck // a name

// provider is what a fleet knows of an agent's "hotbay provider".
type provider struct {
	// expected is true once there has been a sign of one.
	expected bool
	// missed is since when offers have lacked its resources, or zero.
	missed time.Time
	// names are those of the resources that it has offered.
	names map[string]bool
}

// isProvided leaves out the disks of Mesos' own providers.
func isProvided(r mesos.Resource) bool { return r.ProviderID.Value != "" && r.Disk == nil }

// isGuarded reports whether the resources have any of the provider's. Mesos then
// rescinds an offer of them, or drops a launch with them, when that goes.
func isGuarded(resources []mesos.Resource) bool { return slices.ContainsFunc(resources, isProvided) }

func (p *provider) observeOffer(offered []mesos.Resource) {
	if !isGuarded(offered) {
		if p.missed.IsZero() {
			p.missed = time.Now()
		}
		return
	} else if p.names == nil {
		p.names = map[string]bool{}
	}
	p.expected = true
	p.missed = time.Time{}
	for _, r := range offered {
		p.names[r.Name] = p.names[r.Name] || isProvided(r)
	}
}

func (p *provider) isAway() bool {
	return !p.missed.IsZero() && time.Since(p.missed) >= providerTimeout
}

// addTo returns the most that tasks could have: the agent's own resources, with the provider's as reported.
func (p *provider) addTo(own map[string]float64, reported map[string]api.Amount) map[string]float64 {
	if own == nil || p.names == nil {
		return own
	}
	most := maps.Clone(own)
	for name, amount := range reported {
		if p.names[name] {
			most[name] = max(most[name], amount.Value)
			for _, span := range amount.Ranges {
				most[name] += float64(span.End-span.Begin) + 1
			}
		}
	}
	return most
}

// needsGuard reports whether a launch without the guard could destroy the agent's
// executor. It would, if that has a provider's resources and the provider is away.
func (a *agent) needsGuard() bool {
	for t := range a.tasks() {
		if a.executor == nil || t.executor != a.executor.id && t.executor.Value != "" || isCapacity(t.id) {
			continue
		} else if isGuarded(t.resources) || !t.placedHere && a.executor.hasProvider {
			return true
		}
	}
	return false
}

// needsReplacementExecutor reports whether the agent's executor can take no task until
// the provider is back, and the resources have room for another. Its tasks can then
// run on, while the next executor's go by the reports.
func (a *agent) needsReplacementExecutor(resources []mesos.Resource) bool {
	if !a.provider.isAway() || !a.needsGuard() {
		return false
	}
	_, _, err := Take(resources, a.config.Executor.need(), nil)
	return err == nil
}

// awaitsProvider reports whether a launch with those requests and picks has to wait
// for an offer that has the provider's resources.
func (a *agent) awaitsProvider(requests []api.Request, picks []string) bool {
	wantsDevices := slices.ContainsFunc(requests, func(r api.Request) bool { return api.Offerable(r.Class) })
	inMesos := slices.ContainsFunc(a.report.Devices, func(d api.Device) bool { return d.State == api.Mesos && slices.Contains(picks, d.ID) })
	return wantsDevices && a.provider.expected && !a.provider.isAway() || inMesos || a.needsGuard()
}

// fitProvided is [node.fit] for an offer that has a provider's resources. It picks the
// devices anew, from those of open that are offered, and guards the launch.
func (a *agent) fitProvided(open []api.Device, offered []mesos.Resource, r request) (c choice, err error) {
	var devices []mesos.Resource
	if c.devices, devices, err = takeDevices(open, offered, r.Spec.Devices); err != nil {
		return choice{}, err
	}
	offered, _ = mesos.Subtract(offered, devices)
	r.Need.provided = true
	if c.taken, c.rest, err = Take(offered, r.Need, a.executor.info.Resources); err != nil {
		return choice{}, err
	}
	c.taken = append(c.taken, devices...)
	// A job that Slurm has no room for waits in its queue, and takes nothing here.
	if job := r.Spec.Slurm; job != nil && !job.AdoptOnly {
		c.add(job.Share().Resources(job.Partition))
	}
	if isGuarded(c.taken) || a.needsGuard() {
		c.add(map[string]float64{api.GuardResource: 0.001})
		if !isGuarded(c.taken) {
			return choice{}, errNoGuard
		}
	}
	return c, nil
}

// add takes all of the amounts from what is left, or nothing.
func (c *choice) add(amounts map[string]float64) {
	if taken, rest, err := Take(c.rest, Need{Amounts: amounts, provided: true}, nil); err == nil {
		c.taken, c.rest = append(c.taken, taken...), rest
	}
}

// takeDevices meets the requests from what is both free and offered. It returns
// the ids, and the resources that stand for them.
func takeDevices(view []api.Device, offered []mesos.Resource, requests []api.Request) (ids []string, taken []mesos.Resource, err error) {
	view, requests = slices.Clone(view), slices.Clone(requests)
	var reserved []string
	for i, d := range view {
		if r, ok := offerOf(d, offered); ok && r.ReservedFor() != mesos.Unreserved {
			reserved = append(reserved, d.ID)
		} else if !ok && d.State == api.Free && api.Offerable(d.Class) {
			view[i].State, view[i].Reason = api.Mesos, "it has not been offered"
		}
	}
	if first, err := idIn(reserved); err == nil {
		for i, r := range requests {
			requests[i].Prefer = append(slices.Clip(r.Prefer), first)
		}
	}
	picks, err := api.Match(view, requests)
	if err != nil {
		return nil, nil, errors.New(matchFailure(err))
	}

	ids = slices.Concat(picks...)
	counted := Need{Amounts: map[string]float64{}, provided: true}
	for _, d := range view {
		if r, ok := offerOf(d, offered); !ok || !slices.Contains(ids, d.ID) {
			continue
		} else if r.Set == nil {
			counted.Amounts[d.Class]++
		} else {
			r.Set = &mesos.Set{Item: []string{d.ID}}
			taken = append(taken, r)
		}
	}
	numbers, _, err := Take(slices.DeleteFunc(slices.Clone(offered), func(r mesos.Resource) bool { return !isProvided(r) }), counted, nil)
	return ids, mesos.Add(taken, numbers), err
}

// offerOf finds the resource that has the device, by its id or as one of a number.
func offerOf(d api.Device, offered []mesos.Resource) (mesos.Resource, bool) {
	for _, r := range offered {
		if isProvided(r) && r.Name == d.Class && api.Offerable(d.Class) && (r.Set == nil || slices.Contains(r.Set.Item, d.ID)) {
			return r, true
		}
	}
	return mesos.Resource{}, false
}

// isOffered reports whether the resources of any role have the device.
func isOffered(d api.Device, byRole map[string][]mesos.Resource) bool {
	for _, resources := range byRole {
		if _, found := offerOf(d, resources); found {
			return true
		}
	}
	return false
}
