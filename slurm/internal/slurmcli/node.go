package slurmcli

import (
	"math"
	"slices"
	"strings"
)

// Node is one node, as the controller counts it. That leaves out what completing
// jobs still use.
type Node struct {
	Name string `json:"name"`
	// State is in lower case, with + before each flag.
	State      string   `json:"state"`
	Reason     string   `json:"reason,omitzero"`
	Partitions []string `json:"partitions"`
	// Features are those that a job's constraint may name, be they active or not.
	Features []string `json:"features,omitempty"`
	// CPUs and Mem are what jobs can get, so without SystemCPUs and SystemMem.
	CPUs     int64 `json:"cpus"`
	UsedCPUs int64 `json:"used_cpus"`
	Mem      int64 `json:"mem"`
	UsedMem  int64 `json:"used_mem"`
	// SystemCPUs and SystemMem are what Slurm keeps for the system, by CoreSpecCount
	// or CpuSpecList, and by MemSpecLimit.
	SystemCPUs int64  `json:"system_cpus,omitzero"`
	SystemMem  int64  `json:"system_mem,omitzero"`
	GRES       []GRES `json:"gres"`
	UsedGRES   []GRES `json:"used_gres"`
	// Started differs after each start of slurmd. It is "" for a while after one
	// of the controller.
	Started string `json:"started,omitzero"`
}

var outOfService = pattern(`down|drain|fail|maint|respond|reboot_issued|powering|inval|blocked|[*~$%#]`)

// InService takes a later release's flags for harmless, but not its states.
func (n Node) InService() bool {
	state, _, _ := strings.Cut(n.State, "+")
	return slices.Contains([]string{"idle", "mixed", "allocated", "completing", "planned", "reserved"}, state) && !outOfService().MatchString(n.State)
}

// Completing reports whether a job is still ending there, which keeps new ones off.
func (n Node) Completing() bool { return strings.Contains(n.State, "completing") }

// isDynamic reports whether slurmd -Z has registered the node, which slurm.conf then lacks.
func (n Node) isDynamic() bool { return strings.Contains(n.State, "dynamic_norm") }

// CountsMemory is false where slurm.conf leaves RealMemory at its default of 1 MiB.
// Jobs ask for no memory there.
func (n Node) CountsMemory() bool { return n.Mem+n.SystemMem > 1 }

// freeText starts the lines that end a node's record, and that people write.
var freeText = pattern(`(?m)^\s+(Reason|Comment|Extra)=(.*)`)

// nodeRecord parts Slurm's own fields from the reason for the node's state.
func nodeRecord(out string) (_ *record, reason string) {
	if at := freeText().FindStringSubmatchIndex(out); at != nil {
		if out[at[2]:at[3]] == "Reason" {
			reason = strings.TrimSpace(out[at[4]:at[5]])
		}
		out = out[:at[0]]
	}
	return &record{command: "scontrol show node", lines: strings.Split(out, "\n")}, reason
}

func parseNode(out string) (Node, error) {
	r, reason := nodeRecord(out)
	n := Node{Reason: reason}
	n.Name, _ = r.text("NodeName")
	state, _ := r.text("State")
	n.State = strings.ToLower(state)
	n.Partitions = split(r.optional("Partitions"))
	n.Features = split(r.optional("AvailableFeatures"))
	n.CPUs, n.UsedCPUs = r.number("CPUTot"), r.number("CPUAlloc")
	n.Mem, n.UsedMem = r.number("RealMemory"), r.number("AllocMem")
	n.deductSystem(r)
	if n.GRES = r.parseGRES(r.text("Gres")); n.GRES != nil {
		n.UsedGRES = r.parseUsedGRES(r.text("GresUsed"))
	}
	if started := r.optional("SlurmdStartTime"); started != "None" {
		n.Started = started
	}
	return n, r.err
}

// deductSystem moves what the node's record keeps for the system out of CPUs and Mem.
func (n *Node) deductSystem(r *record) {
	n.SystemCPUs = min(systemCPUs(r), n.CPUs)
	n.SystemMem = min(r.numberOr("MemSpecLimit", 0), n.Mem)
	n.CPUs -= n.SystemCPUs
	n.Mem -= n.SystemMem
}

// systemCPUs is how many of a node's CPUs no job can get. From 22.05 Slurm tells
// how many are left. Before that it tells only which are kept, or how many cores.
func systemCPUs(r *record) int64 {
	total := r.number("CPUTot")
	if r.optional("CPUEfctv") != "" {
		return max(total-r.number("CPUEfctv"), 0)
	}
	cores := r.numberOr("CoreSpecCount", 0)
	list, line, _ := r.lookup("CPUSpecList")
	ids, err := parseIndexes(list)
	r.fail(line, err)
	threads := max(r.numberOr("ThreadsPerCore", 1), 1)
	if len(ids) > 0 {
		// The ids are of threads, and one thread takes its whole core with it.
		kept := map[int64]bool{}
		for _, id := range ids {
			kept[int64(id)/threads] = true
		}
		cores = int64(len(kept))
	}
	if total == r.numberOr("Sockets", 0)*r.numberOr("CoresPerSocket", 0) {
		threads = 1 // slurm.conf counts each core as one CPU
	}
	return min(cores, math.MaxUint16) * min(threads, math.MaxUint16)
}
