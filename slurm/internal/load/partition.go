package load

import (
	"cmp"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func whyClosed(name string, p slurmcli.Partition) string {
	switch p.State {
	case "":
		return "Slurm has no partition " + name + ", or no node in it"
	case "up":
		return ""
	default:
		return "Slurm's partition " + name + " is " + p.State
	}
}

func summarize(name string, p slurmcli.Partition, queue []slurmcli.Job, reservations []slurmcli.Reservation) api.SlurmPartition {
	out := api.SlurmPartition{Name: name, State: cmp.Or(p.State, Unknown), Closed: whyClosed(name, p)}
	for _, job := range queue {
		if in := slices.Contains(job.Partitions, name); in && job.State == slurmcli.Running {
			out.Running++
		} else if in && job.State == slurmcli.Pending {
			out.Pending++
		}
	}
	reserved := map[string]int64{}
	for _, r := range reservations {
		for _, node := range slurmcli.Hostnames(r.Nodes) {
			reserved[node] += r.CPUs
		}
	}
	for _, n := range p.Nodes {
		free := api.SlurmShare{CPUs: n.CPUs - n.UsedCPUs - reserved[n.Name], Mem: max(n.Mem-n.UsedMem, 0)}
		if out.Closed != "" || !n.InService() || n.Completing() || free.CPUs <= 0 {
			continue // its memory and GRES are of no use without a CPU
		}
		free.GRES = freeGRES(n)
		if cmp.Or(cmp.Compare(free.CPUs, out.Largest.CPUs), cmp.Compare(free.Mem, out.Largest.Mem)) > 0 {
			out.Largest, out.LargestNode = free, n.Name
		}
		out.Free.CPUs, out.Free.Mem = out.Free.CPUs+free.CPUs, out.Free.Mem+free.Mem
		for key, count := range free.GRES {
			out.Free.GRES = added(out.Free.GRES, key, count)
		}
	}
	return out
}

func added(counts map[string]int64, key string, n int64) map[string]int64 {
	if counts == nil {
		counts = map[string]int64{}
	}
	counts[key] += n
	return counts
}
