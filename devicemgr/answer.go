package devicemgr

import (
	"maps"
	"reflect"
	"slices"

	"github.com/hotbay/hotbay/api"
)

// question is what a plug-in is asked about.
type question struct {
	inventory api.Inventory
	// instances are by id. A replugged card is a new question, however alike.
	instances map[string]string
}

// answer is what a plug-in made of a question. The registry keeps it as a
// difference, which it applies to whatever the earlier steps have found since.
// So hotplug never has to wait for a plug-in.
type answer struct {
	question
	result api.Inventory
	// before and after have the devices that were asked about.
	before, after map[string]api.Item
	added         []api.Item
	// sightings are its nodes as they were while the plug-in ran.
	sightings map[string]sighting
}

func newAnswer(q question, result api.Inventory) answer {
	a := answer{question: q, result: result, before: map[string]api.Item{}, after: map[string]api.Item{}}
	for _, item := range q.inventory.Devices {
		a.before[item.ID] = item
	}
	for _, item := range result.Devices {
		_, asked := a.before[item.ID]
		if _, repeated := a.after[item.ID]; asked && !repeated {
			a.after[item.ID] = item
		} else {
			a.added = append(a.added, item)
		}
	}
	return a
}

// touches reports whether it changed or removed a device that it was asked about.
func (a answer) touches(id string) bool {
	before, asked := a.before[id]
	return asked && !reflect.DeepEqual(before, a.after[id])
}

// paths are those of the nodes that it brought in, sorted.
func (a answer) paths() []string {
	var paths []string
	for _, item := range a.added {
		paths = append(paths, item.Nodes...)
	}
	for id, item := range a.after {
		if !slices.Equal(item.Nodes, a.before[id].Nodes) {
			paths = append(paths, item.Nodes...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// edit makes to c the changes that the step made to the card of that id.
func (f *feed) edit(c *card) {
	before := f.answer.before[c.ID]
	after, kept := f.answer.after[c.ID]
	if c.dropped = !kept; c.dropped {
		return
	}
	c.Class = rebase(c.Class, before.Class, after.Class)
	c.Shares = rebase(c.Shares, before.Shares, after.Shares)
	c.Unhealthy = rebase(c.Unhealthy, before.Unhealthy, after.Unhealthy)
	c.Topology = rebase(c.Topology, before.Topology, after.Topology)
	c.SharedNodes = rebase(c.SharedNodes, before.SharedNodes, after.SharedNodes)
	c.Attributes = rebaseTable(c.Attributes, before.Attributes, after.Attributes)
	c.Env = rebaseTable(c.Env, before.Env, after.Env)
	if !slices.Equal(before.Nodes, after.Nodes) {
		c.setNodes(after.Nodes, f)
	}
	f.addSteps(c, after)
}

// appendCards adds those that the class found, or that the step added.
func (f *feed) appendCards(cards []card) []card {
	cards = f.appendFound(cards, f.findings.Devices)
	for _, item := range f.answer.added {
		c := card{Item: item, feed: f, base: item.ID, fingerprint: fingerprintOf(item.Attributes[cdiName])}
		c.setNodes(item.Nodes, f)
		f.addSteps(&c, item)
		cards = append(cards, c)
	}
	return cards
}

func (f *feed) appendFound(cards []card, devices []Device) []card {
	cards = slices.Grow(cards, len(devices))
	for _, d := range devices {
		cards = append(cards, cardOf(d, f))
	}
	return cards
}

// addSteps has devices released in the reverse order of their preparation.
func (f *feed) addSteps(c *card, item api.Item) {
	c.Prepare, c.Release, c.Holders = false, false, nil
	if item.Prepare {
		c.preparers = slices.Concat(c.preparers, []string{f.step.Name})
	}
	if item.Release {
		c.releasers = slices.Concat([]string{f.step.Name}, c.releasers)
	}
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
