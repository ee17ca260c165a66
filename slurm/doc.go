// Package slurm lets Mesos' tasks work beside Slurm's jobs.
//
// A [Site] polls Slurm, and keeps a [Registry] told of the load and of which
// devices are Slurm's. The sites on a host share one poll through their run
// folder, and [Refresh] makes them poll at once.
//
// Polling alone would race. So on a compute node, [Site.Hold] has Slurm itself
// allocate what a task needs, to a placeholder job that runs no process. On a
// head node, [Site.Submit] runs the task as a Slurm job.
//
// Every job of a site's is recorded in its state folder before Slurm is asked,
// and has the site's own id in its name. Any such job that is no longer wanted
// is cancelled when a poll shows it: by that site or, if its process has died
// and its tasks are gone, by any other. So a lost answer leaks nothing, and no
// request ever has to be repeated. Before a job is put to use, its id and submit
// time are recorded too, since its name can be changed. So are a placeholder's
// devices, since it must outlast their release steps.
package slurm
