package jobcmd

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

// target is one device, and what has become of its job.
type target struct {
	Agent string `json:"agent"`
	ID    string `json:"id"`
	Name  string `json:"name,omitzero"`
	// Result is its job's last state, or the state for which the device is passed over.
	Result string    `json:"result"`
	Detail string    `json:"detail,omitzero"`
	Job    *jobs.Job `json:"job,omitzero"`

	agentID string
	// label is unique. It has the agent too where the name is not.
	label string
}

// isOut is false for a board that is missing while a job holds it, as it is during a reset.
func isOut(d api.Device) bool {
	return d.State == api.Missing && len(d.Holders) == 0 || d.State == api.Unhealthy || d.State == api.Cordoned
}

// findTargets takes a missing device only if it has a name or a holder, and so is expected.
func findTargets(cluster jobs.Cluster, request jobs.Request) (targets []*target) {
	uses := map[string]int{}
	for _, a := range cluster.Agents {
		agent := api.Device{ID: a.ID, Attributes: map[string]string{}}
		maps.Copy(agent.Attributes, a.Attributes)
		agent.Attributes["hostname"] = a.Hostname
		if !(api.Request{Where: request.Where}).Fits(agent) {
			continue
		}
		for _, d := range fitting(slices.Concat(a.Devices, a.Missing), request.Devices[0]) {
			if d.State == api.Missing && d.Name == "" && isOut(d) {
				continue
			}
			t := &target{Agent: a.Hostname, ID: d.ID, Name: d.Name, agentID: a.ID, label: api.CleanID(d.NameOrID())}
			if isOut(d) {
				t.Result, t.Detail = string(d.State), d.Reason
			}
			targets = append(targets, t)
			uses[t.label]++
		}
	}
	for _, t := range targets {
		if uses[t.label] > 1 {
			t.label = api.CleanID(t.Agent) + "/" + t.label
		}
	}
	slices.SortFunc(targets, func(a, b *target) int { return cmp.Compare(a.label, b.label) })
	return targets
}

// fitting leaves out a device's other names, as [api.Match] does, unless the request asks for those.
func fitting(devices []api.Device, request api.Request) []api.Device {
	devices = slices.DeleteFunc(devices, func(d api.Device) bool { return !request.Fits(d) })
	if len(request.IDs) == 0 && slices.ContainsFunc(devices, func(d api.Device) bool { return !d.IsAlias() }) {
		return slices.DeleteFunc(devices, api.Device.IsAlias)
	}
	return devices
}

func otherClasses(cluster jobs.Cluster, class string) (classes []string) {
	for _, a := range cluster.Agents {
		for _, d := range a.Devices {
			if d.Class != class && !slices.Contains(classes, d.Class) {
				classes = append(classes, d.Class)
			}
		}
	}
	return classes
}
