// Package slurmtask has the two ways in which a task meets Slurm. On one of Slurm's
// nodes, a [Fence] keeps Slurm off what the task has. On a host that may submit, a
// [Job] runs the task through Slurm.
package slurmtask

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/slurm"
)

// busyPause is the time between tries. Slurm may find room with no change to the devices.
const busyPause = 2 * time.Second

// Fence is an allocator that has Slurm hold a launch's CPUs, memory and devices with a
// placeholder job. Where Slurm lends, best-effort tasks need none.
type Fence struct {
	Next     runner.Allocator
	Site     *slurm.Site
	Registry *devicemgr.Registry
}

// Allocate implements [runner.Allocator].
func (f Fence) Allocate(ctx context.Context, request runner.Request) (allocations []runner.Allocation, err error) {
	claim := func(granted api.StateFunc) (err error) {
		request.Wants[0].Granted = granted
		allocations, err = f.Next.Allocate(ctx, request)
		return err
	}
	var hold *slurm.Hold
	if f.Site.Lends() && !slices.ContainsFunc(request.Wants, func(w devicemgr.Want) bool { return !w.Claimant.BestEffort }) {
		for i := range request.Wants {
			request.Wants[i].Unfenced = true
		}
		err = f.Site.Borrow(request.Tasks[0].Stopping, func() error { return claim(nil) })
	} else {
		hold, err = f.hold(request, claim)
	}
	if err != nil {
		return nil, translate(err)
	}
	for i := range allocations {
		allocations[i].Check = f.replugCheck(allocations[i].Claim)
	}
	if hold != nil {
		share(hold, request.Tasks, allocations)
	}
	return allocations, nil
}

// hold has Slurm set aside what the tasks need, and calls claim for what it has granted.
func (f Fence) hold(request runner.Request, claim func(api.StateFunc) error) (*slurm.Hold, error) {
	report, _ := f.Registry.Snapshot()
	first := request.Tasks[0]
	need := slurm.Need{
		Task: first.ID, Time: timeLimit(request.Tasks), Claim: claim,
		User: slurm.User{Name: first.Account.Name, UID: first.Account.UID, GID: first.Account.GID, Groups: first.Account.Groups},
	}
	for _, t := range request.Tasks {
		need.Grace = max(need.Grace, t.Grace)
	}
	for _, want := range request.Wants {
		// Spare Slurm a placeholder for tasks that the claim would turn away.
		if err := api.Admit(report.Reservations, want.Claimant); err != nil {
			return nil, err
		}
		need.CPUs += want.CPUs
		need.Mem += want.Mem
		need.Requests = append(need.Requests, want.Requests...)
	}
	need.Choose = func(granted api.StateFunc) ([][]api.Device, error) {
		request.Wants[0].Granted = granted
		return f.Registry.Choose(request.Wants...)
	}
	return f.Site.Hold(first.Stopping, need)
}

// timeLimit is the longest of the tasks', or 0 if any has none.
func timeLimit(tasks []*runner.Task) (longest time.Duration) {
	for _, t := range tasks {
		if t.TimeLimit == nil {
			return 0
		}
		longest = max(longest, *t.TimeLimit, time.Second)
	}
	return longest
}

// share ends the tasks if Slurm takes the placeholder away, and gives that back when
// the last of them has released its devices.
func share(hold *slurm.Hold, tasks []*runner.Task, allocations []runner.Allocation) {
	var holders atomic.Int32
	holders.Store(int32(len(tasks)))
	for i, t := range tasks {
		t.Labels[api.SlurmJobLabel] = hold.Job()
		unwatchEnding, unwatchLost := stopAt(hold.Ending(), t, t.Grace), stopAt(hold.Lost(), t, 0)
		allocations[i].Deadline = hold.Deadline()
		allocations[i].Released = func() {
			unwatchEnding()
			unwatchLost()
			if holders.Add(-1) == 0 {
				hold.Release()
			}
		}
	}
}

// stopAt stops the task when one of its hold's contexts ends.
func stopAt(ctx context.Context, t *runner.Task, grace time.Duration) (unwatch func() bool) {
	return context.AfterFunc(ctx, func() {
		why, cause := context.Cause(ctx), api.CauseSlurmRevoked
		if errors.Is(why, slurm.ErrTimeUp) {
			cause = api.CauseTimeLimit
		}
		t.Stop(runner.Failed.For(cause, why.Error()), grace)
	})
}

// replugCheck refuses a card that has come back where no placeholder keeps Slurm off
// it. That goes for one that was Slurm's from the start too, since it may have another index.
func (f Fence) replugCheck(claim *devicemgr.Claim) func(devicemgr.Grant) error {
	if borrowed, _ := claim.Loan(); slices.Contains(borrowed, api.SlurmReservation) {
		return nil
	}
	return func(grant devicemgr.Grant) error {
		d := api.Device{ID: grant.ID}
		for _, n := range grant.Nodes {
			d.Nodes = append(d.Nodes, n.Path)
		}
		if grant.Returned && f.Site.Fences(d) {
			return runner.Failed.For(api.CauseDeviceRemoved, "device "+grant.ID+" was plugged in as one of Slurm's")
		}
		return nil
	}
}

// translate says what an error of Slurm's means for a task.
func translate(err error) error {
	switch {
	case runner.ResultOf(err).Cause != api.CauseHostFault:
		return err
	case errors.Is(err, slurm.ErrBusy):
		return runner.Pending{Err: runner.Dropped.For(api.CauseSlurmBusy, err.Error()), Poll: busyPause}
	case errors.Is(err, slurm.ErrRefused):
		return runner.Invalid.For(api.CauseSlurmRefused, err.Error())
	default:
		return err
	}
}
