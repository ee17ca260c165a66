// Package cdiedits finds, in the specs of the Container Device Interface, what an
// image needs in order to use a device: above all the files of its driver. It
// grants no node, since those come with the claim.
package cdiedits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	"tags.cncf.io/container-device-interface/specs-go"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

// NVIDIA is the kind of the spec that has NVIDIA's driver.
const NVIDIA = "nvidia.com/gpu"

// ErrUnsupported means that a spec asks for what no task can get.
var ErrUnsupported = errors.New("a task in an image cannot have")

// Edits are what is added to an image.
type Edits struct {
	Env       []string
	Mounts    []cgroup.Mount
	Hooks     []cgroup.Hook
	NodePaths map[string]string
}

// For returns the edits for devices such as vendor.com/fpga=a. A kind by itself
// stands for those that all its devices share. Of the folders, a later one wins.
func For(dirs, names []string) (Edits, error) {
	if len(names) == 0 {
		return Edits{}, nil
	} else if dirs == nil {
		dirs = cdi.DefaultSpecDirs
	}
	all, unreadable := readAll(dirs)
	edits, used := Edits{NodePaths: map[string]string{}}, map[*cdi.Spec]bool{}
	for _, name := range names {
		kind, device, _ := strings.Cut(name, "=")
		i := slices.IndexFunc(all, func(s *cdi.Spec) bool { return s.Kind == kind && (device == "" || s.GetDevice(device) != nil) })
		if i < 0 {
			return Edits{}, errors.Join(missing(name, dirs), unreadable)
		}
		spec := all[i]
		var err error
		if !used[spec] {
			used[spec], err = true, edits.add(spec.ContainerEdits)
		}
		if device != "" && err == nil {
			err = edits.add(spec.GetDevice(device).ContainerEdits)
		}
		if err != nil {
			return Edits{}, fmt.Errorf("%s: %w", spec.GetPath(), err)
		}
	}
	return edits, nil
}

func missing(name string, dirs []string) error {
	advice := "see containers.cdi_dirs in the config"
	if name == NVIDIA {
		advice = "write one with nvidia-ctk cdi generate"
	}
	return fmt.Errorf("an image needs the driver's files, and no CDI spec in %s has %s: %s", strings.Join(dirs, " or "), name, advice)
}

// readAll puts the spec that wins first.
func readAll(dirs []string) (all []*cdi.Spec, unreadable error) {
	for _, dir := range slices.Backward(dirs) {
		entries, _ := os.ReadDir(dir) // it need not exist
		for _, entry := range entries {
			file := filepath.Join(dir, entry.Name())
			if ext := filepath.Ext(file); ext != ".json" && ext != ".yaml" || entry.Name()[0] == '.' {
				continue
			}
			// Whoever can write a spec can have any program run as root.
			if err := plugin.Trusted(file); err != nil {
				unreadable = errors.Join(unreadable, err)
			} else if spec, err := cdi.ReadSpec(file, 0); err != nil {
				unreadable = errors.Join(unreadable, err)
			} else {
				all = append(all, spec)
			}
		}
	}
	return all, unreadable
}

// plainOptions are those that a mount can do without, or has anyway.
var plainOptions = []string{"bind", "rbind", "ro", "rw", "nosuid", "nodev", "noexec", "private", "rprivate"}

// add leaves out additionalGids, which are there to open nodes: a task owns its nodes.
func (e *Edits) add(given specs.ContainerEdits) error {
	if len(given.NetDevices) > 0 || given.IntelRdt != nil {
		return fmt.Errorf("%w netDevices or intelRdt", ErrUnsupported)
	}
	e.Env = append(e.Env, given.Env...)
	for _, node := range given.DeviceNodes {
		if node.HostPath != "" && node.HostPath != node.Path {
			e.NodePaths[node.HostPath] = node.Path
		}
	}
	for _, m := range given.Mounts {
		if !slices.Contains([]string{"", "bind", "none"}, m.Type) ||
			slices.ContainsFunc(m.Options, func(option string) bool { return !slices.Contains(plainOptions, option) }) {
			return fmt.Errorf("%w the mount at %s, which is not a plain bind mount", ErrUnsupported, m.ContainerPath)
		}
		mount := cgroup.Mount{Source: m.HostPath, Target: m.ContainerPath, Writable: !slices.Contains(m.Options, "ro")}
		if !slices.Contains(e.Mounts, mount) {
			e.Mounts = append(e.Mounts, mount)
		}
	}
	for _, h := range given.Hooks {
		if h.HookName != cdi.CreateContainerHook {
			return fmt.Errorf("%w a %s hook", ErrUnsupported, h.HookName)
		} else if err := plugin.Trusted(h.Path); err != nil {
			return err
		}
		hook := cgroup.Hook{Path: h.Path, Args: h.Args, Env: h.Env}
		if h.Timeout != nil {
			hook.Timeout = time.Duration(*h.Timeout) * time.Second
		}
		e.Hooks = append(e.Hooks, hook)
	}
	return nil
}
