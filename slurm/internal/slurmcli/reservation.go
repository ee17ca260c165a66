package slurmcli

import (
	"context"
	"strings"
)

// Reservations lists the active ones that have nodes.
func (c Client) Reservations(ctx context.Context) ([]Reservation, error) {
	return query(ctx, c, parseReservations, "scontrol", "-o", "show", "reservation")
}

// Reservation is one that is active now. No node's figures show it.
type Reservation struct {
	Name string `json:"name"`
	// Nodes is a list such as n[1-4], and CPUs the most that it may have on each.
	Nodes string `json:"nodes"`
	CPUs  int64  `json:"cpus"`
}

var nodeCores = pattern(`\sNodeName=(\S+)\s+CoreIDs=(\S+)`)

// parseReservations makes an entry for each node, if a reservation lists its cores
// by node. Otherwise only the total is known, be it of whole nodes or not, and any
// of its nodes may have to give all of that.
func parseReservations(out string) (active []Reservation, _ error) {
	if strings.HasPrefix(out, "No reservations") {
		return nil, nil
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
