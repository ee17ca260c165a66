package load

import (
	"cmp"
	"slices"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// freeGRES counts what a new job could get on a node, by name and again by name and
// type. Where Slurm leaves doubt, it gives the least that is free.
func freeGRES(n slurmcli.PartitionNode) (free map[string]int64) {
	var untyped []slurmcli.GRES // in use, and of any of their name's types
	left := map[string]int64{}
	for _, g := range n.GRES {
		left[g.Kind()] += g.Count
	}
	for _, g := range wholeInUse(n) {
		if _, listed := left[g.Kind()]; listed && g.Type != "" {
			left[g.Kind()] -= g.Count
		} else {
			untyped = append(untyped, g)
		}
	}
	for _, g := range n.GRES {
		count := max(left[g.Kind()], 0)
		delete(left, g.Kind()) // a kind may be listed twice
		if slurmcli.IsFraction(g.Name) {
			count = freeFractions(n, g)
		}
		free = added(free, g.Name, count)
		if g.Type != "" {
			free = added(free, g.Kind(), max(count-total(untyped, g.Name), 0))
		}
	}
	for name := range free {
		free[name] = max(free[name]-total(untyped, name), 0)
	}
	return free
}

// wholeInUse lists the devices that no other job can have whole. Slurm's own count of
// GPUs lacks those of which a job has a shard or an MPS share.
func wholeInUse(n slurmcli.PartitionNode) (used []slurmcli.GRES) {
	for _, g := range n.UsedGRES {
		if slurmcli.IsFraction(g.Name) {
			g = slurmcli.GRES{Name: "gpu", Type: g.Type, Count: sharedGPUs(g, n.Shares[g.Kind()])}
		}
		used = append(used, g)
	}
	return used
}

// sharedGPUs is the most GPUs that an entry of shards or MPS in use may be on.
func sharedGPUs(used slurmcli.GRES, shares []slurmcli.Share) (gpus int64) {
	if shares == nil {
		return used.Count // of GPUs if it has indexes, and else of shards that may each be on their own
	}
	for _, share := range shares {
		if share.Used > 0 {
			gpus++
		}
	}
	return gpus
}

// freeFractions counts the free ones among a node's entry of shards or MPS.
func freeFractions(n slurmcli.PartitionNode, g slurmcli.GRES) (free int64) {
	// While a node has an MPS job, Slurm puts any other on the same GPU.
	oneGPU := g.Name == "mps" && total(n.UsedGRES, g.Name) > 0
	shares := n.Shares[g.Kind()]
	if shares == nil {
		// Before 23.11 Slurm does not tell how many of a GPU's are in use, or how many it has.
		if oneGPU || gpusOfType(wholeInUse(n), g.Type) > 0 {
			return 0
		}
		return g.Count
	}
	for _, share := range shares {
		if share.Used > 0 {
			free += max(share.Total-share.Used, 0)
		}
	}
	if oneGPU {
		return free
	}
	return free + idleFractions(n, g.Type, shares)
}

// idleFractions counts those on the GPUs of one type that no job has any part of.
func idleFractions(n slurmcli.PartitionNode, kind string, shares []slurmcli.Share) (free int64) {
	var taken []int // GPUs that jobs have whole, if their indexes are positions in shares
	for _, g := range n.UsedGRES {
		if g.Name == "gpu" && int64(len(shares)) == total(n.GRES, "gpu") {
			taken = append(taken, g.Indexes...)
		}
	}
	unplaced := gpusOfType(n.UsedGRES, kind)
	var idle []int64
	for i, share := range shares {
		if share.Whole || slices.Contains(taken, i) {
			unplaced--
		} else if share.Used == 0 {
			idle = append(idle, share.Total)
		}
	}
	// The other jobs may have those with the most.
	slices.SortFunc(idle, func(a, b int64) int { return cmp.Compare(b, a) })
	for i, count := range idle {
		if int64(i) >= unplaced {
			free += count
		}
	}
	return free
}

// gpusOfType counts those in a list that may be of a type. "" stands for any.
func gpusOfType(list []slurmcli.GRES, kind string) (gpus int64) {
	for _, g := range list {
		if g.Name == "gpu" && (kind == "" || g.Type == "" || g.Type == kind) {
			gpus += g.Count
		}
	}
	return gpus
}
