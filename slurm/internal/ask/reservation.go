package ask

import (
	"context"
	"strings"
)

// Reservation is one that is active now. No node's figures show it.
type Reservation struct {
	Name string `json:"name"`
	// Nodes is a list such as n[1-4], and CPUs the most that it may have on each.
	Nodes string `json:"nodes"`
	CPUs  int64  `json:"cpus"`
}

var nodeCores = pattern(`\sNodeName=(\S+)\s+CoreIDs=(\S+)`)

// Reservations asks for those that have nodes. One that lists its cores on each
// node has an entry for each. For any other only the total is known, be it of
// whole nodes or not, and any of its nodes may have to give all of that.
func (s Slurm) Reservations(ctx context.Context) (active []Reservation, err error) {
	out, err := s.output(ctx, "scontrol", "-o", "show", "reservation")
	if err != nil || strings.HasPrefix(out, "No reservations") {
		return nil, err
	}
	for line := range strings.Lines(strings.TrimSpace(out)) {
		r := record{command: "scontrol show reservation", lines: []string{line}}
		name, _ := r.text("ReservationName")
		if state, _ := r.text("State"); state == "ACTIVE" && r.number("NodeCnt") > 0 {
			nodes, _ := r.text("Nodes")
			_, bad := expand(nodes)
			r.fail(line, bad)
			cpus := max(tres(r.optional("TRES"), "cpu", 1), r.number("CoreCnt"))
			cores := max(r.number("CoreCnt"), 1)
			threads := (cpus + cores - 1) / cores
			listed := nodeCores().FindAllStringSubmatch(line, -1)
			for _, parts := range listed {
				entry := Reservation{name, parts[1], cpus}
				if ids, err := parseIndexes(parts[2]); err == nil && len(ids) > 0 {
					entry.CPUs = int64(len(ids)) * threads
				}
				active = append(active, entry)
			}
			if listed == nil {
				active = append(active, Reservation{name, nodes, cpus})
			}
		}
		if r.err != nil {
			return nil, r.err
		}
	}
	return active, nil
}

// Members lists the names in a list that has been read without an error.
func Members(list string) []string {
	names, _ := expand(list)
	return names
}

// tres finds one amount in such as cpu=2,mem=4G. It is 0 if that is missing.
func tres(list, name string, unit float64) int64 {
	for item := range strings.SplitSeq(list, ",") {
		if text, found := strings.CutPrefix(item, name+"="); found {
			amount, _ := parseSize(text, unit)
			return amount
		}
	}
	return 0
}
