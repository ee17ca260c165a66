package executor

import (
	"context"
	"maps"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/slurm"
)

// runInSlurm is the life of a task that is a Slurm job.
func (t *task) runInSlurm() ending {
	if err := t.lookUpUser(); err != nil {
		return t.settle(endingOf(err))
	}
	if err := t.makeFolder(); err != nil {
		return t.settle(endingOf(err))
	}
	defer t.folder.Close()
	result := t.submit()
	t.folder.Drain(context.Background()) // only the executor has these pipes
	if t.started {
		result = t.explainOutput(result)
		t.record(result, t.exit)
	}
	return result
}

// submit returns when the job has ended.
func (t *task) submit() ending {
	env := map[string]string{"MESOS_TASK_ID": t.id}
	maps.Copy(env, t.plan.command.env)
	batch, err := t.executor.Slurm.Submit(t.stopping, slurm.Job{
		SlurmJob: *t.plan.slurm, Task: t.id, Command: t.plan.command.args, Env: env, Stdout: t.folder.Stdout, Stderr: t.folder.Stderr,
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
		t.exit = new(exitCode(end.Exit))
	}
	if end.Cause == api.CauseExited && end.Exit == 0 {
		return t.settle(finished(end.Cause, end.Message))
	}
	return t.settle(ending{mesos.TaskFailed, end.Cause, "", end.Message})
}
