package nvidia

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/pci"
)

// addDevices changes nothing in the GPUs, which may be those of a reading that is kept.
func (p *Plugin) addDevices(inv *api.Inventory, gpus []*gpu) {
	var capabilities map[string]string
	if slices.ContainsFunc(gpus, func(g *gpu) bool { return len(g.Instances) > 0 }) {
		capabilities = p.readCapabilities()
	}
	known := map[string][]api.Item{}
	for _, g := range gpus {
		lost := g.Lost
		if len(g.Instances) > 0 && len(capabilities) == 0 {
			lost = cmp.Or(lost, "the driver's mig-minors cannot be read")
		}
		items := p.known[g.Address]
		if lost == "" || items == nil {
			items = p.itemsOf(g, capabilities)
			p.addActivity(inv, g, items)
		}
		known[g.Address] = items
		for _, item := range items {
			fault := cmp.Or(lost, firstFault(g.faultsOf(item.Env[visibleDevices]), p.IgnoreFaults))
			item.Unhealthy, item.Faulty = cmp.Or(fault, item.Unhealthy), fault != ""
			inv.Devices = append(inv.Devices, item)
		}
	}
	p.known = known
	for _, channel := range p.imexNodes() {
		if len(gpus) > 0 && !exists(channel) {
			inv.Problems = append(inv.Problems, channel+" is missing: make it with nvidia-modprobe, or load the driver with NVreg_CreateImexChannel0=1")
		}
	}
}

// addActivity takes the items of itemsOf.
func (p *Plugin) addActivity(inv *api.Inventory, g *gpu, items []api.Item) {
	if inv.Figures == nil {
		inv.Figures = map[string]api.Figures{}
	}
	for i, item := range items {
		a := g.activity
		if len(g.Instances) > 0 {
			a = g.Instances[i].activity
		}
		inv.Figures[item.ID] = a.Figures
		p.Outside.Mark(inv, item.ID, a.Outsiders)
	}
}

// itemsOf returns the whole GPU, or else its instances in their order.
func (p *Plugin) itemsOf(g *gpu, capabilities map[string]string) []api.Item {
	whole := p.wholeItem(g)
	if len(g.Instances) == 0 {
		return []api.Item{whole}
	}
	var items []api.Item
	for _, in := range g.Instances {
		item := whole
		item.ID, item.Class, item.Env, item.Nodes = api.CleanID(in.Name), ClassMIG, map[string]string{visibleDevices: in.Name}, nil
		item.Topology = api.Topology{NUMANode: whole.Topology.NUMANode}
		item.Attributes = maps.Clone(whole.Attributes)
		maps.Copy(item.Attributes, map[string]string{"gpu": g.UUID, "profile": in.Profile, "memory": in.Memory})
		dropEmpty(item.Attributes)
		// Several compute instances can be in one GPU instance.
		parent := fmt.Sprintf("gpu%s/gi%s/", g.Minor, in.GPUInstance)
		if outer, inner := capabilities[parent+"access"], capabilities[parent+"ci"+in.Compute+"/access"]; outer != "" && inner != "" {
			item.Nodes = []string{p.path("dev/nvidia-caps/nvidia-cap" + inner)}
			item.SharedNodes = slices.Concat(whole.Nodes, []string{p.path("dev/nvidia-caps/nvidia-cap" + outer)}, whole.SharedNodes)
		} else {
			item.Unhealthy = "the driver's mig-minors has no entry for it"
		}
		items = append(items, item)
	}
	return items
}

func (p *Plugin) wholeItem(g *gpu) api.Item {
	item := api.Item{
		ID: cmp.Or(g.UUID, api.CleanID("nvidia-"+g.Address)), Class: ClassGPU, Nodes: []string{p.path("dev", "nvidia"+g.Minor)},
		SharedNodes: append([]string{p.path("dev/nvidiactl"), p.path("dev/nvidia-uvm"), p.path("dev/nvidia-uvm-tools")}, p.imexNodes()...),
		Attributes:  map[string]string{"vendor": "nvidia", "pci": g.Address}, Topology: g.Topology,
		Env: map[string]string{visibleDevices: g.UUID}, Prepare: true,
	}
	maps.Copy(item.Attributes, g.Attributes)
	dropEmpty(item.Attributes)
	item.Topology.NUMANode = pci.NUMANode(p.path("sys"), g.Address)
	if p.Graphics {
		item.Nodes = append(item.Nodes, p.drmNodes(g)...)
		item.SharedNodes = append(item.SharedNodes, p.path("dev/nvidia-modeset"))
	}
	if p.Numbers {
		item.Env[EnvVisibleAs] = "numbers"
	}
	switch {
	case g.UUID == "":
		item.Unhealthy = "the driver does not know its UUID yet: run nvidia-smi once"
	case g.Partitioned && len(g.Instances) == 0:
		item.Unhealthy = "it is in MIG mode, and nvidia-smi shows no instance"
	}
	return item
}

func dropEmpty(attributes map[string]string) {
	maps.DeleteFunc(attributes, func(_, value string) bool { return value == "" })
}

func (p *Plugin) imexNodes() (nodes []string) {
	for _, channel := range p.IMEXChannels {
		nodes = append(nodes, p.path("dev/nvidia-caps-imex-channels", fmt.Sprint("channel", channel)))
	}
	return nodes
}

// drmNodes has none unless nvidia-drm is loaded.
func (p *Plugin) drmNodes(g *gpu) (nodes []string) {
	entries, _ := os.ReadDir(p.path("sys/bus/pci/devices", g.Address, "drm"))
	for _, entry := range entries {
		if node := p.path("dev/dri", entry.Name()); exists(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
