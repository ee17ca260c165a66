// Package owners enforces reservations on tasks. An owner's task takes its devices
// back from their borrowers, and a borrower's task goes when it is told to.
package owners

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner"
)

// releaseTimeout is how long an owner's task waits for a device after its borrower
// must be gone, since the device may have release steps.
const releaseTimeout = 30 * time.Second

// Allocator evicts the borrowers of the devices that an owner's tasks were launched
// for, and has those tasks wait meanwhile.
type Allocator struct {
	Next     runner.Allocator
	Registry *devicemgr.Registry
}

// Allocate implements [runner.Allocator].
func (a Allocator) Allocate(ctx context.Context, request runner.Request) ([]runner.Allocation, error) {
	allocations, err := a.Next.Allocate(ctx, request)
	if request.Retry || !errors.Is(err, api.ErrUnavailable) {
		return allocations, err
	}
	first := request.Wants[0]
	demand := api.Demand{ID: newID(), Owner: first.Claimant, Task: first.Holder.Task}
	for _, want := range request.Wants {
		demand.Devices = append(demand.Devices, want.Requests...)
	}
	report, _ := a.Registry.Snapshot()
	if victims, _ := report.Victims(demand); demand.Owner.BestEffort || len(victims) == 0 {
		return nil, err
	}
	reclaim, failed := a.Registry.Reclaim(ctx, first.Holder.Framework, demand, releaseTimeout)
	a.Registry.SetProblem("reclaims", failed)
	if failed != nil || reclaim.State == api.Refused {
		return nil, err
	}
	// A demand for nothing calls off the task's earlier one.
	callOff := func() { a.Reclaim(ctx, first.Holder.Framework, api.Demand{ID: newID(), Task: demand.Task}) }
	return nil, runner.Pending{Err: err, Wait: time.Until(reclaim.Until), GiveUp: callOff}
}

// Reclaim acts on a framework's demand. A failure shows in the host's report.
func (a Allocator) Reclaim(ctx context.Context, framework string, demand api.Demand) {
	_, err := a.Registry.Reclaim(ctx, framework, demand, 0)
	a.Registry.SetProblem("reclaims", err)
}

func newID() string { return strings.ToLower(rand.Text()) }

// Borrower is the hook of a best-effort task. It tells the task what it has borrowed,
// and stops the task and its group when an owner wants that back.
type Borrower struct {
	runner.NopHook
	// reservations are those that the task started on, which give it maxWait to go.
	reservations []string
	maxWait      time.Duration
}

// Claimed acts at once on an eviction that has already come.
func (b *Borrower) Claimed(e *runner.Execution) runner.Work {
	b.reservations, b.maxWait = e.Allocation.Loan()
	e.Labels[api.BorrowedLabel] = strings.Join(b.reservations, ",")
	select {
	case eviction := <-e.Allocation.Evicted():
		preempt(e.Peers, eviction)
	default:
	}
	return func(ctx context.Context) {
		for {
			select {
			case eviction := <-e.Allocation.Evicted():
				preempt(e.Peers, eviction)
			case <-ctx.Done():
				return
			}
		}
	}
}

// Variables implements [runner.Hook].
func (b *Borrower) Variables(e *runner.Execution) {
	if b.reservations != nil {
		e.Env[api.EnvBorrowed] = strings.Join(b.reservations, ",")
		e.Env[api.EnvMaxWait] = strconv.FormatFloat(graceWithin(e.Task, b.maxWait).Seconds(), 'f', -1, 64)
	}
}

func preempt(tasks []*runner.Task, eviction devicemgr.Eviction) {
	result := runner.Killed.For(api.CausePreempted, fmt.Sprintf("the task was preempted, because %s", eviction.Reason))
	result.Labels = map[string]string{api.ReservationLabel: eviction.Reservation}
	for _, t := range tasks {
		t.Stop(result, graceWithin(t, time.Until(eviction.By)))
	}
}

// graceWithin gives a task all that the owner allows, unless it has asked for less.
func graceWithin(t *runner.Task, allowed time.Duration) time.Duration {
	if t.OwnGrace {
		return min(t.Grace, allowed)
	}
	return allowed
}
