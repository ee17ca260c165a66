package executor

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

const (
	// maxTasks leaves room under Go's 10,000 threads, past which it ends the
	// program: a task's command keeps one waiting, and so may its health check.
	maxTasks = 4000
	// maxSlurmJobs is apart from that, since those have no process here.
	maxSlurmJobs = 20_000

	// descriptorsPerTask are its two pipes, two namespaces, process and memory
	// alarm, and one to spare for starts and health checks.
	descriptorsPerTask = 7
	// descriptorsPerSlurmJob are both ends of its two pipes.
	descriptorsPerSlurmJob = 4
	// ownDescriptors are for all else, so that a full executor can still kill.
	ownDescriptors = 256
)

// descriptorLimit is the hard limit, to which Go has raised the soft one.
func descriptorLimit() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // it then counts as none
	return int(min(limit.Max, math.MaxInt32))
}

func (p plan) descriptors() int {
	switch {
	case p.capacity:
		return 0
	case p.slurm != nil:
		return descriptorsPerSlurmJob
	default:
		return descriptorsPerTask
	}
}

// hasDescriptorsFor admits one task however low the limit is.
func (e *executor) hasDescriptorsFor(p plan) bool {
	room := max(e.descriptors-ownDescriptors, descriptorsPerTask) - p.descriptors()
	if e.descriptors == 0 || len(e.tasks)*descriptorsPerTask <= room {
		return true
	}
	for _, t := range e.tasks {
		room -= t.plan.descriptors()
	}
	return room >= 0
}

// roomFor fails if the executor has all the tasks of that kind that it can take.
func (e *executor) roomFor(p plan) error {
	if p.capacity {
		return nil
	}
	if !e.hasDescriptorsFor(p) {
		return fmt.Errorf("the executor has too many tasks, since it may open only %d files: raise the agent's LimitNOFILE", e.descriptors)
	}
	limit, kind := maxTasks, "tasks"
	if p.slurm != nil {
		limit, kind = maxSlurmJobs, "Slurm jobs"
	}
	if len(e.tasks) < limit {
		return nil
	}
	n := 0
	for _, t := range e.tasks {
		if !t.plan.capacity && (t.plan.slurm == nil) == (p.slurm == nil) {
			n++
		}
	}
	if n >= limit {
		return fmt.Errorf("the executor has too many %s: the limit is %d at once", kind, limit)
	}
	return nil
}
