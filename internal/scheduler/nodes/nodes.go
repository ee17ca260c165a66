// Package nodes sums up each agent for an admin. It joins what the fleet knows with what
// the master says (master.go), and keeps the drains (drains.go).
package nodes

import (
	"cmp"
	"context"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Nodes is safe for concurrent use.
type Nodes struct {
	Drains *Drains
	master masterView
	roles  []string
}

// Open reads the drains in a scheduler's state folder, which need not exist yet. roles are the framework's.
func Open(stateDir string, master Master, roles []string) (*Nodes, error) {
	drains, err := openDrains(filepath.Join(stateDir, "drains.json"))
	if err != nil {
		return nil, err
	}
	if len(roles) == 0 {
		roles = []string{mesos.Unreserved}
	}
	return &Nodes{Drains: drains, master: masterView{master: master}, roles: roles}, nil
}

// List has the fleet's agents. It adds those that the fleet may have forgotten because they
// are out of service: the deactivated and the drained.
func (n *Nodes) List(ctx context.Context, agents []framework.Agent) jobs.Nodes {
	list := jobs.Nodes{Nodes: []jobs.Node{}}
	states, err := n.master.agents(ctx)
	if err != nil {
		list.Problem = err.Error()
	}
	unmatched := map[mesos.ID]*scheduler.AgentState{}
	for i, state := range states {
		unmatched[state.Info.ID] = &states[i]
	}
	listed := map[string]bool{}
	add := func(a framework.Agent, state *scheduler.AgentState) {
		list.Nodes = append(list.Nodes, n.summary(a, state))
		listed[a.Hostname] = true
	}
	for _, a := range agents {
		add(a, unmatched[a.ID])
		delete(unmatched, a.ID)
	}
	for id, state := range unmatched {
		if state.Deactivated {
			add(framework.Agent{ID: id, Hostname: state.Info.Hostname}, state)
		}
	}
	for hostname := range n.Drains.all() {
		if !listed[hostname] {
			add(framework.Agent{Hostname: hostname}, nil)
		}
	}
	slices.SortFunc(list.Nodes, func(a, b jobs.Node) int { return cmp.Or(cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.ID, b.ID)) })
	return list
}

// summary takes a nil state if the master has not told one.
func (n *Nodes) summary(a framework.Agent, state *scheduler.AgentState) jobs.Node {
	node := jobs.Node{ID: a.ID.Value, Hostname: a.Hostname, Jobs: a.Tasks, Total: a.Resources, Devices: countDevices(a.Report.Devices)}
	if drain, drained := n.Drains.all()[a.Hostname]; drained {
		node.Drain = &drain
	}
	if a.Maintenance != nil {
		from, until := a.Maintenance.Window()
		node.Maintenance = &jobs.Window{From: from, Until: until}
	}
	// Hotbay's own executor is allocated something, so an empty list has been censored.
	if state != nil && len(state.Allocated) > 0 {
		node.Free = n.free(a, *state)
	}
	switch {
	case state != nil && state.Deactivated:
		node.State, node.Reason = jobs.NodeDeactivated, state.Inactivity()
	case node.Drain != nil && a.Tasks > 0:
		node.State, node.Reason = jobs.NodeDraining, n.Drains.Reason(a.Hostname)
	case node.Drain != nil:
		node.State, node.Reason = jobs.NodeDrained, n.Drains.Reason(a.Hostname)
	case node.Maintenance != nil && !time.Now().Before(node.Maintenance.From):
		node.State, node.Reason = jobs.NodeMaintenance, a.Problem
	case state != nil && !state.Active:
		node.State, node.Reason = jobs.NodeUnavailable, state.Inactivity()
	case a.Problem != "":
		node.State, node.Reason = jobs.NodeUnavailable, a.Problem
	default:
		node.State = jobs.NodeReady
	}
	return node
}

// free is the most of each resource that is unused for any one role.
func (n *Nodes) free(a framework.Agent, state scheduler.AgentState) map[string]float64 {
	free := map[string]float64{}
	for name, total := range a.Resources {
		var most float64
		for _, role := range n.roles {
			most = max(most, amountFor(role, state.Total, name)-amountFor(role, state.Allocated, name))
		}
		free[name] = math.Round(min(most, total)*1000) / 1000 // Mesos counts thousandths
	}
	return free
}

func amountFor(role string, resources []mesos.Resource, name string) (sum float64) {
	for _, r := range resources {
		if r.Name == name && r.Revocable == nil && (r.ReservedFor() == mesos.Unreserved || strings.HasPrefix(role+"/", r.ReservedFor()+"/")) {
			sum += r.Amount()
		}
	}
	return sum
}

func countDevices(devices []api.Device) map[string]jobs.DeviceCount {
	counts := map[string]jobs.DeviceCount{}
	for _, d := range devices {
		if d.IsAlias() {
			continue
		}
		count := counts[d.Class]
		count.Total++
		if d.State == api.Free {
			count.Free++
		}
		counts[d.Class] = count
	}
	return counts
}
