// Package amd finds AMD GPUs, and the partitions of those that are divided, in
// the topology of the ROCm kernel driver, KFD.
package amd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/pci"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
	"github.com/hotbay/hotbay/devicemgr/outside"
)

// ClassGPU is the class of its devices.
const ClassGPU = "gpu"

// siblingRating is that of the link between two partitions of one GPU.
const siblingRating = 500

// Plugin is a [devicemgr.Plugin] that only adds. On a host without the driver it
// adds nothing.
type Plugin struct {
	// Root is the folder that has sys and dev. The default is /.
	Root    string
	Outside outside.Policy
}

// properties are the numbers of one of KFD's files, by name.
type properties map[string]uint64

func readProperties(dir string) (properties, error) {
	text, err := os.ReadFile(filepath.Join(dir, "properties"))
	props := properties{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		props[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return props, err
}

// address writes the node's location as a PCI address, with function 0 for a partition.
func (p properties) address(partitioned bool) string {
	location := p["location_id"]
	if partitioned {
		location &^= 7
	}
	return fmt.Sprintf("%04x:%02x:%02x.%d", p["domain"], location>>8&0xff, location>>3&0x1f, location&7)
}

// name is the same for all the partitions of one GPU only before ROCm 7.0.1.
func (p properties) name() string {
	if p["unique_id"] == 0 {
		return api.CleanID("amd-" + p.address(false))
	}
	return fmt.Sprintf("amd-%016x", p["unique_id"])
}

func (p Plugin) path(rest string) string { return filepath.Join(cmp.Or(p.Root, "/"), rest) }

// Discover implements [devicemgr.Plugin].
func (p Plugin) Discover(_ context.Context, inv api.Inventory) (api.Inventory, error) {
	dir := p.path("sys/class/kfd/kfd/topology/nodes")
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return inv, nil
	} else if err != nil {
		return api.Inventory{}, err
	}
	var gpus []properties
	parts := map[string][]properties{}
	for _, entry := range entries {
		node := filepath.Join(dir, entry.Name())
		switch props, err := readProperties(node); {
		case errors.Is(err, fs.ErrPermission):
			inv.Problems = append(inv.Problems, node+" is hidden by this process's device rules")
		case err != nil:
			return api.Inventory{}, err
		case props["simd_count"] > 0: // or else it is a CPU
			props["memory"] = memoryOf(node)
			props["gpu_id"], _ = readNumber(node, "gpu_id")
			gpus = append(gpus, props)
			parts[p.addressOf(props)] = append(parts[p.addressOf(props)], props)
		}
	}
	inv = inv.Clone()
	inv.Figures = map[string]api.Figures{}
	users := p.outsiders()
	for _, props := range gpus {
		address := p.addressOf(props)
		item := p.itemOf(props, address, parts[address])
		inv.Devices = append(inv.Devices, item)
		inv.Figures[item.ID] = p.figuresOf(address, len(parts[address]) == 1)
		p.Outside.Mark(&inv, item.ID, users[props["gpu_id"]])
	}
	return inv, nil
}

// addressOf is that of the node's GPU. KFD puts a partition's number in the place of the
// PCI function, so that counts only if there is such a function with this render node.
func (p Plugin) addressOf(props properties) string {
	own := props.address(false)
	if _, err := os.Stat(p.path(fmt.Sprint("sys/bus/pci/devices/", own, "/drm/renderD", props["drm_render_minor"]))); err == nil {
		return own
	}
	return props.address(true)
}

// memoryOf adds up a node's own memory, in bytes.
func memoryOf(node string) (total uint64) {
	const publicHeap, privateHeap = 1, 2
	banks, _ := os.ReadDir(filepath.Join(node, "mem_banks"))
	for _, bank := range banks {
		if props, _ := readProperties(filepath.Join(node, "mem_banks", bank.Name())); props["heap_type"] == publicHeap || props["heap_type"] == privateHeap {
			total += props["size_in_bytes"]
		}
	}
	return total
}

// itemOf sets no variable: ROCm uses the render nodes that it can open.
func (p Plugin) itemOf(props properties, address string, siblings []properties) api.Item {
	target := props["gfx_target_version"]
	item := api.Item{
		ID: props.name(), Class: ClassGPU,
		Nodes: []string{p.path(fmt.Sprint("dev/dri/renderD", props["drm_render_minor"]))}, SharedNodes: []string{p.path("dev/kfd")},
		Attributes: map[string]string{"vendor": "amd", "pci": address, "model": pci.Attribute(p.path("sys"), address, "product_name")},
		Topology:   api.Topology{NUMANode: pci.NUMANode(p.path("sys"), address)},
	}
	if target != 0 {
		item.Attributes["arch"] = fmt.Sprintf("gfx%d%d%x", target/10000, target/100%100, target%100)
	}
	if props["simd_per_cu"] != 0 {
		item.Attributes["compute_units"] = fmt.Sprint(props["simd_count"] / props["simd_per_cu"])
	}
	if props["memory"] != 0 {
		item.Attributes["memory"] = fmt.Sprint(props["memory"]>>20, "MiB")
	}
	if props["hive_id"] != 0 {
		item.Topology.Group = fmt.Sprintf("xgmi-%016x", props["hive_id"])
	}
	if len(siblings) > 1 {
		makePartition(&item, props, siblings)
	}
	maps.DeleteFunc(item.Attributes, func(_, value string) bool { return value == "" })
	return item
}

// makePartition names the GPU after its first partition. A partition that has no unique
// id of its own gets its number.
func makePartition(item *api.Item, props properties, siblings []properties) {
	number := func(part properties) uint64 { return part["location_id"] & 7 }
	id := func(part properties) string {
		if siblings[0].name() != siblings[1].name() {
			return part.name()
		}
		return fmt.Sprint(part.name(), "-p", number(part))
	}
	first := slices.MinFunc(siblings, func(a, b properties) int { return cmp.Compare(number(a), number(b)) })
	item.ID, item.Topology.Links = id(props), map[string]int{}
	item.Attributes["gpu"], item.Attributes["partition"] = first.name(), fmt.Sprint(number(props))
	for _, sibling := range siblings {
		item.Topology.Links[id(sibling)] = siblingRating
	}
	delete(item.Topology.Links, item.ID)
}

// Watch implements [devicemgr.Watcher].
func (Plugin) Watch(ctx context.Context, hint func()) error {
	return uevent.Watch(ctx, func(event uevent.Event) bool {
		return event.Get("SUBSYSTEM") == "kfd" || event.Get("SUBSYSTEM") == "drm" || strings.HasPrefix(event.Get("PCI_ID"), "1002:")
	}, hint)
}
