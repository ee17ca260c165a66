// Package cdi finds devices in the spec files of the Container Device Interface.
//
// The device vendor.com/fpga=a has the class vendor.com_fpga and the id
// vendor.com_fpga-a. Its nodes and variables are applied, with those of its
// whole spec. The rest is not, for a task on the host's file system: that is
// named in the attribute "cdi.unapplied" and in a problem. For a task in an
// image, the executor finds the rest by the attribute "cdi.name".
package cdi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/plugin"
	"github.com/hotbay/hotbay/internal/leaf/pathwatch"
)

// nameAttribute has the full name, which also tells apart devices that come to one id.
const nameAttribute = "cdi.name"

// Plugin is a [devicemgr.Plugin] that only adds.
type Plugin struct {
	// Dirs hold the specs. A later one overrides an earlier, device by device.
	// The default is /etc/cdi and /var/run/cdi.
	Dirs []string

	// known has the last good devices of each file. They stay, unhealthy, while
	// it is broken, so that a half-written file ends no task.
	known map[string][]api.Item
}

func (p *Plugin) dirs() []string {
	if p.Dirs == nil {
		return cdi.DefaultSpecDirs
	}
	return p.Dirs
}

// Watch implements [devicemgr.Watcher].
func (p *Plugin) Watch(ctx context.Context, hint func()) error {
	var patterns []string
	for _, dir := range p.dirs() {
		patterns = append(patterns, pathwatch.Literal(dir)+"/*")
	}
	return pathwatch.Watch(ctx, patterns, pathwatch.Content, hint)
}

// Discover implements [devicemgr.Plugin].
func (p *Plugin) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	known := map[string][]api.Item{}
	var found []api.Item
	for _, dir := range p.dirs() {
		files, err := pathwatch.Expand(dir, "*")
		if err != nil {
			return api.Inventory{}, err
		}
		var here []api.Item
		for _, file := range files {
			if ext := filepath.Ext(file); ext != ".json" && ext != ".yaml" {
				continue
			}
			items, problem, err := read(file)
			known[file] = items
			if err != nil {
				known[file] = p.known[file]
				items, problem = slices.Clone(p.known[file]), err.Error()
				for i := range items {
					items[i].Unhealthy = file + " cannot be read"
				}
			}
			here = append(here, items...)
			if problem != "" {
				inv.Problems = append(inv.Problems, problem)
			}
		}
		// Two of one name in the same folder are both kept, and so collide.
		found = append(slices.DeleteFunc(found, func(old api.Item) bool {
			return slices.ContainsFunc(here, func(item api.Item) bool { return item.Attributes[nameAttribute] == old.Attributes[nameAttribute] })
		}), here...)
	}
	p.known = known
	inv.Devices = append(inv.Devices, found...)
	return inv, nil
}

func read(file string) (items []api.Item, problem string, err error) {
	// Whoever can write a spec can have any node granted.
	if err := plugin.Trusted(file); err != nil {
		return nil, "", err
	}
	spec, err := cdi.ReadSpec(file, 0)
	if err != nil {
		return nil, "", err
	}
	unapplied := map[string]bool{}
	for _, device := range spec.Devices {
		class, own := api.CleanID(spec.Kind), map[string]bool{}
		item := api.Item{
			ID: api.CleanID(class + "-" + device.Name), Class: class,
			Attributes: map[string]string{nameAttribute: spec.Kind + "=" + device.Name}, Env: map[string]string{},
		}
		item.SharedNodes = apply(&item, spec.ContainerEdits, own)
		item.Nodes = apply(&item, device.ContainerEdits, own)
		maps.Copy(unapplied, own)
		if len(own) > 0 {
			item.Attributes["cdi.unapplied"] = list(own)
		}
		items = append(items, item)
	}
	sortOut(items)
	if err := (api.Inventory{Devices: items}).Check(); err != nil {
		return nil, "", fmt.Errorf("%s: %w", file, err)
	}
	if len(unapplied) > 0 {
		problem = fmt.Sprintf("%s: tasks get its nodes and variables, but not its %s, on the host's file system", file, list(unapplied))
	}
	return items, problem, nil
}

func list(set map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(set)), ", ") }

// apply sets the item's variables, notes what cannot be applied, and returns
// the nodes.
func apply(item *api.Item, edits specs.ContainerEdits, unapplied map[string]bool) (nodes []string) {
	note := func(what string, asked bool) {
		if asked {
			unapplied[what] = true
		}
	}
	for _, variable := range edits.Env {
		name, value, _ := strings.Cut(variable, "=")
		item.Env[name] = value
	}
	for _, node := range edits.DeviceNodes {
		path := cmp.Or(node.HostPath, node.Path)
		nodes = append(nodes, path)
		note("node paths that differ from the host's", path != node.Path)
		note("node owners and modes", node.FileMode != nil || node.UID != nil || node.GID != nil)
		if granted := cmp.Or(node.Permissions, "rw"); !strings.Contains(granted, "r") || !strings.Contains(granted, "w") {
			item.Unhealthy = fmt.Sprintf("its spec allows only %q on %s, and a task would get rw", granted, path)
		}
	}
	note("mounts", len(edits.Mounts) > 0)
	note("hooks", len(edits.Hooks) > 0)
	note("netDevices", len(edits.NetDevices) > 0)
	note("intelRdt", edits.IntelRdt != nil)
	note("additionalGids", len(edits.AdditionalGIDs) > 0)
	return nodes
}
