package slurmtask

import (
	"context"
	"errors"
	"maps"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/slurm"
)

// Job is a task that Slurm runs, on any of its nodes. Only its folder is on this host.
type Job struct {
	api.SlurmJob
	// Site is nil on a host that submits nothing.
	Site    *slurm.Site
	Folders sandbox.Maker
	// Framework is the name of the task's.
	Framework string
	// Env is what the job gets, below its command's own variables.
	Env map[string]string
}

// Run returns when the job has ended. If the task is stopped, Run cancels the job, and
// waits for Slurm to confirm that until ctx ends. But a shutdown leaves a job that has
// a key in Slurm, for the next executor to adopt.
func (j Job) Run(ctx context.Context, t *runner.Task) runner.Result {
	if err := t.LookUpUser(); err != nil {
		return t.Abort(err)
	}
	folder, err := sandbox.Open(j.Folders, t)
	if err != nil {
		return t.Abort(err)
	}
	batch, err := j.submit(t, folder)
	if err != nil {
		result := t.Abort(err)
		folder.Drain(context.Background())
		folder.Close()
		return result
	}
	// The job can be adopted until its output and its result are in the folder.
	defer batch.Close()
	defer folder.Close()
	result := j.follow(ctx, t, batch)
	batch.Flush()
	result.Message += batch.Notes()
	folder.Drain(context.Background()) // only this process has these pipes
	if t.Started {
		result = folder.Conclude(result)
	}
	return result
}

func (j Job) submit(t *runner.Task, folder *sandbox.Folder) (*slurm.Batch, error) {
	env := maps.Clone(j.Env)
	maps.Copy(env, t.Command.Env)
	user := t.Account
	batch, err := j.Site.Submit(t.Stopping, slurm.Job{
		SlurmJob: j.SlurmJob, Task: t.ID, Framework: j.Framework,
		Command: t.Command.Args, Env: env, Dir: t.Chdir, Stdout: folder.Stdout, Stderr: folder.Stderr,
		User: slurm.User{Name: user.Name, Home: user.Home, UID: user.UID, GID: user.GID, Groups: user.Groups},
	})
	if errors.Is(err, slurm.ErrNoJob) {
		return nil, runner.Failed.For(api.CauseSlurmCancelled, err.Error())
	} else if err != nil {
		return nil, translate(err)
	}
	return batch, nil
}

// follow reports on the job until it has ended, or has been left for adoption.
func (j Job) follow(ctx context.Context, t *runner.Task, batch *slurm.Batch) runner.Result {
	t.Labels[api.SlurmJobLabel] = batch.ID()
	if j.Key != "" {
		announce(t, batch)
	}

	end, stopped := batch.Wait(t.Stopping, func(status slurm.Status) {
		t.Started = t.Started || status.Started
		update := runner.Update{State: runner.Starting, Message: status.Message + batch.Notes()}
		if t.Started {
			update.State = runner.Running
		}
		t.Notify(update)
	})
	if stopped != nil && t.Result().Cause == api.CauseShutdown && batch.Detach() {
		result := t.Result()
		result.Message += "; Slurm job " + batch.ID() + " is left for the next executor to adopt"
		return result
	} else if stopped != nil {
		t.AnnounceKill()
		var err error
		if end, err = batch.Cancel(ctx); err != nil {
			result := t.Result()
			result.Message += "; Slurm has not confirmed the end of job " + batch.ID() + ", which the next executor will cancel"
			return result
		}
	}
	t.Started = t.Started || end.Started
	state := runner.Failed
	if end.Cause == api.CauseExited && end.Exit == 0 {
		state = runner.Finished
	}
	result := t.Abort(state.For(end.Cause, end.Message))
	if t.Started && (end.Exit != 0 || end.Cause == api.CauseExited) {
		result.Exit = runner.ExitCode(end.Exit)
	}
	return result
}

// announce returns once the agent has the job's id. A new job is still held then, so a
// framework that has had all of the task's updates, and no id, knows that the job has not run.
func announce(t *runner.Task, batch *slurm.Batch) {
	what := " has been submitted"
	if batch.Adopted() {
		what = " has been adopted"
	}
	select {
	case <-t.Notify(runner.Update{State: runner.Starting, Message: "Slurm job " + batch.ID() + what + batch.Notes()}):
	case <-t.Stopping.Done():
	}
}
