package framework_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

type machine struct {
	cpus, cards     int
	reserved, lends bool
}

// fleetOf has an offer of each machine in hand.
func fleetOf(machines []machine) *framework.Fleet {
	f := framework.NewFleet(framework.Config{Log: slog.New(slog.DiscardHandler)})
	f.Observe(scheduler.Event{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: mesos.ID{Value: "ours"}}})
	for i, m := range machines {
		offer := mesos.Offer{
			AgentID: mesos.ID{Value: fmt.Sprint(i)}, Hostname: fmt.Sprint("node", i), AllocationInfo: mesos.AllocationInfo{Role: "*"},
			Resources: []mesos.Resource{mesos.ScalarResource("cpus", float64(m.cpus)), mesos.ScalarResource("mem", 4096)},
		}
		f.Observe(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: []mesos.Offer{offer}}})
		report := api.Report{Version: 1, Epoch: "e", Generation: 1, Full: true}
		for card := range m.cards {
			report.Devices = append(report.Devices, api.Device{ID: fmt.Sprint(card), Class: "card", State: api.Free, Shares: 1})
		}
		if m.reserved {
			report.Reservations = []api.Reservation{{ID: "r", Class: "card", Users: []string{"owner"}, Lend: m.lends}}
			report.Devices = api.DevicesFor(report.Devices, report.Reservations, api.Claimant{})
		}
		data, _ := json.Marshal(report)
		for _, call := range f.Flush() {
			if call.Type == scheduler.CallAccept {
				task := call.Accept.Operations[0].Launch.TaskInfos[0]
				f.Observe(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: mesos.TaskStatus{
					TaskID: task.TaskID, AgentID: task.AgentID, ExecutorID: task.Executor.ExecutorID, State: mesos.TaskRunning, Data: data,
				}}})
				offer.ExecutorIDs = []mesos.ID{task.Executor.ExecutorID}
			}
		}
		defer f.Observe(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: []mesos.Offer{offer}}})
	}
	return f
}

// Any event makes a fleet look at every agent afresh.
func TestWhatARoundRemembersChangesNoPlacement(t *testing.T) {
	var placed int
	rapid.Check(t, func(t *rapid.T) {
		machines := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) machine {
			return machine{rapid.IntRange(1, 8).Draw(t, "cpus"), rapid.IntRange(0, 4).Draw(t, "cards"), rapid.Bool().Draw(t, "reserved"), rapid.Bool().Draw(t, "lends")}
		}), 1, 6).Draw(t, "machines")
		remembering, forgetful := fleetOf(machines), fleetOf(machines)
		for i := range rapid.IntRange(1, 40).Draw(t, "tasks") {
			task := job(fmt.Sprint("task", i), float64(rapid.IntRange(1, 2).Draw(t, "cpus")), rapid.IntRange(0, 2).Draw(t, "cards"))
			task.Spec.User = rapid.SampledFrom([]string{"owner", "other"}).Draw(t, "user")
			task.Spec.BestEffort, task.Earmark = rapid.Bool().Draw(t, "best effort"), rapid.Bool().Draw(t, "earmark")
			forgetful.Observe(scheduler.Event{Type: scheduler.EventHeartbeat})
			got, gotErr := remembering.Place(task)
			want, wantErr := forgetful.Place(task)
			if got.ID != want.ID || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
				t.Fatalf("%s: got %q, %v; want %q, %v", task.ID, got.Hostname, gotErr, want.Hostname, wantErr)
			} else if gotErr == nil {
				placed++
			}
		}
	})
	if placed == 0 {
		t.Error("no task was placed")
	}
}
