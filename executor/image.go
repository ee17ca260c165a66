package executor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor/internal/cdiedits"
)

// imageSandbox is where Mesos' own containerizers mount the sandbox.
const imageSandbox = "/mnt/mesos/sandbox"

// setImage takes one of the places in which a task can name its image.
func (p *plan) setImage(name string) error {
	if name == "" {
		return nil
	} else if p.image != "" && p.image != name {
		return fmt.Errorf("the task also names the image %s", p.image)
	}
	p.image = name
	return api.CheckImage(name)
}

// inImage gives the group the task's image, its folder, and its drivers' files.
func (t *task) inImage(g group, folder string) (site, error) {
	group, can := g.(imageGroup)
	if !can {
		return site{}, errors.New("this machine has no images")
	}
	edits, err := t.driverEdits()
	if err != nil {
		return site{}, err
	}
	config, err := group.UseImage(t.stopping, cgroup.Image{
		Name: t.plan.image, Hooks: edits.Hooks, NodePaths: edits.NodePaths,
		Mounts: append(edits.Mounts, cgroup.Mount{Source: folder, Target: imageSandbox, Writable: true}),
		Passwd: fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh", t.account.Name, t.account.UID, t.account.GID, imageSandbox),
	})
	if err != nil {
		return site{}, err
	}
	s := site{sandbox: imageSandbox, dir: cmp.Or(config.WorkingDir, imageSandbox), env: map[string]string{"PATH": defaultPath}}
	for _, variable := range slices.Concat(config.Env, edits.Env) {
		name, value, _ := strings.Cut(variable, "=")
		s.env[name] = value
	}
	s.env["HOME"] = imageSandbox // neither the host's nor the image's is the user's to write
	s.command, err = t.plan.command.orEntrypoint(config)
	return s, err
}

// orEntrypoint completes a program that has no path.
func (p program) orEntrypoint(config cgroup.ImageConfig) (program, error) {
	if p.path != "" {
		return p, nil
	} else if len(p.args) == 0 {
		p.args = config.Cmd
	}
	if p.args = slices.Concat(config.Entrypoint, p.args); len(p.args) == 0 {
		return program{}, invalid(api.CauseInvalidCommand, "neither the task nor its image has a command")
	}
	p.path = p.args[0]
	return p, nil
}

func (t *task) driverEdits() (cdiedits.Edits, error) {
	host, _ := t.executor.Registry.Snapshot()
	var names []string
	for _, id := range t.devices {
		i := slices.IndexFunc(host.Devices, func(d api.Device) bool { return d.ID == id })
		if i < 0 {
			return cdiedits.Edits{}, dropped(api.CauseDeviceUnavailable, fmt.Sprintf("device %s was unplugged before the task could start", id))
		} else if name := host.Devices[i].Attributes["cdi.name"]; name != "" {
			names = append(names, name)
		} else if isNVIDIA(host.Devices[i]) {
			names = append(names, cdiedits.NVIDIA)
		}
	}
	return cdiedits.For(t.executor.settings().CDIDirs, names)
}
