package accounting

import (
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// GPUClass is the name of Slurm's GRES for GPUs.
const GPUClass = "gpu"

// HeldInSlurm is what a job in Slurm's queue has asked for, on all its nodes.
func HeldInSlurm(job *api.SlurmJob) (cpus float64, devices map[string]float64) {
	option := func(name string) float64 { return countOf(job.Options[name]) }
	nodes := float64(max(job.Nodes, 1))
	tasks := max(option("ntasks"), nodes*max(option("ntasks-per-node"), 1))

	devices = map[string]float64{}
	for _, gres := range job.GRES {
		class, count := parseGRES(gres)
		devices[class] += nodes * count
	}
	// Each of these says in its own way how many GPUs the job has in all.
	devices[GPUClass] = max(devices[GPUClass], option("gpus"), nodes*option("gpus-per-node"), tasks*option("gpus-per-task"),
		nodes*max(option("sockets-per-node"), 1)*option("gpus-per-socket"))
	tasks = max(tasks, devices[GPUClass]*option("ntasks-per-gpu"))
	return max(tasks*float64(max(job.CPUs, 1)), devices[GPUClass]*option("cpus-per-gpu")), devices
}

// countOf adds up an option's value, which is a list of [TYPE:]COUNT with commas.
func countOf(value string) (total float64) {
	for item := range strings.SplitSeq(value, ",") {
		if n, err := strconv.ParseUint(item[strings.LastIndex(item, ":")+1:], 10, 32); err == nil {
			total += float64(n)
		}
	}
	return total
}

// parseGRES reads NAME[:TYPE][:COUNT].
func parseGRES(gres string) (class string, count float64) {
	parts := strings.Split(gres, ":")
	if n, err := strconv.ParseUint(parts[len(parts)-1], 10, 32); err == nil && len(parts) > 1 {
		return parts[0], float64(n)
	}
	return parts[0], 1
}
