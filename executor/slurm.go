package executor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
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
	need.Choose = func(granted api.Verdict) ([][]api.Device, error) {
		wants[0].Granted = granted
		return e.Registry.Choose(wants...)
	}
	need.Claim = func(granted api.Verdict) (err error) {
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

// runInSlurm is the life of a task that is a Slurm job.
func (t *task) runInSlurm() ending {
	if err := t.lookUpUser(); err != nil {
		return t.settle(endingOf(err))
	}
	defer t.output.drain()
	folder, err := t.executor.machine.makeFolder(t.id, t.account.User, &t.output)
	if err != nil {
		return t.settle(endingOf(err))
	}
	defer folder.close()
	env := map[string]string{"MESOS_TASK_ID": t.id}
	maps.Copy(env, t.plan.command.env)
	batch, err := t.executor.Slurm.Submit(t.stopping, slurm.Job{
		SlurmJob: *t.plan.slurm, Task: t.id, Command: t.plan.command.args, Env: env, Stdout: folder.stdout, Stderr: folder.stderr,
		User: slurm.User{Name: t.account.Name, Home: t.account.Home, UID: t.account.UID, GID: t.account.GID, Groups: t.account.Groups},
	})
	if err != nil {
		return t.settle(endingOf(err))
	}
	defer batch.Close()
	t.slurmJob = batch.ID()

	end, stopped := batch.Wait(t.stopping, func(status slurm.Status) {
		state := mesos.TaskStarting
		if t.started = t.started || status.Started; t.started {
			state = mesos.TaskRunning
		}
		t.send(mesos.TaskStatus{State: state, Message: status.Message})
	})
	if stopped != nil {
		t.announceKill()
		if end, err = batch.Cancel(t.executor.leaving); err != nil {
			result := t.verdict()
			result.message += "; Slurm has not confirmed the end of job " + batch.ID() + ", which the next executor will cancel"
			return result
		}
	}
	if t.started = t.started || end.Started; t.started && (end.Exit != 0 || end.Cause == api.CauseExited) {
		t.exit = strconv.Itoa(exitCode(end.Exit))
	}
	if end.Cause == api.CauseExited && end.Exit == 0 {
		return t.settle(finished(end.Cause, end.Message))
	}
	return t.settle(ending{mesos.TaskFailed, end.Cause, "", end.Message})
}
