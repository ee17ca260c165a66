package framework

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hotbay/hotbay/api"
)

// partition is "" for a task that is no Slurm job.
func (t Task) partition() string { return cmp.Or(t.Spec.Slurm, new(api.SlurmJob)).Partition }

// adoptsOnly reports whether a task follows a job that is in Slurm already.
func adoptsOnly(spec api.Spec) bool { return spec.Slurm != nil && spec.Slurm.AdoptOnly }

// readableWith leaves out a Slurm job's key for an executor that would refuse it. That
// job then ends with its executor.
func (t Task) readableWith(features []api.Feature) Task {
	if t.Spec.Slurm != nil && !slices.Contains(features, api.FeatureSlurmAdoption) {
		job := *t.Spec.Slurm
		job.Key = ""
		t.Spec.Slurm = &job
	}
	return t
}

// slurmObstacle says why Slurm keeps a task off an agent with that load and those launches, or "".
func slurmObstacle(load *api.SlurmLoad, task Task, launches map[*launch]bool) (why string, d distance) {
	if load == nil {
		load = new(api.SlurmLoad)
	}
	switch {
	case adoptsOnly(task.Spec):
		return "", 0 // its job may be what fills the partition
	case task.Spec.Slurm != nil:
	case load.Node == nil:
		return "", 0
	case slurmLends(load, task):
		return load.Node.Loan.Closed, noDevice
	default:
		return load.Node.Closed, noDevice
	}
	i := slices.IndexFunc(load.Partitions, func(p api.SlurmPartition) bool { return p.Name == task.partition() })
	if i < 0 {
		why = "no job goes to a Slurm partition " + task.partition()
		if load.Partitions == nil {
			return why, excluded
		}
		return why, lacking
	}
	p := load.Partitions[i]
	for t := range launches {
		if t.submitting == p.Name {
			p.Pending++
		}
	}
	if p.Closed == "" && p.MaxPending > 0 && p.Pending >= p.MaxPending {
		return fmt.Sprintf("Slurm's partition %s is about to be full", p.Name), noDevice
	}
	return p.Closed, noDevice
}

// slurmLends reports whether the task would run on what Slurm lends.
func slurmLends(load *api.SlurmLoad, task Task) bool {
	return task.Spec.BestEffort && load != nil && load.Node != nil && load.Node.Loan != nil
}

// slurmShare is how much of a resource Mesos offers although Slurm has it.
func slurmShare(load *api.SlurmLoad, name string) float64 {
	if load == nil || load.Node == nil {
		return 0
	}
	switch n := load.Node; name {
	case "cpus":
		return float64(n.Held.CPUs + n.Reserved.CPUs)
	case "mem":
		return float64(n.Held.Mem + n.Reserved.Mem)
	default:
		return 0
	}
}
