package config

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr/plugin"
)

func (c *Config) readContainers(section value) {
	containers := new(cgroup.Containers)
	good := section.fields(map[string]func(value){
		"runtime":  func(v value) { containers.Runtime = v.oneOf("podman", "docker") },
		"command":  func(v value) { containers.Command = v.runtimeCommand() },
		"pull":     func(v value) { containers.Pull = v.boolean() },
		"cdi_dirs": func(v value) { c.Executor.CDIDirs = v.list(value.folder) },
	})
	if good && containers.Runtime == "" {
		section.failf("needs runtime: podman or docker")
	}
	c.Containers = containers
}

// runtimeCommand leaves a missing program to the executor, which runs other tasks all the same.
func (v value) runtimeCommand() []string {
	command := v.list(value.text)
	if len(command) == 0 || command[0] == "" {
		return command
	} else if program := command[0]; filepath.IsAbs(program) {
		if err := plugin.Trusted(program); !errors.Is(err, fs.ErrNotExist) {
			v.check(err)
		}
	} else if filepath.Base(program) != program {
		v.failf("expected a program's name or its absolute path, got %.60q", program)
	}
	return command
}

// checkContainers comes after all keys have been read.
func (c *Config) checkContainers(root value) {
	if c.Containers == nil {
		return
	}
	c.Containers.Dir = filepath.Join(c.StateDir, "containers")
	if section, _ := root.field("containers"); !c.Isolation {
		section.failf("images need isolation, which is set to none")
	}
}
