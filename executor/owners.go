package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
)

// releasePatience is how long an owner's task waits for a device after its
// borrower must be gone, since that may have release steps.
const releasePatience = 30 * time.Second

// allocationRole is "" where Mesos does not say, as for a framework with one role.
func allocationRole(resources []mesos.Resource) (role string) {
	for _, r := range resources {
		role = cmp.Or(role, r.AllocationInfo.Role)
	}
	return role
}

func rolesOf(f mesos.FrameworkInfo) []string {
	if f.Has(mesos.MultiRole) {
		return f.Roles
	}
	return []string{cmp.Or(f.Role, mesos.Unreserved)}
}

// claimant needs the task's account.
func (t *task) claimant() api.Claimant {
	who := api.Claimant{User: t.account.Name, Project: t.plan.project, Role: t.plan.role, BestEffort: t.plan.bestEffort}
	if roles := rolesOf(t.framework); who.Role == "" && len(roles) == 1 {
		who.Role = roles[0]
	}
	if t.plan.timeLimit != nil {
		who.TimeLimit = api.Duration(t.plan.timeLimit.Nanoseconds)
	}
	return who
}

// reclaim acts on a framework's demand. That may speak for any user and project, as
// its tasks may, and only for the roles that Mesos has let it have.
func (e *executor) reclaim(ctx context.Context, demand api.Demand) {
	if !slices.Contains(rolesOf(e.subscribed.FrameworkInfo), demand.Owner.Role) {
		demand.Owner.Role = ""
	}
	// In order, since each counts on those before it.
	previous, done := e.lastDemand, make(chan struct{})
	e.lastDemand = done
	e.leftovers.Go(func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		_, err := e.Registry.Reclaim(ctx, e.Env.FrameworkID, demand, 0)
		e.Registry.SetProblem("reclaims", err)
	})
}

// reclaimFor evicts the borrowers of the devices that an owner's tasks were launched
// for. It returns how long to wait for them, which is zero if it would not help.
func (e *executor) reclaimFor(ctx context.Context, batch []*task, why error) time.Duration {
	demand := api.Demand{ID: strings.ToLower(rand.Text()), Owner: batch[0].claimant(), Task: batch[0].id}
	for _, t := range batch {
		demand.Devices = append(demand.Devices, t.plan.requests...)
	}
	report, _ := e.Registry.Snapshot()
	if victims, _ := report.Victims(demand); !errors.Is(why, api.ErrUnavailable) || demand.Owner.BestEffort || len(victims) == 0 {
		return 0
	}
	reclaim, err := e.Registry.Reclaim(ctx, e.Env.FrameworkID, demand, releasePatience)
	if e.Registry.SetProblem("reclaims", err); err != nil || reclaim.State == api.Refused {
		return 0
	}
	return time.Until(reclaim.Until)
}

// callOff ends the reclaim for a task that will not start.
func (e *executor) callOff(ctx context.Context, t *task) {
	_, err := e.Registry.Reclaim(ctx, e.Env.FrameworkID, api.Demand{ID: strings.ToLower(rand.Text()), Task: t.id}, 0)
	e.Registry.SetProblem("reclaims", err)
}

// heedEvictions stops the task, and its group, when it has to go. It is in force when it returns.
func (t *task) heedEvictions(ctx context.Context, claim *devicemgr.Claim) (stop func()) {
	t.borrowed, t.maxWait = claim.Loan()
	if !t.plan.bestEffort {
		return func() {}
	}
	evict := func(eviction devicemgr.Eviction) {
		for _, member := range t.group {
			member.preemptedFor.CompareAndSwap(nil, &eviction.Reservation)
			message := fmt.Sprintf("the task was preempted, because %s", eviction.Reason)
			member.stop(ending{mesos.TaskKilled, api.CausePreempted, mesos.ReasonPreempted, message}, time.Until(eviction.By))
		}
	}
	select {
	case eviction := <-claim.Evicted():
		evict(eviction)
	default:
	}
	return background(ctx, func(ctx context.Context) {
		for {
			select {
			case eviction := <-claim.Evicted():
				evict(eviction)
			case <-ctx.Done():
				return
			}
		}
	})
}
