package nvidia

import (
	"strconv"
	"strings"
)

// pcieRatings rate a path over PCIe by the farthest thing that it crosses: one
// bridge, several, the host bridge, the NUMA node, or the link between nodes.
var pcieRatings = map[string]int{"PIX": 40, "PXB": 30, "PHB": 20, "NODE": 10, "SYS": 0}

// nvlinkRating is that of the first NVLink. Each further one adds a little.
const nvlinkRating = 100

var terminalCodes = pattern("\x1b\\[[0-9;]*m")

// readTopology reads the matrix of nvidia-smi topo -m, and reports whether it
// had a row for any of the GPUs. GPUs that NVLink connects, directly or through
// others, form a group, which is named after the first.
func readTopology(output string, byIndex map[string]*gpu) (found bool) {
	var columns []string
	nvlinks := map[*gpu][]*gpu{}
	for line := range strings.Lines(terminalCodes().ReplaceAllString(output, "")) {
		cells := strings.Fields(line)
		if len(cells) == 0 || !strings.HasPrefix(cells[0], "GPU") {
			continue
		} else if columns == nil {
			columns = cells
			continue
		}
		g := byIndex[cells[0]]
		if g == nil {
			continue
		}
		found, g.Topology.Links = true, map[string]int{}
		for i, cell := range cells[1:min(len(cells), len(columns)+1)] {
			peer := byIndex[columns[i]]
			rating, overPCIe := pcieRatings[cell]
			if links, err := strconv.Atoi(strings.TrimPrefix(cell, "NV")); peer != nil && err == nil && strings.HasPrefix(cell, "NV") {
				g.Topology.Links[peer.UUID], nvlinks[g] = min(nvlinkRating+10*(links-1), 1000), append(nvlinks[g], peer)
			} else if peer != nil && overPCIe {
				g.Topology.Links[peer.UUID] = rating
			}
		}
	}

	var join func(g *gpu, group string)
	join = func(g *gpu, group string) {
		if g != nil && g.Topology.Group == "" && len(nvlinks[g]) > 0 {
			g.Topology.Group = group
			for _, peer := range nvlinks[g] {
				join(peer, group)
			}
		}
	}
	for _, column := range columns {
		if g := byIndex[column]; g != nil {
			join(g, "nvlink-"+g.Address)
		}
	}
	return found
}
