package slurmtask

import (
	"context"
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
	// Env is what the job gets, below its command's own variables.
	Env map[string]string
}

// Run returns when the job has ended. If the task is stopped, Run cancels the job, and
// waits for Slurm to confirm that until ctx ends.
func (j Job) Run(ctx context.Context, t *runner.Task) runner.Result {
	if err := t.LookUpUser(); err != nil {
		return t.Abort(err)
	}
	folder, err := sandbox.Open(j.Folders, t)
	if err != nil {
		return t.Abort(err)
	}
	defer folder.Close()
	result := j.submit(ctx, t, folder)
	folder.Drain(context.Background()) // only this process has these pipes
	if t.Started {
		result = folder.Conclude(result)
	}
	return result
}

func (j Job) submit(ctx context.Context, t *runner.Task, folder *sandbox.Folder) runner.Result {
	env := maps.Clone(j.Env)
	maps.Copy(env, t.Command.Env)
	user := t.Account
	batch, err := j.Site.Submit(t.Stopping, slurm.Job{
		SlurmJob: j.SlurmJob, Task: t.ID, Command: t.Command.Args, Env: env, Dir: t.Chdir, Stdout: folder.Stdout, Stderr: folder.Stderr,
		User: slurm.User{Name: user.Name, Home: user.Home, UID: user.UID, GID: user.GID, Groups: user.Groups},
	})
	if err != nil {
		return t.Abort(translate(err))
	}
	defer batch.Close()
	t.Labels[api.SlurmJobLabel] = batch.ID()

	end, stopped := batch.Wait(t.Stopping, func(status slurm.Status) {
		t.Started = t.Started || status.Started
		update := runner.Update{State: runner.Starting, Message: status.Message}
		if t.Started {
			update.State = runner.Running
		}
		t.Notify(update)
	})
	if stopped != nil {
		t.AnnounceKill()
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
