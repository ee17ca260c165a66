package nvidia

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// layout is the output that changes only with the set of GPUs and instances.
type layout struct {
	// Of describes that set.
	Of     string `json:"of"`
	List   string `json:"list"`
	Matrix string `json:"matrix"`
}

func describeSet(gpus []*gpu) string {
	var set strings.Builder
	for _, g := range gpus {
		fmt.Fprintln(&set, g.Address, g.UUID, g.Lost != "", g.Faults) // links come with the fabric
		for _, in := range g.Instances {
			fmt.Fprintln(&set, in.GPUInstance, in.Compute, in.Memory, in.Multiprocessors)
		}
	}
	return set.String()
}

// addLayout names the instances and links the GPUs. It asks only for what r.Layout lacks,
// and keeps there what was answered in full. Both calls print what they can even when a GPU is lost.
func (q query) addLayout(ctx context.Context, r *reading) error {
	if len(r.GPUs) == 1 && !r.GPUs[0].Partitioned {
		return nil
	} else if set := describeSet(r.GPUs); set != r.Layout.Of {
		r.Layout = layout{Of: set}
	}
	list, err := q.askOnce(ctx, &r.Layout.List, "-L")
	if err != nil && exitStatus(err) == 0 {
		return err
	}
	byIndex, complete := readList(list, r.GPUs)
	if !complete {
		r.Layout.List = ""
	}
	if len(r.GPUs) == 1 {
		return nil
	}
	matrix, _ := q.askOnce(ctx, &r.Layout.Matrix, "topo", "-m")
	if !readTopology(matrix, byIndex) {
		r.Problems = append(r.Problems, "nvidia-smi topo -m shows no links, so GPUs are chosen by NUMA node alone")
	}
	return nil
}

func (q query) askOnce(ctx context.Context, kept *string, args ...string) (string, error) {
	if *kept != "" {
		return *kept, nil
	}
	output, err := q.ask(ctx, args...)
	if err == nil {
		*kept = string(output)
	}
	return string(output), err
}

var (
	listedGPU      = pattern(`^GPU (\d+): .*\(UUID: (\S+)\)`)
	listedInstance = pattern(`^\s+MIG (\S+)\s+Device\s+\d+: \(UUID: (MIG-[[:xdigit:]-]+|MIG-GPU-[[:xdigit:]-]+/\d+/\d+)\)`)
)

// readList takes the instances' names from nvidia-smi -L, which alone has them, and returns
// the GPUs by the names that the topology uses, such as "GPU0".
func readList(output string, gpus []*gpu) (byIndex map[string]*gpu, complete bool) {
	byIndex, listed := map[string]*gpu{}, map[*gpu][][]string{}
	var current *gpu
	for line := range strings.Lines(output) {
		if parts := listedGPU().FindStringSubmatch(line); parts != nil {
			current = nil
			if i := slices.IndexFunc(gpus, func(g *gpu) bool { return g.UUID == parts[2] }); i >= 0 {
				current, byIndex["GPU"+parts[1]] = gpus[i], gpus[i]
			}
		} else if parts := listedInstance().FindStringSubmatch(line); parts != nil {
			listed[current] = append(listed[current], parts)
		}
	}
	complete = true
	for _, g := range gpus {
		if len(listed[g]) != len(g.Instances) {
			g.Lost = cmp.Or(g.Lost, "nvidia-smi -L does not name its MIG instances")
			g.Instances, complete = nil, false
		}
		for i := range g.Instances {
			g.Instances[i].Profile, g.Instances[i].Name = listed[g][i][1], listed[g][i][2]
		}
	}
	return byIndex, complete
}
