package api

import (
	"slices"
	"strconv"
	"strings"
)

// GuardResource is a scalar that "hotbay provider" offers for as long as it runs.
//
// While the provider is away, Mesos answers any launch onto an executor that has
// its resources by destroying that executor. A task that takes a thousandth of
// this is only dropped.
const GuardResource = "hotbay.guard"

const partitionPrefix = "slurm."

// Offerable reports whether a class, or a plug-in's resource, can go into offers
// under its name. Mesos or Hotbay has another use for the other names.
func Offerable(name string) bool {
	return !slices.Contains(standardResources, name) && name != GuardResource && !strings.HasPrefix(name, partitionPrefix)
}

// Resources returns the share as "hotbay provider" offers a partition's: by names
// such as slurm.main.cpus, slurm.main.mem, slurm.main.gpu and slurm.main.gpu.a100.
func (s SlurmShare) Resources(partition string) map[string]float64 {
	prefix := partitionPrefix + partition + "."
	amounts := map[string]float64{}
	for gres, n := range s.GRES {
		amounts[prefix+strings.ReplaceAll(gres, ":", ".")] = float64(n)
	}
	amounts[prefix+"cpus"], amounts[prefix+"mem"] = float64(s.CPUs), float64(s.Mem)
	return amounts
}

// Share is the least that the job takes of its partition.
func (j SlurmJob) Share() SlurmShare {
	nodes := int64(max(j.Nodes, 1))
	share := SlurmShare{CPUs: nodes * int64(max(j.CPUs, 1)), Mem: nodes * int64(j.Mem), GRES: map[string]int64{}}
	for _, gres := range j.GRES {
		parts := strings.Split(gres, ":")
		each := int64(1)
		if n, err := strconv.ParseInt(parts[len(parts)-1], 10, 32); err == nil && len(parts) > 1 {
			parts = parts[:len(parts)-1]
			each = n
		}
		for i := range parts {
			share.GRES[strings.Join(parts[:i+1], ":")] += nodes * each
		}
	}
	return share
}
