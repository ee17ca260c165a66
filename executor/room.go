package executor

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/executor/internal/taskinfo"
)

const (
	// maxTasks leaves room under Go's 10,000 threads, past which it ends the
	// program: a task's command keeps one waiting, and so may its health check.
	maxTasks = 4000
	// maxSlurmJobs is apart from that, since those have no process here.
	maxSlurmJobs = 20_000

	// descriptorsPerTask are its two pipes, two namespaces, process and memory
	// alarm, and one to spare for its input, starts and health checks.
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

// room counts an executor's tasks against its limits.
type room struct {
	// descriptors is how many files the executor may have open, or 0 for no limit.
	descriptors      int
	tasks, slurmJobs int
}

// add counts a task that has come, or with n of -1 one that has gone.
func (r *room) add(p taskinfo.Plan, n int) {
	if p.Slurm != nil {
		r.slurmJobs += n
	} else if !p.Capacity {
		r.tasks += n
	}
}

// check fails if the executor has all the tasks of that kind that it can take. One
// task fits however few descriptors there are.
func (r *room) check(p taskinfo.Plan) error {
	after := *r
	after.add(p, 1)
	needed := after.tasks*descriptorsPerTask + after.slurmJobs*descriptorsPerSlurmJob
	switch {
	case p.Capacity:
		return nil
	case r.descriptors > 0 && needed > max(r.descriptors-ownDescriptors, descriptorsPerTask):
		return fmt.Errorf("the executor has too many tasks, since it may open only %d files: raise the agent's LimitNOFILE", r.descriptors)
	case p.Slurm == nil && after.tasks > maxTasks:
		return fmt.Errorf("the executor has too many tasks: the limit is %d at once", maxTasks)
	case p.Slurm != nil && after.slurmJobs > maxSlurmJobs:
		return fmt.Errorf("the executor has too many Slurm jobs: the limit is %d at once", maxSlurmJobs)
	default:
		return nil
	}
}
