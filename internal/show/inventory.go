package show

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// InventoryChanges has one line for each thing that was added (+), changed (~)
// or removed (-).
func InventoryChanges(before, after api.Inventory) []string {
	lines := slices.Concat(
		changes("resource ", amounts(before.Resources), amounts(after.Resources)),
		changes("attribute ", before.Attributes, after.Attributes),
		changes("variable ", before.Env, after.Env))
	old, now := deviceFields(before), deviceFields(after)
	for _, id := range union(old, now) {
		switch fields := changes("", old[id], now[id]); {
		case old[id] == nil:
			lines = append(lines, "+ device "+id+" "+Pairs(now[id]))
		case now[id] == nil:
			lines = append(lines, "- device "+id)
		case len(fields) > 0:
			lines = append(lines, "~ device "+id+": "+strings.Join(fields, ", "))
		}
	}
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return lines
}

func changes(kind string, before, after map[string]string) []string {
	var lines []string
	for _, name := range union(before, after) {
		old, had := before[name]
		switch now, has := after[name]; {
		case !had:
			lines = append(lines, "+ "+kind+name+"="+quote(now))
		case !has:
			lines = append(lines, "- "+kind+name)
		case old != now:
			lines = append(lines, fmt.Sprintf("~ %s%s=%s (was %s)", kind, name, quote(now), quote(old)))
		}
	}
	return lines
}

func union[T any](a, b map[string]T) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func amounts(resources map[string]api.Amount) map[string]string {
	texts := map[string]string{}
	for name, amount := range resources {
		texts[name] = amount.String()
	}
	return texts
}

// Resources is one line.
func Resources(resources map[string]api.Amount) string { return Pairs(amounts(resources)) }

// Traits are a device's attributes, with its NUMA node and link group.
func Traits(attributes map[string]string, topology api.Topology) map[string]string {
	traits := map[string]string{}
	maps.Copy(traits, attributes)
	if topology.NUMANode != nil {
		traits["numa"] = strconv.Itoa(*topology.NUMANode)
	}
	if topology.Group != "" {
		traits["group"] = topology.Group
	}
	return traits
}

func deviceFields(inv api.Inventory) map[string]map[string]string {
	devices := map[string]map[string]string{}
	for _, d := range inv.Devices {
		fields := Traits(d.Attributes, d.Topology)
		for name, value := range d.Env {
			fields["$"+name] = value
		}
		for id, rating := range d.Topology.Links {
			fields["link:"+id] = strconv.Itoa(rating)
		}
		for name, value := range map[string]string{
			"class": d.Class, "nodes": strings.Join(d.Nodes, ","), "shared_nodes": strings.Join(d.SharedNodes, ","),
			"unhealthy": d.Unhealthy, "shares": strconv.Itoa(d.Shares), "prepare": strconv.FormatBool(d.Prepare), "release": strconv.FormatBool(d.Release),
		} {
			if value != "" && value != "0" && value != "false" {
				fields[name] = value
			}
		}
		devices[d.ID] = fields
	}
	return devices
}

// Pairs writes name=value for each entry, in order.
func Pairs(table map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(table)) {
		pairs = append(pairs, name+"="+quote(table[name]))
	}
	return Text(strings.Join(pairs, " "))
}

func quote(value string) string {
	if value == "" || strings.Contains(value, " ") {
		return strconv.Quote(value)
	}
	return value
}
