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
	"github.com/hotbay/hotbay/internal/scheduler/queue"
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

// Absent stands in for an agent that has jobs, and that the fleet does not know now.
func Absent(host queue.Host) framework.Agent {
	return framework.Agent{ID: mesos.ID{Value: host.AgentID}, Hostname: host.Hostname, Problem: "the scheduler has not heard from it"}
}

// List has the fleet's agents. It adds those that the fleet may have forgotten or not met
// since a restart: the ones that have jobs, the deactivated and the drained.
func (n *Nodes) List(ctx context.Context, agents []framework.Agent, busy map[queue.Host]int) jobs.Nodes {
	list := jobs.Nodes{Nodes: []jobs.Node{}}
	answer, err := n.master.agents(ctx)
	if err != nil {
		list.Problem = err.Error()
	}
	all, states, jobCounts := map[mesos.ID]framework.Agent{}, map[mesos.ID]*scheduler.AgentState{}, map[mesos.ID]int{}
	for i, state := range answer {
		states[state.Info.ID] = &answer[i]
		if state.Deactivated {
			all[state.Info.ID] = framework.Agent{ID: state.Info.ID, Hostname: state.Info.Hostname}
		}
	}
	for host, count := range busy {
		a := Absent(host)
		all[a.ID] = a
		jobCounts[a.ID] += count
	}
	for _, a := range agents {
		// An agent goes by its id until its executor has answered.
		if earlier, has := all[a.ID]; has && a.Hostname == a.ID.Value {
			a.Hostname = earlier.Hostname
		}
		if state := states[a.ID]; state != nil && a.Hostname == a.ID.Value {
			a.Hostname = state.Info.Hostname
		}
		all[a.ID] = a
	}
	listed := map[string]bool{}
	for id, a := range all {
		list.Nodes = append(list.Nodes, n.summary(a, states[id], jobCounts[id]))
		listed[a.Hostname] = true
	}
	for hostname := range n.Drains.all() {
		if !listed[hostname] {
			list.Nodes = append(list.Nodes, n.summary(framework.Agent{Hostname: hostname}, nil, 0))
		}
	}
	slices.SortFunc(list.Nodes, func(a, b jobs.Node) int { return cmp.Or(cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.ID, b.ID)) })
	return list
}

// summary takes a nil state if the master has not told one.
func (n *Nodes) summary(a framework.Agent, state *scheduler.AgentState, jobCount int) jobs.Node {
	node := jobs.Node{ID: a.ID.Value, Hostname: a.Hostname, Jobs: jobCount, Total: a.Resources, Devices: countDevices(a.Report.Devices)}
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
	case node.Drain != nil && jobCount > 0:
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
