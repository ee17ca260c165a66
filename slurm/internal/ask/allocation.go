package ask

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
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
	nodeLine   = regexp.MustCompile(`(?m)^\s+Nodes=(\S+) CPU_IDs=(\S*) Mem=(\d+) GRES(?:_IDX)?=(\S*)`)
	totalGRES  = regexp.MustCompile(`(?m)^\s+JOB_GRES=(\S*)`)
	wantMemory = regexp.MustCompile(`\sMinMemory(Node|CPU)=(\S+)`)
)

// Allocation asks for what a job from the queue has on a node. It is zero for
// one that the controller has forgotten.
//
// The record has its user's own text, which may look like any line of it. The
// name and the comment are known, and are cut out. In other fields such text
// can only add to the result, so it never makes a device look free.
func (s Slurm) Allocation(ctx context.Context, job Job, node string) (a Allocation, err error) {
	out, err := s.output(ctx, "scontrol", "-a", "-d", "show", "job", fmt.Sprint(job.ID))
	if err != nil && isUnknownJob(err) {
		return a, nil
	} else if err != nil {
		return a, err
	}
	out = strings.Replace(out, "JobName="+job.Name, "", 1)
	if at := strings.LastIndex(out, " Comment="+job.Comment); at >= 0 && !nodeLine.MatchString(out[at+len(" Comment="+job.Comment):]) {
		out = out[:at]
	}
	if !strings.HasPrefix(out, "JobId=") {
		return a, unreadable("scontrol show job", out, fmt.Errorf("it is not the record of job %d", job.ID))
	}
	var found bool
	for _, parts := range nodeLine.FindAllStringSubmatch(out, -1) {
		cpus, badCPUs := parseIndexes(parts[2])
		gres, badGRES := parseGRES(parts[4])
		mem, _ := parseSize(parts[3], mebibytes)
		if badCPUs == nil && badGRES == nil && slices.Contains(Members(parts[1]), node) {
			a.CPUs, a.Mem, a.GRES, found = max(a.CPUs, int64(len(cpus))), max(a.Mem, mem), append(a.GRES, gres...), true
		}
	}
	if !found {
		a.CPUs, a.Mem = job.CPUs/max(job.Nodes, 1), job.Mem/max(job.Nodes, 1)
	}
	if parts := wantMemory.FindStringSubmatch(out); a.Mem == 0 && parts != nil {
		if a.Mem, _ = parseSize(parts[2], mebibytes); parts[1] == "CPU" {
			a.Mem *= a.CPUs
		}
	}
	a.GRES = slices.DeleteFunc(a.GRES, func(g GRES) bool { return g.Count == 0 })
	a.suspect(job.NodeGRES)
	if job.Nodes <= 1 || job.State != Running || !found {
		a.suspect(job.OtherGRES)
		for _, parts := range totalGRES.FindAllStringSubmatch(out, -1) {
			total, _ := parseGRES(parts[1])
			a.suspect(total)
		}
	}
	return a, nil
}

// suspect adds, with no indexes, the names that are not there yet.
func (a *Allocation) suspect(list []GRES) {
	for _, g := range list {
		if g.Count > 0 && !slices.ContainsFunc(a.GRES, func(known GRES) bool { return known.Name == g.Name }) {
			a.GRES = append(a.GRES, GRES{Name: g.Name, Count: g.Count})
		}
	}
}
