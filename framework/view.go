package framework

import (
	"slices"

	"github.com/hotbay/hotbay/api"
)

// view is the agent's devices as they will be once its report has caught up
// with the launches in flight. It is kept until the round ends or news comes.
func (f *Fleet) view(a *agent) []api.Device {
	if a.devices != nil {
		return a.devices
	}
	a.devices = append([]api.Device{}, a.report.Devices...)
	reported := map[string]bool{}
	for _, d := range a.devices {
		for _, h := range d.Holders {
			reported[h.Task] = reported[h.Task] || f.isOurs(h)
		}
	}
	for _, t := range f.tasks {
		if t.agent == a.id && !reported[t.id] {
			hold(a.devices, t.devices, f.holder(t.id), "task "+t.id+" is starting on it")
		}
	}
	return a.devices
}

func (f *Fleet) holder(task string) api.Holder {
	return api.Holder{Framework: f.config.ID.Value, Task: task}
}

func (f *Fleet) isOurs(h api.Holder) bool { return h.Framework == f.config.ID.Value }

// hold takes one share of each of the devices with those ids.
func hold(devices []api.Device, ids []string, holder api.Holder, reason string) {
	for i := range devices {
		if d := &devices[i]; slices.Contains(ids, d.ID) {
			d.Holders = append(slices.Clip(d.Holders), holder)
			if d.State == api.Free && len(d.Holders) >= d.Shares {
				d.State, d.Reason = api.Claimed, reason
			}
		}
	}
}
