package executor

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/slurm"
)

// fence is Slurm's hold for the tasks of one launch. It lasts until the last has left.
type fence struct {
	*slurm.Hold
	tasks atomic.Int32
}

func (f *fence) leave() {
	if f.tasks.Add(-1) == 0 {
		f.Release()
	}
}

// claimBehindFence is a plain claim on a host that is not one of Slurm's nodes.
func (e *executor) claimBehindFence(ctx context.Context, batch []*task, wants []devicemgr.Want) (claims []*devicemgr.Claim, err error) {
	need := slurm.Need{Task: batch[0].id}
	for _, t := range batch {
		need.CPUs, need.Mem, need.Requests = need.CPUs+t.plan.cpus, need.Mem+t.plan.mem, append(need.Requests, t.plan.requests...)
	}
	need.Choose = func(granted api.StateFunc) ([][]api.Device, error) {
		wants[0].Granted = granted
		return e.Registry.Choose(wants...)
	}
	need.Claim = func(granted api.StateFunc) (err error) {
		wants[0].Granted = granted
		claims, err = e.Registry.Claim(ctx, wants...)
		return err
	}
	f := new(fence)
	if e.Slurm.Lends() && !slices.ContainsFunc(batch, func(t *task) bool { return !t.plan.bestEffort }) {
		for i := range wants {
			wants[i].Unfenced = true
		}
		err = e.Slurm.Borrow(batch[0].stopping, func() error { return need.Claim(nil) })
	} else if err = e.admitToNode(wants); err == nil {
		f.Hold, err = e.Slurm.Hold(batch[0].stopping, need)
	}
	if err != nil {
		return nil, err
	}
	f.tasks.Store(int32(len(batch)))
	for _, t := range batch {
		t.fence, t.slurmJob = f, f.Job()
	}
	return claims, nil
}

// admitToNode spares Slurm a placeholder for tasks that the claim would turn away.
func (e *executor) admitToNode(wants []devicemgr.Want) (err error) {
	if report, _ := e.Registry.Snapshot(); e.Slurm != nil {
		for _, want := range wants {
			err = cmp.Or(err, api.Admit(report.Reservations, want.Claimant))
		}
	}
	return err
}
