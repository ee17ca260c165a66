package fakemaster_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// session is a subscription to a master with one agent, whose executors do nothing.
type session struct {
	*scheduler.Subscription
	t                *testing.T
	master           *fakemaster.Master
	client           *scheduler.Client
	framework, agent mesos.ID
}

func subscribe(t *testing.T, opts fakemaster.Options, info mesos.FrameworkInfo, resources []mesos.Resource) *session {
	t.Helper()
	master, err := fakemaster.Start(opts)
	must(t, err)
	t.Cleanup(func() { must(t, master.Close()) })
	s := &session{t: t, master: master}
	s.agent, err = master.AddAgent(fakemaster.Agent{Hostname: "only", WorkDir: t.TempDir(), Resources: resources, Wrapper: []string{"sh", "-c", "exec sleep 600"}})
	must(t, err)
	s.client, err = scheduler.NewClient(scheduler.Options{Master: master.Address()})
	must(t, err)
	s.subscribe(info)
	return s
}

func (s *session) subscribe(info mesos.FrameworkInfo) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s.t.Cleanup(cancel)
	var err error
	s.Subscription, err = s.client.Subscribe(ctx, info)
	must(s.t, err)
	s.framework = s.next(scheduler.EventSubscribed).Subscribed.FrameworkID
}

func (s *session) send(call scheduler.Call) {
	s.t.Helper()
	call.FrameworkID = s.framework
	must(s.t, s.Send(call))
}

// next declines the offers that it skips.
func (s *session) next(kind scheduler.EventType) scheduler.Event {
	s.t.Helper()
	for {
		event, err := s.Next()
		if must(s.t, err); event.Type == kind {
			return event
		}
		s.decline(event.Offers.Offers...)
	}
}

func (s *session) decline(offers ...mesos.Offer) {
	for _, o := range offers {
		s.send(scheduler.Call{Type: scheduler.CallDecline, Decline: &scheduler.Decline{OfferIDs: []mesos.ID{o.ID}, Filters: &scheduler.Filters{}}})
	}
}

// offer waits for one under that role. To get the unreserved resources too, it
// refuses the other roles' for a while.
func (s *session) offer(role string, want []mesos.Resource) mesos.Offer {
	for {
		var found *mesos.Offer
		for _, o := range s.next(scheduler.EventOffers).Offers.Offers {
			if o.AllocationInfo.Role != role {
				s.send(scheduler.Call{Type: scheduler.CallDecline, Decline: &scheduler.Decline{OfferIDs: []mesos.ID{o.ID}, Filters: &scheduler.Filters{RefuseSeconds: 0.1}}})
			} else if _, whole := mesos.Subtract(o.Resources, want); whole {
				found = &o
			} else {
				s.decline(o)
			}
		}
		if found != nil {
			return *found
		}
	}
}

// launch returns the master's first word on the task, after asking for one.
func (s *session) launch(offer mesos.ID, op scheduler.Operation) mesos.TaskStatus {
	s.send(scheduler.Call{Type: scheduler.CallAccept, Accept: &scheduler.Accept{OfferIDs: []mesos.ID{offer}, Operations: []scheduler.Operation{op}, Filters: &scheduler.Filters{}}})
	id := slices.Concat(op.Launch.TaskInfos, op.LaunchGroup.TaskGroup.Tasks)[0].TaskID
	s.send(scheduler.Call{Type: scheduler.CallReconcile, Reconcile: &scheduler.Reconcile{Tasks: []scheduler.Task{{TaskID: id, AgentID: s.agent}}}})
	for {
		if status := s.next(scheduler.EventUpdate).Update.Status; status.TaskID == id {
			return status
		}
	}
}

// provide adds resources through a provider, and waits until they are offered together
// with the agent's own. Until then, a later offer may have only one of the two.
func (s *session) provide(resources []mesos.Resource) mesos.ID {
	client, err := provider.NewClient(provider.Options{Agent: s.master.AgentAddress(s.agent)})
	must(s.t, err)
	stream, err := client.Subscribe(s.t.Context(), provider.Info{Type: "test", Name: "test"})
	must(s.t, err)
	event, err := stream.Next()
	must(s.t, err)
	id := event.Subscribed.ProviderID
	for i := range resources {
		resources[i].ProviderID = id
	}
	state := &provider.State{Resources: resources, Version: mesos.UUID{Value: mesos.NewUUID()}}
	must(s.t, stream.Send(s.t.Context(), provider.Call{Type: provider.CallState, ProviderID: id, State: state}))
	for found := false; !found; {
		offers := s.next(scheduler.EventOffers).Offers.Offers
		has := func(provider mesos.ID) bool {
			return slices.ContainsFunc(offers[0].Resources, func(r mesos.Resource) bool { return r.ProviderID == provider })
		}
		found = has(id) && has(mesos.ID{})
		s.decline(offers...)
	}
	return id
}

// recording is a file in testdata: the launches that a scheduler sent to a Mesos
// 1.12.0 master, each with the offer that it used and any objection.
type recording struct {
	Framework mesos.FrameworkInfo
	Launches  []struct {
		Role      string
		Offered   []mesos.Resource
		Operation json.RawMessage
		Refusal   *mesos.TaskStatus
	}
}

func TestItRefusesWhatARealMasterRefused(t *testing.T) {
	for _, name := range []string{"updates", "provider", "roles", "revocable"} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile("testdata/" + name + ".json")
			must(t, err)
			var r recording
			must(t, json.Unmarshal(data, &r))
			// The agent has all that the first offer had, and whatever came later.
			var total []mesos.Resource
			for _, l := range r.Launches {
				offered := slices.Clone(l.Offered)
				for i := range offered {
					offered[i].AllocationInfo = mesos.AllocationInfo{}
				}
				extra, _ := mesos.Subtract(offered, total)
				total = mesos.Add(total, extra)
			}
			isProvided := func(r mesos.Resource) bool { return r.ProviderID.Value != "" }
			s := subscribe(t, fakemaster.Options{}, r.Framework, slices.DeleteFunc(slices.Clone(total), isProvided))
			if provided := slices.DeleteFunc(total, func(r mesos.Resource) bool { return !isProvided(r) }); len(provided) > 0 {
				recorded := provided[0].ProviderID.Value
				must(t, json.Unmarshal(bytes.ReplaceAll(data, []byte(recorded), []byte(s.provide(provided).Value)), &r))
			}

			for i, l := range r.Launches {
				// A provider's resources came and went, and a group had ended before "job".
				var same []mesos.Resource
				if name != "provider" && !bytes.Contains(l.Operation, []byte(`"name":"job"`)) {
					same = l.Offered
				}
				offer := s.offer(l.Role, same)
				if diff := cmp.Diff(mesos.Add(same), mesos.Add(offer.Resources), cmpopts.SortSlices(func(a, b mesos.Resource) bool {
					x, _ := json.Marshal(a)
					y, _ := json.Marshal(b)
					return string(x) < string(y)
				})); diff != "" && same != nil {
					t.Errorf("offer %d (-Mesos +fake):\n%s", i, diff)
				}
				var op scheduler.Operation
				must(t, json.Unmarshal([]byte(strings.NewReplacer("FRAMEWORK", s.framework.Value, "AGENT", s.agent.Value).Replace(string(l.Operation))), &op))
				got, want := s.launch(offer.ID, op), l.Refusal
				if want == nil {
					want = &mesos.TaskStatus{State: mesos.TaskStaging, Reason: mesos.ReasonReconciliation}
				}
				if words, _, _ := strings.Cut(want.Message, "cpus(allocated"); got.State != want.State || got.Reason != want.Reason || !strings.HasPrefix(got.Message, words) {
					t.Errorf("launch %d: got %s %s %q, want %s %s %q", i, got.State, got.Reason, got.Message, want.State, want.Reason, want.Message)
				}
			}
		})
	}
}

func (s *session) task(id string) scheduler.Operation {
	return scheduler.Operation{Type: scheduler.OperationLaunch, Launch: scheduler.Launch{TaskInfos: []mesos.TaskInfo{{
		TaskID: mesos.ID{Value: id}, AgentID: s.agent, Resources: []mesos.Resource{mesos.ScalarResource("cpus", 1)},
		Executor: &mesos.ExecutorInfo{ExecutorID: mesos.ID{Value: "e"}, Command: &mesos.CommandInfo{Value: "true"}},
	}}}}
}

func TestOffersAndStreamsGoStale(t *testing.T) {
	info := mesos.FrameworkInfo{FailoverTimeout: 600}
	s := subscribe(t, fakemaster.Options{}, info, nil)
	offer, old := s.offer("", nil), s.Subscription
	info.ID = s.framework
	s.subscribe(info)

	if status := s.launch(offer.ID, s.task("late")); status.State != mesos.TaskLost || status.Reason != mesos.ReasonInvalidOffers {
		t.Errorf("got %+v", status)
	}
	if err := old.Send(scheduler.Call{Type: scheduler.CallRevive, FrameworkID: s.framework}); err == nil || !strings.Contains(err.Error(), "stream ID") {
		t.Errorf("got %v", err)
	}
	s.Subscription = old
	if message := s.next(scheduler.EventError).Error.Message; message != "Framework failed over" {
		t.Errorf("got %q", message)
	}
}

func TestAsMesos13ItRefusesWhatCameLater(t *testing.T) {
	s := subscribe(t, fakemaster.Options{Mesos13: true}, mesos.FrameworkInfo{Capabilities: []mesos.Capability{{Type: mesos.ReservationRefinement}}}, nil)
	offer := s.offer("", nil)
	if r := offer.Resources[0]; r.Role != mesos.Unreserved {
		t.Errorf("the offer is not in the old format: %+v", r)
	}
	for mention, spoil := range map[string]func(*mesos.TaskInfo){
		"'limits'":              func(t *mesos.TaskInfo) { t.Limits = map[string]mesos.Scalar{"cpus": {Value: 2}} },
		"'max_completion_time'": func(t *mesos.TaskInfo) { t.MaxCompletionTime = &mesos.DurationInfo{} },
		"'reservations'":        func(t *mesos.TaskInfo) { t.Resources[0].Reservations = []mesos.Reservation{{Role: "lab"}} },
	} {
		op := s.task("new")
		spoil(&op.Launch.TaskInfos[0])
		err := s.Send(scheduler.Call{Type: scheduler.CallAccept, FrameworkID: s.framework, Accept: &scheduler.Accept{OfferIDs: []mesos.ID{offer.ID}, Operations: []scheduler.Operation{op}}})
		if refusal, ok := errors.AsType[*scheduler.Refusal](err); !ok || !strings.Contains(refusal.Body, mention) {
			t.Errorf("got %v, want %s", err, mention)
		}
	}
	_, err := s.client.Subscribe(t.Context(), mesos.FrameworkInfo{Capabilities: []mesos.Capability{{Type: "REGION_AWARE"}}})
	if err == nil || !strings.Contains(err.Error(), "Failed to find enum for 'REGION_AWARE'") {
		t.Errorf("got %v", err)
	}
}
