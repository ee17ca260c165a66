package slurmcli

import (
	"errors"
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
	CPUs       int64    `json:"cpus"`
	UsedCPUs   int64    `json:"used_cpus"`
	Mem        int64    `json:"mem"`
	UsedMem    int64    `json:"used_mem"`
	GRES       []GRES   `json:"gres"`
	UsedGRES   []GRES   `json:"used_gres"`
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

// freeText starts the lines that end a node's record, and that people write.
var freeText = pattern(`(?m)^\s+(Reason|Comment|Extra)=(.*)`)

func parseNode(out string) (n Node, _ error) {
	if at := freeText().FindStringSubmatchIndex(out); at != nil {
		if out[at[2]:at[3]] == "Reason" {
			n.Reason = strings.TrimSpace(out[at[4]:at[5]])
		}
		out = out[:at[0]]
	}
	r := record{command: "scontrol show node", lines: strings.Split(out, "\n")}
	n.Name, _ = r.text("NodeName")
	state, _ := r.text("State")
	n.State = strings.ToLower(state)
	n.Partitions = split(r.optional("Partitions"))
	n.CPUs, n.UsedCPUs = r.number("CPUTot"), r.number("CPUAlloc")
	n.Mem, n.UsedMem = r.number("RealMemory"), r.number("AllocMem")
	if r.optional("CPUEfctv") != "" {
		n.CPUs = r.number("CPUEfctv")
	}
	if n.GRES = r.parseGRES(r.text("Gres")); n.GRES != nil {
		n.UsedGRES = r.parseGRES(r.text("GresUsed"))
	}
	if started := r.optional("SlurmdStartTime"); started != "None" {
		n.Started = started
	}
	return n, r.err
}

// Partition is one partition with its nodes.
type Partition struct {
	State string
	Nodes []Node
}

// Without a suffix, sinfo cuts each field at 20 characters.
const sinfoFormat = "PartitionName:|,Available:|,NodeList:|,StateComplete:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|"

func parsePartitions(out string) (map[string]Partition, error) {
	r := record{command: "sinfo"}
	found := map[string]Partition{}
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 10 || strings.Count(f[4], "/") != 3 {
			r.fail(line, errors.New("it does not have the fields that were asked for"))
			break
		}
		cpus := strings.Split(f[4], "/") // allocated, idle, other, total
		n := Node{
			Name: f[2], State: strings.ToLower(f[3]), UsedCPUs: r.parseNumber(line, "CPUs", cpus[0]),
			Mem: r.parseNumber(line, "Memory", f[5]), UsedMem: r.parseNumber(line, "AllocMem", f[6]),
			GRES: r.parseGRES(f[7], line), UsedGRES: r.parseGRES(f[8], line),
		}
		n.CPUs = n.UsedCPUs + r.parseNumber(line, "CPUs", cpus[1])
		found[f[0]] = Partition{strings.ToLower(f[1]), append(found[f[0]].Nodes, n)}
	}
	return found, r.err
}
