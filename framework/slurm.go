package framework

import (
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/api"
)

// slurmObstacle says why Slurm keeps a task off an agent, or "".
func (f *Fleet) slurmObstacle(a *agent, task Task) (why string, d distance) {
	load, job := a.report.Slurm, task.Spec.Slurm
	if load == nil {
		load = new(api.SlurmLoad)
	}
	switch {
	case job != nil:
	case load.Node == nil:
		return "", 0
	case a.lendsTo(task):
		return load.Node.Loan.Closed, noDevice
	default:
		return load.Node.Closed, noDevice
	}
	i := slices.IndexFunc(load.Partitions, func(p api.SlurmPartition) bool { return p.Name == job.Partition })
	if i < 0 {
		return "no job goes to a Slurm partition " + job.Partition, map[bool]distance{true: excluded, false: lacking}[load.Partitions == nil]
	}
	p := load.Partitions[i]
	for t := range f.tasksOn[a.id] {
		if t.submitting == p.Name {
			p.Pending++
		}
	}
	if p.Closed == "" && p.MaxPending > 0 && p.Pending >= p.MaxPending {
		return fmt.Sprintf("Slurm's partition %s is about to be full", p.Name), noDevice
	}
	return p.Closed, noDevice
}

// lendsTo reports whether the task would run there on what Slurm lends.
func (a *agent) lendsTo(task Task) bool {
	load := a.report.Slurm
	return task.Spec.BestEffort && load != nil && load.Node != nil && load.Node.Loan != nil
}

// slurmShare is how much of a resource Mesos offers although Slurm has it.
func (a *agent) slurmShare(name string) float64 {
	if a.report.Slurm == nil || a.report.Slurm.Node == nil {
		return 0
	}
	switch n := a.report.Slurm.Node; name {
	case "cpus":
		return float64(n.Held.CPUs + n.Reserved.CPUs)
	case "mem":
		return float64(n.Held.Mem + n.Reserved.Mem)
	default:
		return 0
	}
}
