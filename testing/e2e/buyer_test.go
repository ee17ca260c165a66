package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

// buyer is a framework of the role "lab" that knows nothing of reports, and goes by offers alone.
type buyer struct {
	*lab
	subscription *wire.Subscription

	mu sync.Mutex
	id mesos.ID
	// offer is the latest, and wish returns what to do with one, or nil.
	offer      mesos.Offer
	wish       func(mesos.Offer) []wire.Operation
	statuses   map[string]mesos.TaskStatus
	operations map[string][]mesos.OperationStatus
}

func (l *lab) buy() *buyer {
	t := l.t
	t.Helper()
	b := &buyer{lab: l, statuses: map[string]mesos.TaskStatus{}, operations: map[string][]mesos.OperationStatus{}}
	client, err := wire.NewClient(wire.Options{Master: l.master})
	must(t, err)
	info := framework.NewFleet(framework.Config{Name: "buyer", User: whoami(t), Roles: []string{"lab"}}).Info()
	eventually(t, "the master takes a subscription", func() bool {
		b.subscription, err = client.Subscribe(context.Background(), info)
		return err == nil
	})
	var listening sync.WaitGroup
	listening.Go(func() {
		for event, err := b.subscription.Next(); err == nil; event, err = b.subscription.Next() {
			b.locked(func() { b.hear(event) })
		}
	})
	t.Cleanup(func() {
		b.subscription.Close()
		listening.Wait()
		client.Close()
	})
	return b
}

func (b *buyer) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

// call ignores errors: the test times out without it.
func (b *buyer) call(call wire.Call) {
	call.FrameworkID = b.id
	_ = b.subscription.Send(call)
}

func (b *buyer) hear(event wire.Event) {
	for _, b.offer = range event.Offers.Offers {
		// The filter gives other frameworks a turn.
		reply := wire.Accept{OfferIDs: []mesos.ID{b.offer.ID}, Filters: &wire.Filters{RefuseSeconds: 0.05}}
		if b.wish != nil {
			reply.Operations = b.wish(b.offer)
		}
		if b.call(wire.Call{Type: wire.CallAccept, Accept: &reply}); reply.Operations != nil {
			b.wish = nil
		}
	}
	switch status, op := event.Update.Status, event.Operation.Status; event.Type {
	case wire.EventSubscribed:
		b.id = event.Subscribed.FrameworkID
	case wire.EventOperation:
		b.operations[op.OperationID.Value] = append(b.operations[op.OperationID.Value], op)
	case wire.EventUpdate:
		if b.statuses[status.TaskID.Value] = status; status.UUID != nil {
			b.call(wire.Call{Type: wire.CallAcknowledge, Acknowledge: &wire.Acknowledge{AgentID: status.AgentID, TaskID: status.TaskID, UUID: status.UUID}})
		}
	}
}

func (b *buyer) until(what string, ready func() bool) {
	b.t.Helper()
	done := false
	defer b.locked(func() {
		if !done {
			b.t.Logf("the last offer had %s, and the tasks are %+v", providedIn(b.offer), b.statuses)
		}
	})
	eventually(b.t, what, func() bool {
		b.locked(func() { done = ready() })
		return done
	})
}

// providedIn lists an offer's resources from the provider, as an agent's flag
// would. It shows the guard only if there is nothing else.
func providedIn(offer mesos.Offer) string {
	var parts []string
	var guard string
	for _, r := range mesos.Add(offer.Resources) {
		value := fmt.Sprint(r.Amount())
		if r.Set != nil {
			value = "{" + strings.Join(r.Set.Item, ",") + "}"
		}
		if r.Name == api.GuardResource {
			guard = "guard"
		} else if r.ProviderID.Value != "" {
			parts = append(parts, strings.TrimSuffix(r.Name+"("+r.ReservedFor()+")", "(*)")+":"+value)
		}
	}
	if slices.Sort(parts); parts == nil {
		return guard
	}
	return strings.Join(parts, ";")
}

// isOffered waits for a new offer with just that from the provider.
func (b *buyer) isOffered(format string, args ...any) (offer mesos.Offer) {
	b.t.Helper()
	want := fmt.Sprintf(format, args...)
	b.locked(func() { b.offer = mesos.Offer{} })
	b.until("an offer has "+want, func() bool {
		offer = b.offer
		return offer.ID.Value != "" && providedIn(offer) == want
	})
	return offer
}

func cards(ids ...string) mesos.Resource {
	return mesos.Resource{Name: "card", Type: mesos.TypeSet, Set: &mesos.Set{Item: ids}}
}

// pick finds amounts among what the provider has in an offer, whatever is reserved.
func pick(offer mesos.Offer, amounts []mesos.Resource) (picked []mesos.Resource, ok bool) {
	for _, want := range amounts {
		for _, r := range offer.Resources {
			part := r
			part.Name, part.Scalar, part.Set = want.Name, want.Scalar, want.Set
			if _, within := mesos.Subtract([]mesos.Resource{r}, []mesos.Resource{part}); within && r.ProviderID.Value != "" {
				picked = append(picked, part)
				break
			}
		}
	}
	return picked, len(picked) == len(amounts)
}

// launch gives a task those of the provider's resources, and returns its first status.
func (b *buyer) launch(task mesos.TaskInfo, provided ...mesos.Resource) (status mesos.TaskStatus) {
	b.t.Helper()
	executor := framework.Executor{Path: program("hotbay-executor"), Env: map[string]string{"GORACE": "atexit_sleep_ms=0"}}
	wish := func(offer mesos.Offer) []wire.Operation {
		share, rest, short := framework.Take(offer.Resources, framework.Need{Amounts: map[string]float64{"cpus": 0.1, "mem": 256}}, nil)
		own, _, err := framework.Take(rest, framework.Need{Amounts: map[string]float64{"cpus": 0.1, "mem": 32}}, nil)
		picked, ok := pick(offer, provided)
		if short != nil || err != nil || !ok {
			return nil
		}
		task.Name, task.AgentID, task.Resources = task.TaskID.Value, offer.AgentID, slices.Concat(own, picked)
		if task.Command == nil {
			task.Executor = new(executor.Info(b.id, mesos.ID{Value: "hotbay"}, share))
		}
		return []wire.Operation{{Type: wire.OperationLaunch, Launch: wire.Launch{TaskInfos: []mesos.TaskInfo{task}}}}
	}
	id := task.TaskID.Value
	for status.State == "" || status.Reason == mesos.ReasonInvalidOffers {
		b.locked(func() { b.wish, b.statuses[id] = wish, mesos.TaskStatus{} })
		b.until(id+" has a status", func() bool {
			status = b.statuses[id]
			return status.State != ""
		})
	}
	return status
}

func (b *buyer) sees(task string, state mesos.TaskState) (status mesos.TaskStatus) {
	b.t.Helper()
	b.until(task+" has ended or is "+string(state), func() bool {
		status = b.statuses[task]
		return status.State == state || status.State.Terminal()
	})
	if status.State != state {
		b.t.Fatalf("%s is %s, want %s: %s", task, status.State, state, status.Message)
	}
	return status
}

// operate reserves some of the provider's resources for the buyer's role, or
// unreserves them. It returns the first status, which it does not acknowledge.
func (b *buyer) operate(id string, kind wire.OperationType, amounts ...mesos.Resource) (status mesos.OperationStatus) {
	b.t.Helper()
	wish := func(offer mesos.Offer) []wire.Operation {
		picked, ok := pick(offer, amounts)
		op := wire.Operation{Type: kind, ID: mesos.ID{Value: id}, Unreserve: wire.Reserve{Resources: picked}}
		if !ok {
			return nil
		} else if kind == wire.OperationReserve {
			for i := range picked {
				picked[i].Reservations = []mesos.Reservation{{Type: mesos.ReservationDynamic, Role: "lab"}}
			}
			op.Reserve, op.Unreserve = op.Unreserve, op.Reserve
		}
		return []wire.Operation{op}
	}
	for status.State == "" || status.State == mesos.OperationError && strings.Contains(status.Message, "no longer valid") {
		b.locked(func() { b.wish, b.operations[id] = wish, nil })
		status = b.hearsOf(id, 1)
	}
	return status
}

// hearsOf waits for the nth status of an operation.
func (b *buyer) hearsOf(id string, nth int) (status mesos.OperationStatus) {
	b.t.Helper()
	b.until(fmt.Sprintf("operation %s has had %d statuses", id, nth), func() bool {
		if len(b.operations[id]) >= nth {
			status = b.operations[id][nth-1]
		}
		return status.State != ""
	})
	return status
}

func (b *buyer) acknowledge(status mesos.OperationStatus) {
	b.locked(func() {
		b.call(wire.Call{Type: wire.CallAcknowledgeOperation, AcknowledgeOperation: &wire.AcknowledgeOperation{
			AgentID: status.AgentID, ProviderID: status.ProviderID, OperationID: status.OperationID, UUID: status.UUID.Value,
		}})
	})
}
