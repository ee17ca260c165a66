package slurmcli

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Reservation keeps nodes or cores for some jobs. No node's figures show it.
type Reservation struct {
	Name string `json:"name"`
	// Nodes is a list such as n[1-4], and CPUs the most that it may have on each.
	Nodes string `json:"nodes"`
	CPUs  int64  `json:"cpus"`
	// Starts is in Unix seconds. It is 0 for one that is active.
	Starts int64 `json:"starts,omitzero"`
	// Flexible is true if its jobs may also run on other nodes.
	Flexible bool `json:"flexible,omitzero"`
}

// Has reports whether any of the node is in it.
func (r Reservation) Has(node string) bool { return slices.Contains(Hostnames(r.Nodes), node) }

var nodeCores = pattern(`\sNodeName=(\S+)\s+CoreIDs=(\S+)`)

// parseReservations makes an entry for each node, if a reservation lists its cores
// by node. Otherwise only the total is known, be it of whole nodes or not, and any
// of its nodes may have to give all of that.
func parseReservations(out string) (found []Reservation, _ error) {
	if strings.HasPrefix(out, "No reservations") {
		return nil, nil
	}
	for line := range strings.Lines(strings.TrimSpace(out)) {
		r := record{command: "scontrol show reservation", lines: []string{line}}
		var whole Reservation
		whole.Name, _ = r.text("ReservationName")
		state, _ := r.text("State")
		if state != "ACTIVE" {
			whole.Starts, _ = strconv.ParseInt(r.optional("StartTime"), 10, 64)
		}
		// One that has ended is listed for a while too.
		ends, _ := strconv.ParseInt(r.optional("EndTime"), 10, 64)
		if (state == "ACTIVE" || whole.Starts > 0 && ends > time.Now().Unix()) && r.number("NodeCnt") > 0 {
			whole.Nodes, _ = r.text("Nodes")
			_, bad := expand(whole.Nodes)
			r.fail(line, bad)
			flags := split(r.optional("Flags"))
			whole.Flexible = slices.Contains(flags, "FLEX") || slices.Contains(flags, "ANY_NODES")
			whole.CPUs = max(tres(r.optional("TRES"), "cpu", 1), r.number("CoreCnt"))
			cores := max(r.number("CoreCnt"), 1)
			threads := (whole.CPUs + cores - 1) / cores
			listed := nodeCores().FindAllStringSubmatch(line, -1)
			for _, parts := range listed {
				entry := whole
				entry.Nodes = parts[1]
				if ids, err := parseIndexes(parts[2]); err == nil && len(ids) > 0 {
					entry.CPUs = int64(len(ids)) * threads
				}
				found = append(found, entry)
			}
			if listed == nil {
				found = append(found, whole)
			}
		}
		if r.err != nil {
			return nil, r.err
		}
	}
	return found, nil
}
