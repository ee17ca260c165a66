// Package slurm lets Mesos' tasks work beside Slurm's jobs. [Open] returns a
// [Site], which is one process's connection to Slurm.
//
// # Polling
//
// A Site polls Slurm, and tells a [Registry] the load and which devices Slurm's
// jobs have. The processes on a host share one poll through their run folder.
// [Refresh] makes them poll at once, and is meant for a Prolog or an Epilog.
//
// # On a compute node
//
// Polling alone would race with Slurm's scheduler. So [Site.Hold] has Slurm
// allocate what a task needs to a placeholder: a job that runs no process.
//
//	hold, err := site.Hold(ctx, need) // ErrBusy: try again later
//	defer hold.Release()              // after the task's processes are gone
//	run(hold.Ending(), hold.Lost())   // SIGTERM at the first, and SIGKILL at the second
//
// [Site.Borrow] starts a best-effort task on what is idle, with no placeholder.
//
// # On a head node
//
// [Site.Submit] runs the task as a batch job, and [Batch.Wait] follows it.
//
// # After a crash or a lost answer
//
// A Site writes each job to its journal in the state folder before it asks Slurm,
// and puts the journal's id in the job's name. Before the job is put to use, the
// journal also gets its id and submit time, since a name can be changed, and a
// placeholder's devices, since it must outlast their release steps.
//
// After each poll, a sweep cancels the jobs that are no longer wanted: the Site's
// own, and those of a dead process whose tasks are gone. So a lost answer leaks
// nothing, and no request ever has to be repeated.
package slurm
