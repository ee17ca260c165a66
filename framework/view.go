package framework

import (
	"slices"

	"github.com/hotbay/hotbay/api"
)

// view is the agent's devices as they will be once its report has caught up
// with the launches in flight. It is kept until a.devices is set to nil.
func (f *Fleet) view(a *agent) []api.Device {
	if a.devices != nil {
		return a.devices
	}
	a.devices, a.suits = append([]api.Device{}, a.report.Devices...), map[suitKey]*suitability{}
	a.freeOurs()
	reported := map[string]bool{}
	for _, d := range a.devices {
		for _, h := range d.Holders {
			reported[h.Task] = reported[h.Task] || f.isOurs(h)
		}
	}
	for t := range f.tasksOn[a.id] {
		if !reported[t.id] && len(t.devices) > 0 {
			f.hold(a, withAliases(a.devices, t.devices), f.holder(t.id), startingReason(t.id))
		}
	}
	return a.devices
}

func startingReason(task string) string { return "task " + task + " is starting on it" }

func (f *Fleet) holder(task string) api.Holder {
	return api.Holder{Framework: f.config.ID.Value, Task: task}
}

func (f *Fleet) isOurs(h api.Holder) bool { return h.Framework == f.config.ID.Value }

// hold takes, in the view, one share of each of the devices with those ids.
func (f *Fleet) hold(a *agent, ids []string, holder api.Holder, reason string) {
	devices := f.view(a)
	clear(a.suits)
	for i := range devices {
		if d := &devices[i]; slices.Contains(ids, d.ID) {
			d.Holders = append(slices.Clip(d.Holders), holder)
			if slices.Contains([]api.State{api.Free, api.Mesos, api.Reserved}, d.State) && len(d.Holders) >= d.Shares {
				d.State, d.Reason = api.Claimed, reason
			}
		}
	}
}
