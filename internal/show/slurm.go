package show

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/api"
)

// Slurm has one line for a node, and one for each partition. load may be nil.
func Slurm(load *api.SlurmLoad) (lines []string) {
	if load == nil {
		return nil
	}
	add := func(what, state, closed, figures string, running, pending int) {
		line := fmt.Sprintf("Slurm %s is %s", what, state)
		if state != "unknown" {
			line += fmt.Sprintf(": %s; %d running, %d pending", figures, running, pending)
		}
		if closed != "" {
			line += " (closed: " + closed + ")"
		}
		lines = append(lines, Text(line))
	}
	if n := load.Node; n != nil {
		figures := "jobs hold " + share(n.Held)
		if n.Reserved.CPUs+n.Reserved.Mem > 0 {
			figures += "; reserved " + share(n.Reserved)
		}
		add("node "+n.Name, n.State, n.Closed, figures, n.Running, n.Pending)
		if n.CountsStale && n.Closed == "" {
			lines[0] += " when the queue was last read"
		}
	}
	for _, p := range load.Partitions {
		add("partition "+p.Name, p.State, p.Closed, "free "+share(p.Free), p.Running, p.Pending)
	}
	return lines
}

func share(s api.SlurmShare) string {
	text := fmt.Sprintf("%d cpus, %d MiB", s.CPUs, s.Mem)
	for _, name := range slices.Sorted(maps.Keys(s.GRES)) {
		text += fmt.Sprintf(", %d %s", s.GRES[name], name)
	}
	return text
}
