// Package nvidia finds NVIDIA GPUs and their MIG instances.
//
// The driver's files in procfs say which GPUs there are. nvidia-smi, when it is
// installed, adds their memory, health, links and MIG instances. A GPU has the
// class "gpu", and an instance the class "mig". The id of each is its UUID,
// since the index, the minor number and CUDA's ordinal all differ and can change.
package nvidia

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/pci"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// The classes of its devices.
const (
	ClassGPU = "gpu"
	ClassMIG = "mig"
)

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// Plugin is a [devicemgr.Plugin] that only adds. On a host without the driver it
// adds nothing.
type Plugin struct {
	// Root is the folder that has proc, sys and dev. The default is /.
	Root string
	// SMI is the path of nvidia-smi. By default it is looked up in $PATH.
	SMI string

	runner subprocess.Tool
	// foundSMI is kept, so that its absence during an upgrade is a failure, and
	// not the end of every MIG instance.
	foundSMI string
	// matrix is the topology from when nvidia-smi -L printed list. It is slow to get.
	list, matrix string
	// known has the last good devices of each GPU, by PCI address, so that one
	// which fails is shown as unhealthy and does not end its task.
	known map[string][]api.Item
}

// gpu is what is known of one GPU. Missing values are empty.
type gpu struct {
	address, uuid, minor string
	attributes           map[string]string
	topology             api.Topology
	// fault is why it cannot be used. If it is also lost, the rest may be missing.
	fault string
	lost  bool
	// partitioned is true in MIG mode, also with no instances.
	partitioned bool
	instances   []instance
}

// instance is a MIG compute instance.
type instance struct {
	uuid, profile, memory string
	gpuInstance, compute  string
}

func (p *Plugin) path(parts ...string) string {
	return filepath.Join(append([]string{cmp.Or(p.Root, "/")}, parts...)...)
}

// Discover implements [devicemgr.Plugin].
func (p *Plugin) Discover(ctx context.Context, inv api.Inventory) (api.Inventory, error) {
	gpus, err := p.readDriver()
	if errors.Is(err, fs.ErrNotExist) {
		return inv, nil
	} else if err != nil {
		return api.Inventory{}, err
	}
	inv = inv.Clone()
	inv.Env[visibleDevices] = "" // unset would mean all
	if smi := p.findSMI(); smi != "" && len(gpus) > 0 {
		problems, err := (query{p, smi}).describe(ctx, gpus)
		if err != nil {
			return api.Inventory{}, err
		}
		inv.Problems = append(inv.Problems, problems...)
	}

	known := map[string][]api.Item{}
	var capabilities map[string]string
	if slices.ContainsFunc(gpus, func(g *gpu) bool { return len(g.instances) > 0 }) {
		capabilities = p.readCapabilities()
	}
	for _, g := range gpus {
		if len(g.instances) > 0 && len(capabilities) == 0 {
			g.fault, g.lost = cmp.Or(g.fault, "the driver's mig-minors cannot be read"), true
		}
		items := p.known[g.address]
		if !g.lost || items == nil {
			items = p.itemsOf(g, capabilities)
		}
		known[g.address] = items
		for _, item := range items {
			item.Unhealthy = cmp.Or(g.fault, item.Unhealthy)
			inv.Devices = append(inv.Devices, item)
		}
	}
	p.known = known
	return inv, nil
}

func (p *Plugin) findSMI() string {
	if found, err := exec.LookPath("nvidia-smi"); err == nil {
		p.foundSMI = found
	}
	return cmp.Or(p.SMI, p.foundSMI)
}

func (p *Plugin) itemsOf(g *gpu, capabilities map[string]string) []api.Item {
	whole := api.Item{
		ID: cmp.Or(g.uuid, api.CleanID("nvidia-"+g.address)), Class: ClassGPU, Nodes: []string{p.path("dev", "nvidia"+g.minor)},
		SharedNodes: []string{p.path("dev/nvidiactl"), p.path("dev/nvidia-uvm"), p.path("dev/nvidia-uvm-tools")},
		Attributes:  maps.Clone(g.attributes), Topology: g.topology, Env: map[string]string{visibleDevices: g.uuid}, Prepare: true,
	}
	whole.Attributes["vendor"], whole.Attributes["pci"] = "nvidia", g.address
	whole.Topology.NUMANode = pci.NUMANode(p.path("sys"), g.address)
	maps.DeleteFunc(whole.Attributes, func(_, value string) bool { return value == "" })
	switch {
	case g.uuid == "":
		whole.Unhealthy = "the driver does not know its UUID yet: run nvidia-smi once"
	case g.partitioned && len(g.instances) == 0:
		whole.Unhealthy = "it is in MIG mode, and nvidia-smi shows no instance"
	}
	if len(g.instances) == 0 {
		return []api.Item{whole}
	}

	var items []api.Item
	for _, in := range g.instances {
		item := whole
		item.ID, item.Class, item.Env, item.Nodes = in.uuid, ClassMIG, map[string]string{visibleDevices: in.uuid}, nil
		item.Topology = api.Topology{NUMANode: whole.Topology.NUMANode}
		item.Attributes = maps.Clone(whole.Attributes)
		maps.Copy(item.Attributes, map[string]string{"gpu": g.uuid, "profile": in.profile, "memory": in.memory})
		// Several compute instances can be in one GPU instance.
		parent := fmt.Sprintf("gpu%s/gi%s/", g.minor, in.gpuInstance)
		if outer, inner := capabilities[parent+"access"], capabilities[parent+"ci"+in.compute+"/access"]; outer != "" && inner != "" {
			item.Nodes = []string{p.path("dev/nvidia-caps/nvidia-cap" + inner)}
			item.SharedNodes = slices.Concat(whole.Nodes, []string{p.path("dev/nvidia-caps/nvidia-cap" + outer)}, whole.SharedNodes)
		} else {
			item.Unhealthy = "the driver's mig-minors has no entry for it"
		}
		items = append(items, item)
	}
	return items
}

// Prepare implements [devicemgr.Preparer]. CUDA would make nvidia-uvm on first
// use through a setuid helper, which a confined task cannot run.
func (p *Plugin) Prepare(ctx context.Context, _ api.Use) (api.Preparation, error) {
	helper, notInstalled := exec.LookPath("nvidia-modprobe")
	if _, missing := os.Stat(p.path("dev/nvidia-uvm")); missing != nil && notInstalled == nil && p.Root == "" {
		// Not every task needs it, and CUDA says so if one does.
		_, _ = p.runner.Run(ctx, subprocess.Command{Path: helper, Args: []string{"-u", "-c=0"}}, nil)
	}
	return api.Preparation{}, nil
}

// Watch implements [devicemgr.Watcher]. The driver's own nodes cause no uevent,
// but a GPU that is bound or removed does.
func (p *Plugin) Watch(ctx context.Context, hint func()) error {
	return uevent.Watch(ctx, func(event uevent.Event) bool {
		return strings.HasPrefix(event.Get("PCI_ID"), "10DE:") || event.Get("DEVPATH") == "/module/nvidia"
	}, hint)
}
