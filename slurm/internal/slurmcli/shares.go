package slurmcli

import (
	"slices"
	"strings"
)

// Share is the shards or the MPS of one GPU.
type Share struct {
	Used, Total int64
	// Whole is true if a job has the GPU itself. Only 26.05 and later tell that.
	Whole bool
}

var shareList = pattern(`^(\d+|-)/\d+(,(\d+|-)/\d+)*$`)

// parseShares reads such as 1/4,0/4,-/4, which Slurm prints from 23.11. It returns
// nil for any other text.
func parseShares(note string) (shares []Share) {
	if !shareList().MatchString(note) {
		return nil
	}
	for item := range strings.SplitSeq(note, ",") {
		used, total, _ := strings.Cut(item, "/")
		share := Share{Whole: used == "-"}
		share.Used, _ = parseSize(used, 1)
		share.Total, _ = parseSize(total, 1)
		shares = append(shares, share)
	}
	return shares
}

// sharesByKind finds the lists of shares in a node's GresUsed, by Kind. Each has the
// GPUs of one type in order, and also those of them that have no shards.
func sharesByKind(used string) map[string][]Share {
	lists := map[string][]Share{}
	for _, item := range split(strings.ReplaceAll(used, ":(null)", "")) {
		_, note, _ := strings.Cut(strings.TrimSuffix(item, ")"), "(")
		shares := parseShares(note)
		if entries, err := parseGRES(item); err == nil && len(entries) == 1 && shares != nil {
			lists[entries[0].Kind()] = shares
		}
	}
	return lists
}

// parseUsedGRES reads a node's GresUsed.
//
// A job's list of shares runs over all of the node's GPUs, but the node's starts
// again for each type, and types may alternate. So on a node with several types, a
// position in it is no index, and the entry gets none.
func (r *record) parseUsedGRES(text, line string) []GRES {
	list := r.parseGRES(text, line)
	shares := sharesByKind(text)
	for i, g := range list {
		otherType := func(other GRES) bool { return other.Name == g.Name && other.Type != g.Type }
		if shares[g.Kind()] != nil && slices.ContainsFunc(list, otherType) {
			list[i].Indexes = nil
		}
	}
	return list
}
