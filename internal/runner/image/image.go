// Package image runs a task on the files of a container image, and not on the host's.
package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/image/cdiedits"
	"github.com/hotbay/hotbay/internal/runner/nvidia"
)

// folder is where the task sees its own. Mesos' containerizers mount a sandbox there too.
const folder = "/mnt/mesos/sandbox"

// Hook gives a task its image, with its folder and its drivers' files mounted in it.
// It must follow the hook that makes the folder.
type Hook struct {
	runner.NopHook
	Name     string
	Registry *devicemgr.Registry
	// CDIDirs returns the folders with the specs that name the drivers' files.
	CDIDirs func() []string
}

// imageGroup is a group of a machine that can run images.
type imageGroup interface {
	UseImage(context.Context, cgroup.Image) (cgroup.ImageConfig, error)
}

// Prestart implements [runner.Hook].
func (h Hook) Prestart(e *runner.Execution) error {
	group, ok := e.Group.(imageGroup)
	if !ok {
		return errors.New("this machine has no images")
	}
	edits, err := h.driverEdits(e.Grants)
	if errors.Is(err, cdiedits.ErrUnsupported) {
		return runner.Invalid.For(api.CauseUnsupported, err.Error())
	} else if err != nil {
		return err
	}
	config, err := group.UseImage(e.Stopping, cgroup.Image{
		Name: h.Name, Hooks: edits.Hooks, NodePaths: edits.NodePaths,
		Mounts: append(edits.Mounts, cgroup.Mount{Source: e.Folder, Target: folder, Writable: true}),
		Passwd: fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh", e.Account.Name, e.Account.UID, e.Account.GID, folder),
	})
	if errors.Is(err, cgroup.ErrNoImage) {
		return runner.Invalid.For(api.CauseUnknownImage, err.Error())
	} else if err != nil {
		return err
	}
	e.Folder = folder
	e.Dir = cmp.Or(config.WorkingDir, folder)
	e.Env = map[string]string{"PATH": runner.DefaultPath}
	for _, variable := range slices.Concat(config.Env, edits.Env) {
		name, value, _ := strings.Cut(variable, "=")
		e.Env[name] = value
	}
	e.Env["HOME"] = folder // neither the host's nor the image's is the user's to write
	return useEntrypoint(&e.Command, config)
}

// useEntrypoint completes a program that has no path. Its arguments follow the entrypoint.
func useEntrypoint(p *runner.Program, config cgroup.ImageConfig) error {
	if p.Path != "" {
		return nil
	} else if len(p.Args) == 0 {
		p.Args = config.Cmd
	}
	p.Args = slices.Concat(config.Entrypoint, p.Args)
	if len(p.Args) == 0 {
		return runner.Invalid.For(api.CauseInvalidCommand, "neither the task nor its image has a command")
	}
	p.Path = p.Args[0]
	return nil
}

func (h Hook) driverEdits(grants []devicemgr.Grant) (cdiedits.Edits, error) {
	host, _ := h.Registry.Snapshot()
	var names []string
	for _, grant := range grants {
		i := slices.IndexFunc(host.Devices, func(d api.Device) bool { return d.ID == grant.ID })
		if i < 0 {
			return cdiedits.Edits{}, runner.UnpluggedEarly(grant.ID)
		} else if name := host.Devices[i].Attributes["cdi.name"]; name != "" {
			names = append(names, name)
		} else if nvidia.IsGPU(host.Devices[i]) {
			names = append(names, cdiedits.NVIDIA)
		}
	}
	return cdiedits.For(h.CDIDirs(), names)
}
