package discovery

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
)

// cdiName is the attribute that has the full name of a device from a CDI spec.
const cdiName = "cdi.name"

// input is what a plug-in is given.
type input struct {
	inventory api.Inventory
	// instances are by id. A replugged card makes a new input, however alike.
	instances map[string]string
}

// has is false for a nil input.
func (in *input) has(c *device.Card) bool {
	if in == nil {
		return false
	}
	instance, given := in.instances[c.ID]
	return given && instance == c.Instance
}

// output is what a plug-in made of an input. It is kept as a difference, and applied
// to whatever the earlier steps have found since. So hotplug never waits for a plug-in.
type output struct {
	input
	result api.Inventory
	// before and after have the devices of the input.
	before, after map[string]api.Item
	added         []api.Item
	// stats are of its nodes as they were while the plug-in ran.
	stats map[string]device.StatResult
}

func newOutput(in input, result api.Inventory) output {
	out := output{input: in, result: result, before: map[string]api.Item{}, after: map[string]api.Item{}}
	for _, item := range in.inventory.Devices {
		out.before[item.ID] = item
	}
	for _, item := range result.Devices {
		_, given := out.before[item.ID]
		if _, repeated := out.after[item.ID]; given && !repeated {
			out.after[item.ID] = item
		} else {
			out.added = append(out.added, item)
		}
	}
	return out
}

// touches reports whether the plug-in changed or removed a device of its input.
func (out *output) touches(id string) bool {
	before, given := out.before[id]
	return given && !reflect.DeepEqual(before, out.after[id])
}

// paths are those of the nodes that the plug-in brought in, sorted.
func (out *output) paths() []string {
	var paths []string
	for _, item := range out.added {
		paths = append(paths, item.Nodes...)
	}
	for id, item := range out.after {
		if !slices.Equal(item.Nodes, out.before[id].Nodes) {
			paths = append(paths, item.Nodes...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// edit makes to c the changes that the plug-in made to the card of that id.
func (p *plugin) edit(c *device.Card) {
	before := p.output.before[c.ID]
	after, kept := p.output.after[c.ID]
	if !kept {
		c.Dropped = true
		return
	}
	c.Class = rebase(c.Class, before.Class, after.Class)
	c.Shares = rebase(c.Shares, before.Shares, after.Shares)
	c.Unhealthy = rebase(c.Unhealthy, before.Unhealthy, after.Unhealthy)
	c.Faulty = c.Faulty || after.Faulty
	c.Topology = rebase(c.Topology, before.Topology, after.Topology)
	c.SharedNodes = rebase(c.SharedNodes, before.SharedNodes, after.SharedNodes)
	c.Attributes = rebaseTable(c.Attributes, before.Attributes, after.Attributes)
	c.Env = rebaseTable(c.Env, before.Env, after.Env)
	if !slices.Equal(before.Nodes, after.Nodes) {
		p.setNodes(c, after.Nodes)
	}
	p.addSteps(c, after)
}

func (p *plugin) appendAdded(cards []device.Card) []device.Card {
	for _, item := range p.output.added {
		c := device.Card{Item: item, Origin: &p.Origin, Base: item.ID, Fingerprint: naming.Fingerprint(item.Attributes[cdiName])}
		p.setNodes(&c, item.Nodes)
		p.addSteps(&c, item)
		cards = append(cards, c)
	}
	return cards
}

// addSteps has devices released in the reverse order of their preparation.
func (p *plugin) addSteps(c *device.Card, item api.Item) {
	c.Prepare, c.Release, c.Holders = false, false, nil
	if item.Prepare {
		c.Preparers = slices.Concat(c.Preparers, []string{p.step.Name})
	}
	if item.Release {
		c.Releasers = slices.Concat([]string{p.step.Name}, c.Releasers)
	}
}

// setNodes gives a card the paths that the plug-in has named. Nodes that the card
// already has stay as they are. If nothing else tells when it is unplugged, its
// first node does.
func (p *plugin) setNodes(c *device.Card, paths []string) {
	before, isLaterStep := c.DevNodes, c.Origin != &p.Origin
	c.Nodes, c.DevNodes = paths, nil
	for _, path := range paths {
		stat := p.stat(path)
		switch i := slices.IndexFunc(before, func(n device.Node) bool { return n.Path == path }); {
		case i >= 0:
			c.DevNodes = append(c.DevNodes, before[i].UniqueAmong(c.DevNodes))
		case stat.Problem != "":
			c.Unhealthy = cmp.Or(c.Unhealthy, "a node is missing: "+stat.Problem)
		default:
			node := stat.Node(path).UniqueAmong(c.DevNodes)
			c.DevNodes = append(c.DevNodes, node)
			if isLaterStep && !stat.Shared {
				c.Pins = append(slices.Clip(c.Pins), device.Pin{Node: node, Info: stat.Info})
			}
		}
	}
	if c.Instance == "" && len(paths) > 0 {
		first := p.stat(paths[0])
		c.Instance = first.Instance(c.Base)
		c.Absent = first.Problem != ""
		c.Anchored = isLaterStep
	}
}

// stat vouches for a node only while it is the one that the plug-in saw. Another
// card may have taken the path since.
func (p *plugin) stat(path string) device.StatResult {
	now := p.nodes.Stats[path]
	if now.Problem == "" && now != p.output.stats[path] {
		return device.StatResult{Problem: path + " has changed since " + p.Name + " last ran"}
	}
	return now
}

// rebase is after if the step changed the value, and else the current one.
func rebase[T any](current, before, after T) T {
	if reflect.DeepEqual(before, after) {
		return current
	}
	return after
}

// rebaseTable is rebase for each key.
func rebaseTable[T any](current, before, after map[string]T) map[string]T {
	table := map[string]T{}
	maps.Copy(table, current)
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(table, key)
		}
	}
	for key, value := range after {
		if old, had := before[key]; !had || !reflect.DeepEqual(old, value) {
			table[key] = value
		}
	}
	return table
}
