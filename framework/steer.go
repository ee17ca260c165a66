package framework

import (
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// maxPreferences is the most that a request in a spec may have.
const maxPreferences = 8

// steered returns the task with the devices that the fleet has counted for it as
// each request's first preference. ids are in the order of the requests.
//
// Left alone, the executor might pick a device that was freed after its last report.
// The fleet would then learn that this device is free, and count it for another task.
// A preference, unlike a list of ids, still lets the executor pick another when a
// second framework or Slurm has been faster.
func (t Task) steered(ids []string) Task {
	steered := t
	steered.Spec.Devices = slices.Clone(t.Spec.Devices)
	for i, r := range steered.Spec.Devices {
		counted, err := api.ParseConstraint("id in (" + strings.Join(ids[:r.Size()], ",") + ")")
		ids = ids[r.Size():]
		if err == nil && len(r.IDs) == 0 {
			own := r.Prefer[:min(len(r.Prefer), maxPreferences-1)]
			steered.Spec.Devices[i].Prefer = append([]api.Constraint{counted}, own...)
		}
	}
	const portsSize = len(EnvPorts) + len(`"env":{"":""},`) + maxPorts*len("65535,")
	if len(steered.data(nil))+portsSize > api.MaxSpecSize {
		return t
	}
	return steered
}

// withAliases adds to ids the other names of the same cards, which are known by
// their nodes. The executor gives a card to one task only, under whichever name.
func withAliases(devices []api.Device, ids []string) []string {
	classOf := map[string]string{}
	for _, d := range devices {
		if slices.Contains(ids, d.ID) {
			for _, node := range d.Nodes {
				classOf[node] = d.Class
			}
		}
	}
	all := slices.Clip(ids)
	for _, d := range devices {
		if slices.ContainsFunc(d.Nodes, func(node string) bool { return classOf[node] != "" && classOf[node] != d.Class }) {
			all = append(all, d.ID)
		}
	}
	return all
}
