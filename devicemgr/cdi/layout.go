package cdi

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// controlNodes serve all of a vendor's GPUs, wherever a spec lists them.
var controlNodes = []string{"kfd", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"}

// sortOut works out what the devices of one spec really are. Vendors' tools list a control
// or parent node under each device, give one device several names, and add one for all.
func sortOut(items []api.Item) {
	share(items, func(path string) bool { return slices.Contains(controlNodes, filepath.Base(path)) })
	units := markAliases(items)
	users := map[string]int{}
	for _, unit := range units {
		for _, path := range unit.Nodes {
			users[path]++
		}
	}
	hasOwnNode := func(unit api.Item) bool {
		return slices.ContainsFunc(unit.Nodes, func(path string) bool { return users[path] == 1 })
	}
	// A node is shared if every unit has it, or only MIG instances do. Any other
	// overlap may be one card in two devices, which must exclude each other.
	apart, instances := map[string]int{}, map[string]int{}
	for _, unit := range slices.DeleteFunc(slices.Clone(units), func(unit api.Item) bool { return !hasOwnNode(unit) }) {
		for _, path := range unit.Nodes {
			apart[path]++
			if slices.ContainsFunc(unit.Nodes, isMIGNode) {
				instances[path]++
			}
		}
	}
	share(items, func(path string) bool {
		return users[path] > 1 && (apart[path] == len(units) || instances[path] == users[path])
	})
}

func isMIGNode(path string) bool { return strings.HasPrefix(filepath.Base(path), "nvidia-cap") }

// share makes those nodes shared, of each device that has another.
func share(items []api.Item, isShared func(path string) bool) {
	for i := range items {
		var own, shared []string
		for _, path := range items[i].Nodes {
			if isShared(path) {
				shared = append(shared, path)
			} else if !slices.Contains(own, path) {
				own = append(own, path)
			}
		}
		if len(own) > 0 {
			items[i].Nodes, items[i].SharedNodes = own, slices.Concat(items[i].SharedNodes, shared)
		}
	}
}

// markAliases marks each device that is the same as an earlier one, or consists of
// several others. It returns the rest.
func markAliases(items []api.Item) (units []api.Item) {
	// A part comes before its whole, and any other name before "all".
	bySize := slices.Clone(items)
	slices.SortStableFunc(bySize, func(a, b api.Item) int { return rank(a) - rank(b) })
	same, byNode := map[string]string{}, map[string][]api.Item{}
	for _, item := range bySize {
		if len(item.Nodes) == 0 {
			continue
		}
		edits := fmt.Sprintf("%q%q", slices.Sorted(slices.Values(item.Nodes)), item.Env)
		if first := same[edits]; first != "" {
			item.Attributes[api.AliasAttribute] = first
		} else if parts := partsOf(item, byNode); parts != nil {
			item.Attributes[api.AliasAttribute] = strings.Join(parts, ",")
		} else {
			same[edits] = item.ID
			units = append(units, item)
			last := item.Nodes[len(item.Nodes)-1]
			byNode[last] = append(byNode[last], item)
		}
	}
	return units
}

func rank(item api.Item) int {
	if strings.HasSuffix(item.Attributes[nameAttribute], "=all") {
		return 2*len(item.Nodes) + 1
	}
	return 2 * len(item.Nodes)
}

// partsOf returns the ids of two or more smaller units that together have just the whole's
// nodes, or nil. byNode has each unit under one of its nodes.
func partsOf(whole api.Item, byNode map[string][]api.Item) (ids []string) {
	uncovered := map[string]bool{}
	for _, path := range whole.Nodes {
		uncovered[path] = true
	}
	within := maps.Clone(uncovered)
	for _, path := range whole.Nodes {
		for _, unit := range byNode[path] {
			if len(unit.Nodes) < len(whole.Nodes) && !slices.ContainsFunc(unit.Nodes, func(path string) bool { return !within[path] }) {
				ids = append(ids, unit.ID)
				for _, path := range unit.Nodes {
					delete(uncovered, path)
				}
			}
		}
	}
	if len(uncovered) > 0 {
		return nil
	}
	slices.Sort(ids)
	return ids
}
