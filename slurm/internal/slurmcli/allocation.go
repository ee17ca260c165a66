package slurmcli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/size"
)

// Allocation is what a job has on one node.
type Allocation struct {
	CPUs int64 `json:"cpus"`
	Mem  int64 `json:"mem"`
	// GRES has an entry for each name that it may be using there. Slurm forgets
	// the indexes as soon as the job starts to end.
	GRES []GRES `json:"gres,omitempty"`
}

var (
	// block is the line of a job's minimums, which every record has, and those
	// before it that say what the job has on its nodes.
	block      = pattern(`(?m)^(?: +JOB_GRES=.*\n)?(?: +Nodes=.*\n)* +MinCPUsNode=.*`)
	nodeLine   = pattern(`(?m)^ +Nodes=(\S+) CPU_IDs=(\S*) Mem=(\d+) GRES(?:_IDX)?=(\S*)`)
	totalGRES  = pattern(`(?m)^ +JOB_GRES=(\S*)`)
	wantMemory = pattern(` MinMemory(Node|CPU)=(\S+)`)
)

// parseAllocation reads the record of scontrol show job.
//
// The record has its user's own text in many fields, which may look like any
// line of it. That can add a block, but can neither remove the real one nor touch
// it. So a block is trusted only if it is the only one. Otherwise the amounts
// are the queue's, and the indexes are not known.
func parseAllocation(out string, job Job, node string) (a Allocation, _ error) {
	if !strings.HasPrefix(out, fmt.Sprintf("JobId=%d ", job.ID)) {
		return a, unreadable("scontrol show job", out, fmt.Errorf("it is not the record of job %d", job.ID))
	}
	ending := job.State == Completing || strings.Contains(out, " JobState="+string(Completing))
	var trusted string
	if blocks := block().FindAllString(out, 2); len(blocks) == 1 {
		trusted = blocks[0]
	}
	var found bool
	for _, parts := range nodeLine().FindAllStringSubmatch(trusted, -1) {
		cpus, badCPUs := parseIndexes(parts[2])
		gres, badGRES := parseGRES(parts[4])
		if badCPUs == nil && badGRES == nil && slices.Contains(Hostnames(parts[1]), node) {
			a.Mem, _ = parseSize(parts[3], size.MiB)
			a.CPUs = int64(len(cpus))
			a.GRES = slices.DeleteFunc(gres, func(g GRES) bool { return g.Count == 0 })
			found = true
		}
	}
	if !found {
		a.CPUs, a.Mem = job.CPUs/max(job.Nodes, 1), job.Mem/max(job.Nodes, 1)
	}
	if parts := wantMemory().FindStringSubmatch(trusted); a.Mem == 0 && parts != nil {
		a.Mem, _ = parseSize(parts[2], size.MiB)
		if parts[1] == "CPU" {
			a.Mem *= a.CPUs
		}
	}
	if ending {
		for i := range a.GRES {
			a.GRES[i].Indexes = nil
		}
	}
	a.addUnindexed(job.NodeGRES)
	if job.Nodes <= 1 || job.State != Running || ending || !found {
		a.addUnindexed(job.OtherGRES)
		for _, parts := range totalGRES().FindAllStringSubmatch(cmp.Or(trusted, out), -1) {
			total, _ := parseGRES(parts[1])
			a.addUnindexed(total)
		}
	}
	return a, nil
}

// addUnindexed adds, with no indexes, the names that are not there yet.
func (a *Allocation) addUnindexed(list []GRES) {
	for _, g := range list {
		if g.Count > 0 && !slices.ContainsFunc(a.GRES, func(known GRES) bool { return known.Name == g.Name }) {
			a.GRES = append(a.GRES, GRES{Name: g.Name, Count: g.Count})
		}
	}
}
