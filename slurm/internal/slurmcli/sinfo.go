package slurmcli

import (
	"errors"
	"strings"
)

// Partition is one partition with its nodes.
type Partition struct {
	State string
	Nodes []PartitionNode
}

// PartitionNode is a node as sinfo lists it, which is without its features,
// partitions, reason and start.
type PartitionNode struct {
	Node
	// Shares has, by the Kind of an entry in UsedGRES, the shards or the MPS of each
	// GPU of that type. It is empty before 23.11.
	Shares map[string][]Share
}

// Without a suffix, sinfo cuts each field at 20 characters.
const sinfoFormat = "PartitionName:|,Available:|,NodeList:|,StateComplete:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|"

// errNoState is for a line with no state, which every node has.
var errNoState = errors.New("a node has no state")

func parsePartitions(out string) (map[string]Partition, error) {
	r := record{command: "sinfo"}
	found := map[string]Partition{}
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != 10 || strings.Count(f[4], "/") != 3 {
			r.fail(line, errors.New("it does not have the fields that were asked for"))
			break
		}
		if f[3] == "" {
			r.fail(line, errNoState)
		}
		cpus := strings.Split(f[4], "/") // allocated, idle, other, total
		n := Node{
			Name: f[2], State: strings.ToLower(f[3]), UsedCPUs: r.parseNumber(line, "CPUs", cpus[0]),
			Mem: r.parseNumber(line, "Memory", f[5]), UsedMem: r.parseNumber(line, "AllocMem", f[6]),
			GRES: r.parseGRES(f[7], line), UsedGRES: r.parseUsedGRES(f[8], line),
		}
		n.CPUs = n.UsedCPUs + r.parseNumber(line, "CPUs", cpus[1])
		found[f[0]] = Partition{strings.ToLower(f[1]), append(found[f[0]].Nodes, PartitionNode{n, sharesByKind(f[8])})}
	}
	return found, r.err
}

// nodeRecords cuts what scontrol prints for all nodes into their records, by name.
func nodeRecords(out string) (map[string]*record, error) {
	rest, found := strings.CutPrefix(out, "NodeName=")
	if !found {
		return nil, unreadable("scontrol show node", out, errors.New("there is no NodeName"))
	}
	records := map[string]*record{}
	for text := range strings.SplitSeq(rest, "\nNodeName=") {
		r, _ := nodeRecord("NodeName=" + text)
		records[r.optional("NodeName")] = r
	}
	return records, nil
}

// deductSystem passes over a node that has no record, as when it was deleted between the calls.
func deductSystem(partitions map[string]Partition, records map[string]*record) error {
	for _, p := range partitions {
		for i := range p.Nodes {
			r := records[p.Nodes[i].Name]
			if r == nil {
				continue
			}
			p.Nodes[i].deductSystem(r)
			if r.err != nil {
				return r.err
			}
		}
	}
	return nil
}
