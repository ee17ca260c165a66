package nodes

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// fixedMaster does not answer if it is nil.
type fixedMaster []scheduler.AgentState

func (m fixedMaster) Agents(context.Context) ([]scheduler.AgentState, error) {
	if m == nil {
		return nil, errors.New("it is down")
	}
	return m, nil
}

func open(t *testing.T, dir string, master fixedMaster) *Nodes {
	t.Helper()
	n, err := Open(dir, master, []string{"lab/optics"})
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestADrainedNodeHasItsJobsBeforeTheFleetHasMetIt(t *testing.T) {
	dir := t.TempDir()
	for _, hostname := range []string{"busy", "gone"} {
		if err := open(t, dir, nil).Drains.Add(hostname, jobs.Drain{By: "ops"}); err != nil {
			t.Fatal(err)
		}
	}
	unnamed := framework.Agent{ID: mesos.ID{Value: "S1"}, Hostname: "S1"}
	for _, agents := range [][]framework.Agent{nil, {unnamed}} {
		list := open(t, dir, nil).List(t.Context(), agents, map[queue.Host]int{{AgentID: "S1", Hostname: "busy"}: 2})
		got := list.Problem
		for _, n := range list.Nodes {
			got += fmt.Sprintf("; %s %s %d", n.Hostname, n.State, n.Jobs)
		}
		if want := "it is down; busy draining 2; gone drained 0"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnIdleAgentThatHasNotAnsweredGoesByItsHostname(t *testing.T) {
	unnamed := framework.Agent{ID: mesos.ID{Value: "S1"}, Hostname: "S1"}
	n := open(t, t.TempDir(), fixedMaster{{Info: mesos.AgentInfo{ID: unnamed.ID, Hostname: "idle"}, Active: true}})
	if err := n.Drains.Add("idle", jobs.Drain{By: "ops"}); err != nil {
		t.Fatal(err)
	}
	list := n.List(t.Context(), []framework.Agent{unnamed}, nil).Nodes
	if len(list) != 1 || list[0].ID != "S1" || list[0].State != jobs.NodeDrained {
		t.Errorf("got %+v, want the one drained node", list)
	}
}

func TestFreeLeavesOutWhatOthersUseOrHaveReserved(t *testing.T) {
	cpus := func(role string, amount float64) mesos.Resource {
		r := mesos.ScalarResource("cpus", amount)
		r.Role = role
		return r
	}
	agent := framework.Agent{ID: mesos.ID{Value: "S1"}, Hostname: "node", Resources: map[string]float64{"cpus": 5.9}}
	for want, allocated := range map[string][]mesos.Resource{
		"map[cpus:2.9]": {cpus("*", 2.1), cpus("lab", 1), cpus("other", 3)},
		"map[]":         nil, // as under an ACL that hides every role
	} {
		state := scheduler.AgentState{
			Info: mesos.AgentInfo{ID: agent.ID}, Active: true, Total: []mesos.Resource{cpus("*", 4), cpus("lab", 2), cpus("other", 8)}, Allocated: allocated,
		}
		list := open(t, t.TempDir(), fixedMaster{state}).List(t.Context(), []framework.Agent{agent}, nil)
		if got := fmt.Sprint(list.Nodes[0].Free); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
