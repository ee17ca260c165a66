// Package nvidia finds NVIDIA GPUs and their MIG instances.
//
// The driver's files in procfs say which GPUs there are. nvidia-smi, when it is
// installed, adds their memory, health, links, MIG instances, processes and figures. A GPU
// has the class "gpu", and an instance the class "mig". The id of each is its UUID,
// since the index, the minor number and CUDA's ordinal all differ and can change.
//
// nvidia-smi can take half a minute, so its reading is kept and shared (reading.go).
package nvidia

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/uevent"
	"github.com/hotbay/hotbay/devicemgr/outside"
	"github.com/hotbay/hotbay/internal/leaf/subprocess"
)

// The classes of its devices.
const (
	ClassGPU = "gpu"
	ClassMIG = "mig"
)

// Timeout is enough for one run at 30 seconds for each call of nvidia-smi.
const Timeout = 3 * time.Minute

// EnvVisibleAs is the variable with which the plug-in or a job asks for "numbers" in
// CUDA_VISIBLE_DEVICES, or for "uuids".
const EnvVisibleAs = "HOTBAY_CUDA_DEVICES"

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// Plugin is a [devicemgr.Plugin] that only adds. On a host without the driver it
// adds nothing.
type Plugin struct {
	// Root is the folder that has proc, sys and dev. The default is /.
	Root string
	// SMI is the path of nvidia-smi. By default it is looked up in $PATH.
	SMI string
	// IgnoreFaults are kinds that leave a GPU healthy.
	IgnoreFaults []FaultKind
	Outside      outside.Policy
	// Graphics gives tasks the nodes for Vulkan and EGL.
	Graphics bool
	// IMEXChannels are given to every task with a GPU.
	IMEXChannels []int
	// Numbers sets [EnvVisibleAs].
	Numbers bool
	// Interval is that of its step. If it is zero, every Discover runs nvidia-smi.
	Interval time.Duration

	runner   subprocess.Tool
	readings readings
	// foundSMI is kept, so that its absence during an upgrade is a failure, and
	// not the end of every MIG instance.
	foundSMI string
	// known has the last good devices of each GPU, by PCI address, so that one
	// which fails is shown as unhealthy and does not end its task.
	known map[string][]api.Item
}

// gpu is what is known of one GPU. Missing values are empty.
type gpu struct {
	Address    string            `json:"address"`
	UUID       string            `json:"uuid"`
	Minor      string            `json:"minor"`
	Attributes map[string]string `json:"attributes"`
	Topology   api.Topology      `json:"topology"`
	// Lost, if set, is why the rest may be missing.
	Lost   string  `json:"lost"`
	Faults []fault `json:"faults"`
	// Partitioned is true in MIG mode, also with no instances.
	Partitioned bool       `json:"partitioned"`
	Instances   []instance `json:"instances"`
	activity

	// gpuInstances are those that procfs shows.
	gpuInstances []string
	// These are true only if the driver says just that.
	needsNoRecovery, hasSoundMemory bool
}

// instance is a MIG compute instance.
type instance struct {
	// Name is as nvidia-smi -L prints it: a UUID, or before driver 470 a path.
	Name            string `json:"name"`
	Profile         string `json:"profile"`
	Memory          string `json:"memory"`
	Multiprocessors string `json:"multiprocessors"`
	GPUInstance     string `json:"gpu_instance"`
	Compute         string `json:"compute"`
	activity
}

// activity is what goes on in a GPU or an instance.
type activity struct {
	Figures   api.Figures       `json:"figures"`
	Outsiders []outside.Process `json:"outsiders"`
}

// Sharing returns a plug-in with the same settings, which takes nvidia-smi's answers from a
// file while they are fresh. If it publishes, it also puts its own there, and takes turns
// with the others that do.
func (p *Plugin) Sharing(file string, publish bool) *Plugin {
	return &Plugin{
		Root: p.Root, SMI: p.SMI, IgnoreFaults: p.IgnoreFaults, Outside: p.Outside, Graphics: p.Graphics,
		IMEXChannels: p.IMEXChannels, Numbers: p.Numbers, Interval: p.Interval, readings: readings{file: file, publish: publish},
	}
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
		q := query{p, smi}
		take := func(last reading) reading { return q.take(ctx, gpus, last) }
		r, err := p.readings.get(ctx, q.subject(gpus), p.Interval, take)
		if err != nil {
			return api.Inventory{}, err
		}
		gpus = r.GPUs
		inv.Problems = append(inv.Problems, r.Problems...)
	}
	p.addDevices(&inv, gpus)
	return inv, nil
}

func (p *Plugin) findSMI() string {
	if found, err := exec.LookPath("nvidia-smi"); err == nil {
		p.foundSMI = found
	}
	return cmp.Or(p.SMI, p.foundSMI)
}

// Prepare implements [devicemgr.Preparer]. CUDA and Vulkan would make their nodes on first
// use through a setuid helper, which a confined task cannot run.
func (p *Plugin) Prepare(ctx context.Context, use api.Use) (api.Preparation, error) {
	helper, notInstalled := exec.LookPath("nvidia-modprobe")
	if notInstalled != nil || p.Root != "" {
		return api.Preparation{}, nil //nolint:nilerr // doctor warns of that
	}
	for node, args := range map[string][]string{"/dev/nvidia-uvm": {"-u", "-c=0"}, "/dev/nvidia-modeset": {"-m"}} {
		if slices.Contains(use.Device.SharedNodes, node) && !exists(node) {
			// Not every task needs it, and the library says so if one does.
			_, _ = p.runner.Run(ctx, subprocess.Command{Path: helper, Args: args}, nil)
		}
	}
	return api.Preparation{}, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Watch implements [devicemgr.Watcher]. The driver's own nodes cause no uevent,
// but a GPU that is bound or removed does.
func (p *Plugin) Watch(ctx context.Context, hint func()) error {
	return uevent.Watch(ctx, func(event uevent.Event) bool {
		return strings.HasPrefix(event.Get("PCI_ID"), "10DE:") || event.Get("DEVPATH") == "/module/nvidia"
	}, hint)
}
